"""Puts a user into an arm of the running experiment."""

from app.analysis.experiments import Experiment
from app.serving.memory import Memory
from app.serving.profile import Profile
from app.store.assignments import assign_by_hash


def settled_arm(profile: Profile, experiment: Experiment | None) -> tuple[bool, str | None]:
    """Whether the user needs no new assignment, and their arm if so."""
    stamp = profile.stamp
    if stamp and stamp.arm and stamp.experiment in (None, experiment and experiment.name):
        return True, stamp.arm
    return experiment is None, None


def arm_of(memory: Memory, user_id: str, experiment: Experiment | None) -> str | None:
    """A first assignment is stored before the list is served, so that nobody goes uncounted."""
    settled, arm = settled_arm(memory.profile(user_id, with_visits=False)[1], experiment)
    if settled or experiment is None:
        return arm
    arm = experiment.arm_of(user_id)
    memory.database.apply(assign_by_hash, (user_id, arm, experiment.name))
    memory.users_changed([user_id])
    return arm
