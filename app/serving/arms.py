"""Puts a user into an arm of the running experiment."""

from app.insight.experiments import Experiment
from app.serving.memory import Memory
from app.store.assignments import assign_by_hash


def arm_of(memory: Memory, user_id: str, experiment: Experiment | None) -> str | None:
    """A first assignment is stored before the list is served, so that nobody goes uncounted."""
    stamp = memory.profile(user_id, with_visits=False)[1].stamp
    if (
        stamp
        and stamp.arm is not None
        and stamp.experiment in (None, experiment and experiment.name)
    ):
        return stamp.arm
    if experiment is None:
        return None
    arm = experiment.arm_of(user_id)
    memory.database.apply(assign_by_hash, (user_id, arm, experiment.name))
    memory.users_changed([user_id])
    return arm
