"""Starts, compares and ends experiments."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
from sqlalchemy import Connection

from app import times
from app.analysis.experiments import Outcomes, Trial
from app.analysis.verdict import LEAST_USERS, Verdict, uneven_sizes, verdict_of
from app.arrays import batches
from app.data.clock import present
from app.data.users import Assignments
from app.errors import Conflict
from app.recommend.arms import Experiment
from app.results.keeping import latest, renew
from app.store.assignments import first_assigned_at, read_assignments
from app.store.corpus import SHARD_ROWS
from app.store.database import AnyRow, Database
from app.store.log import read_log
from app.store.results import (
    add_experiments,
    change_experiment,
    drop_result,
    lock_experiments,
    read_experiment,
    read_experiments,
    running_experiment,
)
from app.store.settings import stored_recipe
from app.store.status import newest_event

Result = dict[str, Any]  # until, arms, verdict and warnings, as plain JSON values

logger = logging.getLogger(__name__)


def experiment_of(row: AnyRow) -> Experiment:
    return Experiment.model_validate_json(row.plan)


def start(connection: Connection, experiment: Experiment, setting: str | None = None) -> None:
    """Safe to repeat."""
    lock_experiments(connection)
    if earlier := read_experiment(connection, experiment.name):
        if earlier.ended_at is None and experiment_of(earlier) == experiment:
            return
        raise Conflict(f"there has been an experiment {experiment.name!r}: choose another name")
    if running := running_experiment(connection):
        raise Conflict(f"the experiment {running.name!r} is running: end it first")
    started_at = first_assigned_at(connection, experiment.name) or times.now()
    row = {"name": experiment.name, "plan": experiment.plan(), "setting": setting}
    add_experiments(connection, [row | {"started_at": started_at}])


def end(database: Database, row: AnyRow, warnings: Sequence[str] = (), **changes: Any) -> None:
    """Its result is kept as it stands, since the next experiment deals its users anew."""
    result = _compare(database, row, has_ended=True)
    result["warnings"] += warnings
    with database.write() as connection:
        lock_experiments(connection)
        if (running := running_experiment(connection)) and running.name == row.name:
            change_experiment(connection, row.name, ended_at=times.now(), result=result, **changes)
            drop_result(connection, _result_name(row))


def follow_setting(database: Database, wanted: Experiment | None) -> None:
    """End and start experiments as SYSTEM2_EXPERIMENT says. One ended by hand stays ended."""
    setting = wanted.name if wanted else None
    with database.read() as connection:
        running = running_experiment(connection)
    if running and running.setting not in (None, setting):
        logger.warning("SYSTEM2_EXPERIMENT has changed, so the experiment %r ends", running.name)
        end(database, running, setting=None)
    if wanted is None:
        return
    with database.write() as connection:
        lock_experiments(connection)
        rows = read_experiments(connection)
        if any(row.setting == setting for row in rows):
            return
        runs = sum(row.name.partition(" #")[0] == setting for row in rows)
        name = f"{setting} #{runs + 1}" if runs else setting
        try:
            start(connection, wanted.model_copy(update={"name": name}), setting)
        except Conflict as conflict:
            logger.warning("SYSTEM2_EXPERIMENT is not followed: %s", conflict)


def result_of(database: Database, row: AnyRow | None, for_page: bool = False) -> Result:
    """With no experiment, that of the arms which callers chose."""
    if row and row.result:
        return row.result
    return latest(database, _result_name(row), partial(_compare, database, row), for_page)


def current_result(database: Database) -> tuple[AnyRow | None, Result]:
    """The running experiment, and its arms with those that callers chose."""
    with database.read() as connection:
        row = running_experiment(connection)
    chosen = result_of(database, None)
    if row is None:
        return None, chosen
    result = result_of(database, row)
    if len(chosen["arms"]) < 2:  # a single arm that is set apart is already among the experiment's
        return row, result
    messages = result["verdict"]["message"], chosen["verdict"]["message"]
    return row, result | {
        "arms": result["arms"] + chosen["arms"],
        "verdict": result["verdict"]
        | {"message": " Among the arms that you chose: ".join(messages)},
        "warnings": result["warnings"] + chosen["warnings"],
    }


def tend_experiments(database: Database) -> None:
    with database.read() as connection:
        running = running_experiment(connection)
    for row in [None, running] if running else [None]:
        renew(database, _result_name(row), partial(_compare, database, row))


def _result_name(row: AnyRow | None) -> str:
    return f"experiment {row.name}" if row else "callers' arms"


def _compare(database: Database, row: AnyRow | None, has_ended: bool = False) -> Result:
    experiment = experiment_of(row) if row else None
    with database.read() as connection:
        assigned = read_assignments(connection, row.name if row else None)
        if not assigned.arms and (row is None or row.setting):
            message = "Nobody is in an arm yet." if row else "No experiment is running."
            return {
                "until": None,
                "arms": [],
                "verdict": asdict(Verdict(None, message)),
                "warnings": [],
            }
        until = present(newest_event(connection), times.now())
        outcomes = _outcomes(connection, assigned, until)

    chosen = Counter(np.array(assigned.arms, object)[~assigned.is_dealt].tolist())
    if row and experiment:
        # In the setting's order, the arm to compare with would change with how it is written.
        own = sorted(experiment.arms) if row.setting else list(experiment.arms)
        beside = list(chosen) if len(chosen) == 1 else []
        is_own = assigned.is_dealt
    else:
        own, beside = _without_strays(chosen)
        is_own = ~assigned.is_dealt
    is_own = is_own & np.isin(np.array(assigned.arms, object), own)
    is_beside = ~assigned.is_dealt & np.isin(np.array(assigned.arms, object), beside)
    places = np.array(
        [
            own.index(arm) if mine else len(own) + beside.index(arm) if near else -1
            for arm, mine, near in zip(assigned.arms, is_own, is_beside, strict=True)
        ],
        np.int64,
    )
    trial = Trial(own, places[is_own], outcomes.take(is_own))
    shown = Trial(own + beside, places[places >= 0], outcomes.take(places >= 0))
    verdict = verdict_of(trial, experiment.measure if experiment else "active_days", has_ended)
    warnings = []
    if experiment:
        warnings = uneven_sizes(trial, [experiment.even_or_given_shares[arm] for arm in own])
    elif beside:
        warnings = [
            f"The verdict leaves out arms of under {LEAST_USERS} users: {', '.join(beside)}."
        ]
    return {
        "until": times.to_text(until),
        "arms": [asdict(arm) for arm in shown.arms()],
        "verdict": asdict(verdict),
        "warnings": warnings,
    }


def _without_strays(sizes: Counter[str]) -> tuple[list[str], list[str]]:
    """The arms to compare, and the rest. One misspelt name must not hold up the verdict."""
    large = sorted(arm for arm, size in sizes.items() if size >= LEAST_USERS)
    return (large, sorted(sizes.keys() - large)) if len(large) > 1 else (sorted(sizes), [])


def _outcomes(connection: Connection, assigned: Assignments, until: int) -> Outcomes:
    rules, parts = stored_recipe(connection).visit_rules, []
    for users in list(batches(assigned.sizes + 1, SHARD_ROWS)) or [np.zeros(0, np.int64)]:
        keys = assigned.user_keys[users]
        visits = read_log(connection, keys, rules).visits
        parts.append(Outcomes.of(keys, assigned.assigned_at[users], visits, until, rules.gap))
    return Outcomes.join(parts)
