"""Starts, compares and ends experiments."""

import logging
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
from sqlalchemy import Connection

from app import times
from app.analysis.experiments import Outcomes, Trial
from app.analysis.verdict import Verdict, uneven_sizes, verdict_of
from app.arrays import batches
from app.data.clock import present
from app.data.users import Assignments
from app.errors import Conflict
from app.recommend.arms import Experiment
from app.results.keeping import latest, renew_if_slow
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


def end(database: Database, row: AnyRow, **changes: Any) -> None:
    """Its result is kept as it stands, since the next experiment deals its users anew."""
    result = _compare(database, row, has_ended=True)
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


def result_of(database: Database, row: AnyRow | None) -> Result:
    """With no experiment, that of the arms which callers chose."""
    if row and row.result:
        return row.result
    return latest(database, _result_name(row), partial(_compare, database, row))


def current_result(database: Database) -> tuple[AnyRow | None, Result]:
    """The running experiment, and its arms with those that callers chose."""
    with database.read() as connection:
        row = running_experiment(connection)
    chosen = result_of(database, None)
    if row is None:
        return None, chosen
    result = result_of(database, row)
    # A single arm that a caller has set apart is already among the experiment's.
    return row, result | {"arms": result["arms"] + chosen["arms"] * (len(chosen["arms"]) > 1)}


def tend_experiments(database: Database) -> None:
    with database.read() as connection:
        running = running_experiment(connection)
    for row in [None, running] if running else [None]:
        renew_if_slow(database, _result_name(row), partial(_compare, database, row))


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

    # In the setting's order, the arm to compare with would change with how it is written.
    own = list(experiment.arms if experiment else {*assigned.arms})
    own = own if row and not row.setting else sorted(own)
    is_own = assigned.is_dealt if experiment else ~assigned.is_dealt
    is_own = is_own & np.isin(np.array(assigned.arms, object), own)
    apart = {
        arm for arm, is_dealt in zip(assigned.arms, assigned.is_dealt, strict=True) if not is_dealt
    }

    def trial_of(names: list[str], members: Any, places: list[int]) -> Trial:
        return Trial(names, np.array(places, np.int64)[members], outcomes.take(members))

    places = [
        own.index(arm) if mine else len(own)
        for arm, mine in zip(assigned.arms, is_own, strict=True)
    ]
    trial = shown = trial_of(own, is_own, places)
    if experiment and len(apart) == 1:
        shown = trial_of([*own, *apart], is_own | ~assigned.is_dealt, places)
    verdict = verdict_of(trial, experiment.measure if experiment else "active_days", has_ended)
    warnings = (
        uneven_sizes(trial, [experiment.even_or_given_shares[arm] for arm in own])
        if experiment
        else []
    )
    return {
        "until": times.to_text(until),
        "arms": [asdict(arm) for arm in shown.arms()],
        "verdict": asdict(verdict),
        "warnings": warnings,
    }


def _outcomes(connection: Connection, assigned: Assignments, until: int) -> Outcomes:
    rules, parts = stored_recipe(connection).visit_rules, []
    for users in list(batches(assigned.sizes + 1, SHARD_ROWS)) or [np.zeros(0, np.int64)]:
        keys = assigned.user_keys[users]
        visits = read_log(connection, keys, rules).visits
        parts.append(Outcomes.of(keys, assigned.assigned_at[users], visits, until, rules.gap))
    return Outcomes.join(parts)
