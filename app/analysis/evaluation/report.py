"""Everything that `system2 evaluate` measures, on one time split of the log."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from app import times
from app.analysis.effects import why_not
from app.analysis.evaluation.fitting import Fitted
from app.analysis.evaluation.lists import BASELINES, ListResults, unseen_hits
from app.analysis.evaluation.returns import HeldOutReturns, held_out_returns
from app.analysis.intervals import Estimate, ratio, share
from app.arrays import Floats, Ints
from app.data.splits import sample_users, split_time
from app.models.corpus import Corpus
from app.models.device import choose_device
from app.models.interface import LIST_LENGTH
from app.models.returns.held_out import MOST_USERS, MOST_VISITS, TRAINING_SHARE
from app.models.returns.model import ReturnsModel
from app.models.transformer.model import Transformer
from app.recommend.defaults import ListDefaults
from app.recommend.request import PERSONAL_OBJECTIVES


@dataclass(frozen=True)
class DataFindings:
    users: int
    visits: int
    events: int
    users_evaluated: int
    visits_per_user: dict[str, float]  # percentiles
    outages: list[tuple[str, str]]
    p_value: float | None  # these two are of the lists that were scored
    basis: str
    whole_log_p_value: float | None
    whole_log_basis: str
    basis_message: str
    cannot_tell_because: str | None  # impulse from utility, going by the whole log


@dataclass(frozen=True)
class ReturnFindings:
    users: int
    visits: int
    nats_per_visit_over: dict[str, Estimate | None]
    rescaled_quantiles: list[float]  # of 1 - exp(-rescaled wait); evenly spaced if all is right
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
    next_model: str  # the one that `next` and `balanced` were made by
    best_baseline: str
    scores: dict[str, ListScore]
    utility_engagement_overlap: Estimate | None


@dataclass(frozen=True)
class Evaluation:
    split_at: str
    data: DataFindings
    returns: ReturnFindings | None  # None where the log is too short
    lists: ListFindings | None
    experiment: list[dict[str, Any]]  # its arms, as the API gives them
    experiment_verdict: str | None


def evaluate(
    corpus: Corpus,
    experiment: Mapping[str, Any],
    defaults: ListDefaults,
    *,
    with_transformer: bool,
    sizes: Ints,
) -> Evaluation:
    """The corpus may hold a sample. `sizes` are every user's visits and openings."""
    gap = corpus.recipe.visit_rules.gap
    visits = sample_users(corpus.log.visits, most_users=MOST_USERS, most_visits=MOST_VISITS)
    whole = replace(corpus, log=replace(corpus.log, visits=visits))
    moment = max(split_time(visits, TRAINING_SHARE), int(visits.starts.min()) + 1)
    fitted = Fitted.of(whole.before(moment), with_transformer)

    catalogue, models = fitted.published.catalogue, fitted.published.models
    scored, device = models[ReturnsModel], choose_device(corpus.device)
    returns = held_out_returns(visits, moment, catalogue.vectors, gap, device)
    lists = unseen_hits(fitted, visits, PERSONAL_OBJECTIVES, defaults)
    return Evaluation(
        split_at=times.to_text(moment),
        data=_data(sizes, len(visits), scored, of_whole_log=ReturnsModel.fit(whole, models)),
        returns=_returns(returns) if returns and returns.visits.any() else None,
        lists=_lists(lists, fitted, defaults) if lists["popular"].lists else None,
        experiment=experiment["arms"],
        experiment_verdict=experiment["verdict"]["message"] if experiment["arms"] else None,
    )


def _mean(values: Floats) -> Estimate | None:
    return ratio(values, np.ones(len(values)))


def _data(
    sizes: Ints, n_evaluated: int, scored: ReturnsModel, of_whole_log: ReturnsModel
) -> DataFindings:
    counts, outages = sizes[:, 0], of_whole_log.estimator.clock.outages.tolist()
    return DataFindings(
        users=len(sizes),
        visits=int(counts.sum()),
        events=int(sizes[:, 1].sum()),
        users_evaluated=n_evaluated,
        visits_per_user={f"p{q}": float(np.percentile(counts, q)) for q in (10, 50, 90, 99)},
        outages=[(times.to_text(start), times.to_text(end)) for start, end in outages],
        p_value=scored.p_value,
        basis=scored.basis,
        whole_log_p_value=of_whole_log.p_value,
        whole_log_basis=of_whole_log.basis,
        basis_message=of_whole_log.estimator.basis_message,
        cannot_tell_because=why_not(of_whole_log.estimator),
    )


def _returns(result: HeldOutReturns) -> ReturnFindings:
    ours = result.log_likelihoods["pooled"]
    expected, actual = result.expected_visits, result.actual_visits
    # A user who never came back still has a likelihood, so every user counts.
    amounts = result.visits + 1e-12
    gains = {
        name: ratio(ours - theirs, amounts)
        for name, theirs in result.log_likelihoods.items()
        if name != "pooled"
    }
    spread = -np.expm1(-result.rescaled_waits) if len(result.rescaled_waits) else np.zeros(1)
    groups = np.array_split(np.argsort(expected), int(np.clip(len(expected) // 20, 1, 8)))
    return ReturnFindings(
        users=len(ours),
        visits=int(result.visits.sum()),
        nats_per_visit_over=gains,
        rescaled_quantiles=np.quantile(spread, np.linspace(0, 1, 51)).round(4).tolist(),
        forecast_visits=float(expected.sum()),
        actual_visits=float(actual.sum()),
        actual_over_forecast=ratio(actual, expected),
        by_forecast=[
            (float(expected[users].mean()), mean)
            for users in groups
            if (mean := _mean(actual[users]))
        ],
    )


def _lists(results: dict[str, ListResults], fitted: Fitted, defaults: ListDefaults) -> ListFindings:
    catalogue, transformer = fitted.published.catalogue, fitted.published.models.get(Transformer)
    n_listed = len(catalogue) - len(catalogue.availability(fitted.corpus.now).unlisted)
    best = max(BASELINES, key=lambda name: results[name].hits.sum())
    scores = {
        name: ListScore(
            hit_rate=share(int(result.hits.sum()), len(result.hits)),
            over_best_baseline=_mean(result.hits.astype(float) - results[best].hits),
            coverage=len(frozenset().union(*result.lists)) / max(n_listed, 1),
        )
        for name, result in results.items()
    }
    pairs = zip(results["utility"].lists, results["engagement"].lists, strict=True)
    overlaps = [len(a & b) / min(max(len(a), 1), LIST_LENGTH) for a, b in pairs]
    return ListFindings(
        users=len(results[best].hits),
        default_objective=defaults.objective,
        next_model="transformer" if transformer and transformer.is_published else "quick",
        best_baseline=best,
        scores=scores,
        utility_engagement_overlap=_mean(np.array(overlaps)),
    )
