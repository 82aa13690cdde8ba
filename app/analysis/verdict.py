"""Says who leads an experiment, or how much longer to wait."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from app.analysis.experiments import Trial
from app.recommend.arms import Measure

# The intervals rest on averages being about normal, which takes some users and some returns.
LEAST_USERS, LEAST_RETURNED = 30, 20
WORTH_FINDING = 0.05  # of the measure
UNEVEN_P_VALUE = 0.001
IN_WORDS: dict[Measure, str] = {
    "active_days": "active days",
    "visits_per_day": "visits",
    "back_within_7_days": "returns within 7 days",
    "back_within_28_days": "returns within 28 days",
}
FIRST_DAYS: dict[Measure, int] = {"back_within_7_days": 7, "back_within_28_days": 28}


@dataclass(frozen=True)
class Verdict:
    leader: str | None
    message: str


def verdict_of(trial: Trial, measure: Measure, has_ended: bool = False) -> Verdict:
    what, (totals, amounts) = IN_WORDS[measure], trial.outcomes.totals_and_amounts(measure)
    first_days, days = FIRST_DAYS.get(measure, 1), trial.outcomes.followed.max(initial=0)
    is_followed = (amounts > 0) & (trial.outcomes.followed >= first_days)
    fewest = np.bincount(trial.arm_of[is_followed], minlength=len(trial.names)).min()
    if len(trial.names) < 2:
        return Verdict(None, "There is only one arm, so there is nothing to compare.")
    if fewest < LEAST_USERS or np.count_nonzero(totals) < LEAST_RETURNED:
        needs = (
            f"each arm needs {LEAST_USERS} users who have been followed for {_days(first_days)}, "
            f"and {LEAST_RETURNED} in all must have come back"
        )
        if has_ended:
            return Verdict(None, f"It ended too early to tell: {needs}.")
        wait = max(first_days - days, (LEAST_USERS / max(min(trial.sizes), 1) - 1) * days, 1)
        return Verdict(None, f"Too early to tell: {needs}. Wait at least {_days(wait)} more.")

    means = dict(zip(trial.names, filter(None, trial.means(measure)), strict=True))
    best, *others = sorted(means, key=lambda name: -means[name].value)
    gaps = {name: gap for name in others if (gap := trial.gap(means[best], means[name]))}
    rival = min(gaps, key=lambda name: gaps[name].low)
    gap, level = gaps[rival], max(means[rival].value, 0.01 * totals.sum() / amounts.sum())
    gain = f"{gap.value / level:.1%} more {what}"
    span = f"{gap.low / level:+z.1%} to {gap.high / level:+z.1%}"
    if gap.low > 0:
        return Verdict(best, f"{best} leads: it has {gain} than {rival} ({span}).")
    pair = f"{best} against {rival}"
    if best == trial.names[0]:  # as in the table, where the others are compared with the first
        first = max(means[best].value, level)
        pair, span = (
            f"{rival} against {best}",
            f"{-gap.high / first:+z.1%} to {-gap.low / first:+z.1%}",
        )
    found = f"No arm leads in {what}: {pair} is anywhere from {span}."
    if has_ended:
        return Verdict(None, found)
    if gap.high < WORTH_FINDING * level:
        return Verdict(
            None, f"{found} Any gain is under {WORTH_FINDING:.0%}, so you may as well end it."
        )
    sought = max(gap.value, WORTH_FINDING * level)
    wait = max(days * (((gap.high - gap.value) / sought) ** 2 - 1), 1)
    how_long = f"about {_days(wait)} more" if wait <= 365 else "over a year more, or more users,"
    return Verdict(
        None, f"{found} It would take {how_long} to be sure of a gain of {sought / level:.0%}."
    )


def _days(count: float) -> str:
    return "a day" if count <= 1 else f"{math.ceil(count)} days"


def uneven_sizes(trial: Trial, shares: Sequence[float]) -> list[str]:
    """A warning, if chance would hardly have dealt the arms so."""
    expected = sum(trial.sizes) * np.array(shares)
    if expected.min() < 5:
        return []
    if chdtrc(len(shares) - 1, ((trial.sizes - expected) ** 2 / expected).sum()) > UNEVEN_P_VALUE:
        return []
    sizes = (
        f"{n} has {size:,} users for {due:,.0f}"
        for n, size, due in zip(trial.names, trial.sizes, expected, strict=True)
    )
    return [
        f"The arms' sizes do not fit their shares: {', '.join(sizes)}. Something is taking users "
        "out of an arm or putting them in, so the comparison may be unfair."
    ]
