"""Experiments as callers see them."""

from itertools import combinations
from typing import Any

from app.errors import InvalidParameter
from app.recommend.arms import Experiment
from app.recommend.parameters import check_names
from app.results import experiments
from app.serving import lists
from app.serving.replies import Comparison, moment, warned
from app.serving.requests import Asked
from app.serving.service import Service
from app.store.attributes import known_attributes
from app.store.database import AnyRow
from app.store.results import read_experiment, read_experiments
from app.store.scenarios import scenario_layer
from app.store.users import latest_users

USERS_COMPARED = 10


def start_experiment(service: Service, experiment: Experiment) -> Comparison | None:
    with service.database.write() as connection:
        for name, arm in experiment.arms.items():
            place = "body", "arms", name
            check_names(arm.layer(), known_attributes(connection), False, *place)
            if arm.scenario:
                scenario_layer(connection, arm.scenario, *place)
        if experiment.scenario:
            scenario_layer(connection, experiment.scenario, "body")
        experiments.start(connection, experiment)
    return one_experiment(service, experiment.name)


def end_experiment(service: Service, name: str) -> Comparison | None:
    with service.database.read() as connection:
        row = read_experiment(connection, name)
    if row and row.ended_at is None:
        experiments.end(
            service.database, row, _faulty_arms(service, experiments.experiment_of(row))
        )
    return one_experiment(service, name)


def one_experiment(service: Service, name: str, for_page: bool = False) -> Comparison | None:
    with service.database.read() as connection:
        row = read_experiment(connection, name)
    return (
        _reply(service, row, experiments.result_of(service.database, row, for_page))
        if row
        else None
    )


def all_experiments(service: Service, for_page: bool = False) -> list[Comparison]:
    with service.database.read() as connection:
        rows = read_experiments(connection)
    return [
        _reply(service, row, experiments.result_of(service.database, row, for_page)) for row in rows
    ]


def callers_arms(service: Service) -> Comparison | None:
    """For a page. None unless there are arms to compare."""
    result = experiments.result_of(service.database, None, for_page=True)
    return _reply(service, None, result) if len(result["arms"]) > 1 else None


def comparison(service: Service) -> Comparison:
    return _reply(service, *experiments.current_result(service.database))


def _reply(service: Service, row: AnyRow | None, result: dict[str, Any]) -> Comparison:
    experiment = experiments.experiment_of(row) if row else None
    faults = (
        _faulty_arms(service, experiment) if experiment and row and row.ended_at is None else []
    )
    warnings, verdict = result["warnings"] + faults, result["verdict"]
    reply: Comparison = {
        "name": experiment.name if experiment else None,
        "measure": experiment.measure if experiment else "active_days",
        "scenario": experiment.scenario if experiment else None,
        "parameters": experiment.plan()["arms"] if experiment else {},
        "shares": experiment.even_or_given_shares if experiment else {},
        "started_at": moment(row.started_at) if row else None,
        "ended_at": moment(row.ended_at) if row else None,
        "until": result["until"],
        "arms": result["arms"],
        "verdict": verdict | {"message": " ".join([verdict["message"], *warnings])},
    }
    return warned(reply, warnings)


def _faulty_arms(service: Service, experiment: Experiment) -> list[str]:
    """Different parameters may give the same lists, as utility and engagement do on taste."""
    with service.database.read() as connection:
        user_ids = latest_users(connection, USERS_COMPARED)
    shared = {"scenario": experiment.scenario} if experiment.scenario else {}
    made = {}
    for name in experiment.arms:
        asked = Asked({**shared, "seed": 0, "record": False}, arm=name)
        try:
            made[name] = [
                [item["item_id"] for item in reply["items"]]
                for reply in lists.recommend_in_bulk(service, user_ids, asked)
            ]
        except InvalidParameter as error:
            return [f"The arm {name} can serve no list: {error}"]
    if 0 < len(empty := [name for name in made if not any(made[name])]) < len(made):
        return [f"The arm {name} serves empty lists: check its parameters." for name in empty]
    return [
        f"The arms {one} and {other} serve identical lists, so they can differ only by chance."
        for one, other in combinations(experiment.arms, 2)
        if experiment.arms[one] == experiment.arms[other]
        or (made[one] == made[other] and any(made[one]))
    ][:3]
