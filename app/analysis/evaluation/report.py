"""Everything that `system2 evaluate` measures, on one time split of the log."""

from dataclasses import dataclass

import numpy as np
import torch

from app import times
from app.analysis.evaluation.lists import LIST_LENGTH, ListResults, baselines, unseen_hits
from app.analysis.evaluation.objectives import fit_objectives
from app.analysis.evaluation.returns import HeldOutReturns, held_out_returns
from app.analysis.experiments import Arm
from app.analysis.intervals import Estimate, ratio, share
from app.analysis.items import why_not
from app.arrays import Floats
from app.data.splits import before, split_time
from app.data.visits import Visits
from app.generation import Estimator
from app.models.descriptions import Descriptions
from app.models.returns.estimators import learn_estimator, sample_users

TRAINING_SHARE = 0.8
MOST_USERS, MOST_VISITS, MOST_LISTS = 50_000, 1_500_000, 4_000


@dataclass(frozen=True)
class DataFindings:
    users: int
    visits: int
    events: int
    users_evaluated: int
    visits_per_user: dict[str, float]  # percentiles
    outages: list[tuple[str, str]]
    p_value: float
    basis: str
    cannot_tell_because: str | None  # impulse from utility


@dataclass(frozen=True)
class ReturnFindings:
    users: int
    visits: int
    nats_per_visit_over: dict[str, Estimate | None]
    rescaled_quantiles: list[
        float
    ]  # of 1 - exp(-rescaled wait): evenly spaced if the model is right
    forecast_visits: float
    actual_visits: float
    actual_over_forecast: Estimate | None
    by_forecast: list[tuple[float, Estimate]]  # for groups of users: mean forecast and actual


@dataclass(frozen=True)
class ListScore:
    hit_rate: Estimate | None
    over_best_baseline: Estimate | None
    coverage: float


@dataclass(frozen=True)
class ListFindings:
    users: int
    default_objective: str
    best_baseline: str
    scores: dict[str, ListScore]
    utility_engagement_overlap: Estimate | None


@dataclass(frozen=True)
class Evaluation:
    split_at: str
    data: DataFindings
    returns: ReturnFindings | None  # None where the log is too short
    lists: ListFindings | None
    experiment: list[Arm]


def evaluate(
    items: Descriptions,
    everyone: Visits,
    arms: list[Arm],
    default_objective: str,
    pooled: bool,
    gap: int,
    utility_weight: float,
    device: torch.device,
) -> Evaluation:
    visits = sample_users(everyone, 1, MOST_USERS, MOST_VISITS)
    moment = max(split_time(visits, TRAINING_SHARE), int(visits.starts.min()) + 1)
    earlier = before(visits, moment)
    generation, scorers = fit_objectives(items, earlier, pooled, gap, utility_weight, device)
    vectors, plain = generation.item_vectors, baselines(earlier, len(items))
    results = unseen_hits(visits, moment, plain | scorers, items.id_ranks, MOST_LISTS)
    returns = held_out_returns(visits, moment, vectors, gap, device, generation.estimator)
    return Evaluation(
        times.to_text(moment),
        _data(everyone, len(visits), learn_estimator(visits, vectors, True, gap, device)),
        _returns(returns) if returns and returns.visits.any() else None,
        _lists(results, list(plain), default_objective, len(vectors))
        if results["popular"].lists
        else None,
        arms,
    )


def _mean(values: Floats) -> Estimate | None:
    return ratio(values, np.ones(len(values)))


def _data(visits: Visits, n_evaluated: int, estimator: Estimator) -> DataFindings:
    lengths = {f"p{q}": float(np.percentile(np.diff(visits.offsets), q)) for q in (10, 50, 90, 99)}
    outages = [
        (times.to_text(start), times.to_text(end))
        for start, end in estimator.clock.outages.tolist()
    ]
    sizes = (len(visits), len(visits.starts), len(visits.items), n_evaluated)
    population = estimator.population
    basis = "returns" if population.basis_is_returns else "taste"
    return DataFindings(*sizes, lengths, outages, population.chance, basis, why_not(estimator))


def _returns(result: HeldOutReturns) -> ReturnFindings:
    ours = result.log_likelihoods["pooled"]
    expected = result.expected_visits
    actual = result.actual_visits
    # A user who never came back still has a likelihood, so every user counts.
    amounts = result.visits + 1e-12
    gains = {
        name: ratio(ours - own, amounts)
        for name, own in result.log_likelihoods.items()
        if name != "pooled"
    }
    spread = -np.expm1(-result.rescaled_waits) if len(result.rescaled_waits) else np.zeros(1)
    groups = np.array_split(np.argsort(expected), int(np.clip(len(expected) // 20, 1, 8)))
    return ReturnFindings(
        len(ours),
        int(result.visits.sum()),
        gains,
        np.quantile(spread, np.linspace(0, 1, 51)).round(4).tolist(),
        float(expected.sum()),
        float(actual.sum()),
        ratio(actual, expected),
        [(float(expected[own].mean()), mean) for own in groups if (mean := _mean(actual[own]))],
    )


def _lists(
    results: dict[str, ListResults], plain: list[str], default: str, n_items: int
) -> ListFindings:
    best = max(plain, key=lambda name: results[name].hits.sum())
    scores = {
        name: ListScore(
            share(int(own.hits.sum()), len(own.hits)),
            _mean(own.hits.astype(float) - results[best].hits),
            len(frozenset().union(*own.lists)) / n_items,
        )
        for name, own in results.items()
    }
    pairs = zip(results["utility"].lists, results["engagement"].lists, strict=True)
    overlap = _mean(np.array([len(a & b) / min(max(len(a), 1), LIST_LENGTH) for a, b in pairs]))
    return ListFindings(len(results[best].hits), default, best, scores, overlap)
