"""Whether a watched experiment finds a real gain and invents none, on resampled real users."""

from argparse import Namespace
from dataclasses import replace

import numpy as np

from app import times
from app.analysis.experiments import Outcomes, Trial
from app.analysis.verdict import verdict_of
from app.arrays import Ints
from app.data.recipe import Recipe
from app.data.splits import before, split_time
from app.data.visits import Visits
from benchmarks.logs import load_log, log_folders
from benchmarks.table import header, row

TRIALS, GAIN, GAP = 200, 0.1, Recipe().visit_rules.gap
ARM_SIZES = (100, 5_000)


def daily_outcomes(visits: Visits, start: int, days: int) -> list[Outcomes]:
    """Of those who had come before the start. Each is assigned on a day of the first week."""
    keys = before(visits, start).user_keys
    theirs = visits.take(np.searchsorted(visits.user_keys, keys))
    assigned_at = start + np.random.default_rng(0).integers(7 * times.DAY, size=len(keys))
    looks = range(start + times.DAY, min(start + days * times.DAY, visits.newest) + 1, times.DAY)
    return [Outcomes.of(keys, assigned_at, theirs, until, GAP) for until in looks]


def first_leaders(
    looks: list[Outcomes], users: Ints, gains: list[Ints] | None = None
) -> dict[str, int]:
    """The day on which each arm first led. `gains` are the second arm's further active days."""
    arm_of, days = np.arange(len(users)) % 2, dict[str, int]()
    for day, everyone in enumerate(looks, 1):
        outcomes = everyone.take(users)
        if gains:
            outcomes = replace(outcomes, active_days=outcomes.active_days + arm_of * gains[day - 1])
        if leader := verdict_of(Trial(["a", "b"], arm_of, outcomes), "active_days").leader:
            days.setdefault(leader, day)
    return days


def gains_of(looks: list[Outcomes], users: Ints, rng: np.random.Generator) -> list[Ints]:
    """Each active day brings one more, with the chance GAIN."""
    so_far = np.array([look.active_days[users] for look in looks]).astype(np.int64)
    return list(rng.binomial(np.diff(so_far, axis=0, prepend=0), GAIN).cumsum(axis=0))


def narrowing(look: Outcomes) -> float:
    trial = Trial(["all"], np.zeros(len(look.followed), np.int64), look)
    [plain], [adjusted] = (trial.means("active_days", flag) for flag in (False, True))
    assert plain and adjusted
    return plain.variance / adjusted.variance


def run(options: Namespace) -> None:
    rng = np.random.default_rng(options.seed)
    sizes = (f"false leaders of {TRIALS}, {size:,} an arm" for size in ARM_SIZES)
    gain = f"a {GAIN:.0%} gain found in 30 days; the median day; the other arm led"
    header("log", "days watched", *sizes, gain, "variance at 28 days, plain over adjusted")
    for folder in log_folders(options.data):
        visits = load_log(folder).log.visits
        looks = daily_outcomes(visits, split_time(visits, 0.4), 90)
        n_users = len(looks[0].followed)
        false = [
            sum(
                bool(first_leaders(looks, rng.integers(n_users, size=2 * size)))
                for _ in range(TRIALS)
            )
            for size in ARM_SIZES
        ]
        leaders = []
        for users in rng.integers(n_users, size=(TRIALS, 2 * ARM_SIZES[-1])):
            leaders.append(first_leaders(looks[:30], users, gains_of(looks[:30], users, rng)))
        days = [led["b"] for led in leaders if "b" in led]
        wrong = sum("a" in led for led in leaders)
        found = f"{len(days)}; {np.median(days) if days else np.nan:.0f}; {wrong}"
        row(folder.name, len(looks), *false, found, f"{narrowing(looks[:28][-1]):.2f}×")
