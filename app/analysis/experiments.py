"""Randomised trials: how the arms compare."""

from dataclasses import dataclass

import numpy as np

from app import times
from app.analysis.intervals import Estimate, ratio, share
from app.arrays import Floats, Ints, owners_of
from app.data.users import Assignments
from app.data.visits import Visits

MEASURES = ("visits_per_day", "back_within_7_days", "back_within_28_days")


@dataclass(frozen=True)
class Arm:
    name: str
    users: int
    measures: dict[str, Estimate | None]  # None until enough users have been followed that long
    against: str | None  # the arm that it is compared with
    differences: dict[str, Estimate | None]  # this arm less that one


def compare_arms(assigned: Assignments, visits: Visits, until: int, gap: int) -> list[Arm]:
    returns = count_returns(assigned.user_keys, assigned.assigned_at, visits, until, gap)
    return compare_returns(assigned, returns, until, gap)


def count_returns(
    user_keys: Ints, assigned_at: Ints, visits: Visits, until: int, gap: int
) -> Floats:
    """(users, 2): their visits since they were assigned, and the days until the first.

    The visit in which a user was assigned is no return, so counting starts a visit gap later.
    """
    if len(user_keys) == 0:
        return np.zeros((0, 2))
    visitors = visits.user_keys[owners_of(visits.offsets)]
    users = np.searchsorted(user_keys, visitors).clip(max=len(user_keys) - 1)
    waits = visits.starts - assigned_at[users]
    counted = (user_keys[users] == visitors) & (waits > gap) & (visits.starts <= until)
    first_back = np.full(len(user_keys), np.inf)
    np.minimum.at(first_back, users[counted], waits[counted] / times.DAY)
    return np.column_stack([np.bincount(users[counted], minlength=len(user_keys)), first_back])


def compare_returns(assigned: Assignments, returns: Floats, until: int, gap: int) -> list[Arm]:
    """Everyone assigned counts, whether or not they ever came back."""
    if not assigned.arms:
        return []
    (counts, first_back), opens = returns.T, assigned.assigned_at + gap
    followed, exposure = (
        (until - start).clip(min=0) / times.DAY for start in (assigned.assigned_at, opens)
    )

    measured = {}
    names, arm_numbers = np.unique(np.array(assigned.arms, object), return_inverse=True)
    for name, members in zip(
        names,
        np.split(np.argsort(arm_numbers), np.bincount(arm_numbers).cumsum()[:-1]),
        strict=True,
    ):
        values = [ratio(counts[members], exposure[members])]
        for days in (7, 28):
            judged = members[followed[members] >= days]
            values.append(share(int((first_back[judged] <= days).sum()), len(judged)))
        measured[name] = len(members), dict(zip(MEASURES, values, strict=True))

    # Only arms of one randomisation are compared, unless a caller has set a single one apart.
    hashed, chosen = (
        [name for name in measured if (name in assigned.hashed) == flag] for flag in (True, False)
    )
    arms = []
    for trial in [hashed + chosen] if len(chosen) == 1 else [hashed, chosen]:
        for name in trial:
            (size, ours), theirs = measured[name], measured[trial[0]][1]
            gaps = {
                m: one.minus(other) if (one := ours[m]) and (other := theirs[m]) else None
                for m in MEASURES
            }
            is_control = name == trial[0]
            arms.append(
                Arm(
                    name=name,
                    users=size,
                    measures=ours,
                    against=None if is_control else trial[0],
                    differences={} if is_control else gaps,
                )
            )
    return arms
