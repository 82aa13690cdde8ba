"""What a forecast of next week's visits has to beat. Each is written from its paper or recipe."""

import numpy as np
from scipy import optimize, special

from app import times
from app.arrays import Floats, owners_of
from app.data.visits import Visits

WEEK = 7 * times.DAY


def visits_between(visits: Visits, start: int, end: int) -> Floats:
    is_inside = (visits.starts > start) & (visits.starts <= end)
    return np.bincount(owners_of(visits.offsets), is_inside, len(visits)).astype(float)


def _summary(visits: Visits, moment: int) -> Floats:
    """Visits so far, days since the first and the last, and faded and windowed counts."""
    users, ages = owners_of(visits.offsets), (moment - visits.starts) / times.DAY
    users, ages = users[ages >= 0], ages[ages >= 0]
    first, last = np.zeros(len(visits)), np.full(len(visits), 1e5)
    np.maximum.at(first, users, ages)
    np.minimum.at(last, users, ages)
    weights = [np.exp2(-ages / life) for life in (16, 1, 4, 64)] + [ages < days for days in (7, 28)]
    counts = [np.bincount(users, part, len(visits)) for part in (np.ones(len(users)), *weights)]
    return np.column_stack([counts[0], first, last, *counts[1:]])


def recent_rate(visits: Visits, moment: int) -> Floats:
    return (_summary(visits, moment)[:, 3] + 0.05) * 7 * np.log(2) / 16


def bg_nbd(visits: Visits, moment: int) -> Floats:
    """Fader, Hardie and Lee (2005)."""
    count, age, silence = _summary(visits, moment)[:, :3].T
    repeats, span = count - 1, age - silence

    def parts(r: float, alpha: float, a: float, b: float) -> tuple[Floats, Floats]:
        """The log-likelihood of being there still, and of having left after the last visit."""
        shared = special.gammaln(r + repeats) - special.gammaln(r) + r * np.log(alpha)
        shared += special.betaln(a, b + repeats) - special.betaln(a, b)
        left = np.log(a / (b + np.maximum(repeats, 1) - 1)) - (r + repeats) * np.log(alpha + span)
        return shared - (r + repeats) * np.log(alpha + age), np.where(
            repeats > 0, shared + left, -np.inf
        )

    def loss(logs: Floats) -> float:
        return -float(np.logaddexp(*parts(*np.exp(logs))).mean())

    r, alpha, a, b = np.exp(optimize.minimize(loss, [0, 2, 0, 1], bounds=[(-8, 8)] * 4).x)
    there, left = parts(r, alpha, a, b)
    # The closed form overflows for busy users, so this averages over their rates and chances.
    levels = (np.arange(40) + 0.5) / 40
    rates = special.gammaincinv((r + repeats)[:, None], levels) / (alpha + age)[:, None]
    chances = special.betaincinv(a, (b + repeats)[:, None], levels).clip(min=1e-12)
    expected = sum(
        (-np.expm1(-7 * rates * p[:, None]) / p[:, None]).mean(axis=1) for p in chances.T
    )
    return expected / len(levels) * special.expit(there - left)


def boosted_trees(visits: Visits, moment: int) -> Floats:
    import lightgbm

    rows, targets = [], []
    for cut in range(moment - WEEK, moment - 9 * WEEK, -WEEK):
        summary = _summary(visits, cut)
        rows.append(summary[summary[:, 0] > 0])
        targets.append(visits_between(visits, cut, cut + WEEK)[summary[:, 0] > 0])
    if not np.concatenate(targets).any():
        return recent_rate(visits, moment)
    options = {"objective": "poisson", "learning_rate": 0.05, "num_leaves": 15, "verbose": -1}
    data = lightgbm.Dataset(np.concatenate(rows), np.concatenate(targets))
    trees = lightgbm.train(options | {"min_data_in_leaf": 50, "num_threads": 1}, data, 200)
    return np.asarray(trees.predict(_summary(visits, moment)))
