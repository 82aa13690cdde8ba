"""Randomised trials: who goes into which arm, and how the arms compare."""

import re
from dataclasses import dataclass
from hashlib import blake2b
from typing import cast, get_args

import numpy as np

from app import times
from app.analysis.intervals import Estimate, ratio, share
from app.arrays import Floats, Ints, owners_of
from app.data.visits import Visits
from app.recommend.objectives import Objective

MEASURES = ("visits_per_day", "back_within_7_days", "back_within_28_days")


@dataclass(frozen=True)
class Experiment:
    name: str  # the setting as written; it salts the hash, so each experiment deals afresh
    arms: dict[str, Objective]

    @staticmethod
    def parse(text: str) -> "Experiment":
        """From `utility,engagement`, or with names of one's own: `a=utility,b=utility`."""
        parts = re.sub(r"\s", "", text).split(",")
        arms = {part.partition("=")[0]: part.rpartition("=")[2] for part in parts}
        objectives = get_args(Objective)
        if (
            len(arms) != len(parts)
            or len(arms) < 2
            or "" in arms
            or not {*arms.values()} <= {*objectives}
        ):
            raise ValueError(
                "give two or more different arms, such as utility,engagement or a=utility,b=next; "
                f"the objectives are {', '.join(objectives)}"
            )
        return Experiment(",".join(parts), cast(dict[str, Objective], arms))

    def arm_of(self, user_id: str) -> str:
        digest = blake2b(f"{self.name}\0{user_id}".encode(), digest_size=8).digest()
        return list(self.arms)[int.from_bytes(digest) % len(self.arms)]


@dataclass(frozen=True)
class Assignments:
    user_keys: Ints  # ascending
    arms: list[str]
    assigned_at: Ints
    hashed: frozenset[str] = frozenset()  # the arms that the setting dealt; callers chose the rest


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
    names, members = np.unique(np.array(assigned.arms, object), return_inverse=True)
    for name, own in zip(
        names, np.split(np.argsort(members), np.bincount(members).cumsum()[:-1]), strict=True
    ):
        values = [ratio(counts[own], exposure[own])]
        for days in (7, 28):
            judged = own[followed[own] >= days]
            values.append(share(int((first_back[judged] <= days).sum()), len(judged)))
        measured[name] = len(own), dict(zip(MEASURES, values, strict=True))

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
            arms.append(
                Arm(name, size, ours, *((None, {}) if name == trial[0] else (trial[0], gaps)))
            )
    return arms
