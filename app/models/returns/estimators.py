"""The two estimators, from visits to each user's model. `paper` is `pooled` with its parts off."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray

from app import times
from app.arrays import Floats, Ints, offsets_of, owners_of, sum_runs, unit
from app.data.clock import Clock, learn_clock
from app.data.visits import Visits
from app.generation import FORECAST_DAYS, Estimator, user_model_type
from app.models.item_vectors.factorise import leading_directions
from app.models.item_vectors.learn import content_sums, visit_contents
from app.models.returns.evidence import Folds, cut_folds
from app.models.returns.forecast import Outlook
from app.models.returns.histories import CONTENT_SCALE, Histories, ReturnModels
from app.models.returns.paper import fit_paper
from app.models.returns.pooling import learn_population, own_vectors
from app.models.returns.population import TASTE_GAIN, Population
from app.models.returns.rates import Rates, rates_of, responses
from app.models.returns.timing import first_guess, fit_timing, learn_timing

# A fit's cost grows with the square of its directions, and no history could pin down many more.
DIRECTIONS, MOST_PAPER_DIMENSIONS = 16, 31
# The population is learned from samples of at most this many users and visits.
TIMING_SAMPLE, CONTENT_SAMPLE = (4_000, 150_000), (8_000, 1_500_000)


@dataclass(frozen=True)
class UserFitter:
    estimator: Estimator
    item_vectors: Floats  # (items, dimensions)
    device: torch.device

    def histories(self, visits: Visits) -> tuple[Histories, Floats]:
        """The visits on each user's clock, and the mean pause that one takes."""
        clock = self.estimator.clock
        days, horizons, pauses = clock.user_times(visits, clock.horizon)
        contents = visit_contents(visits, self.item_vectors, self.estimator.directions)
        return Histories(visits.offsets, days, contents, horizons), pauses

    def timed(
        self, histories: Histories, occasions: list[Ints]
    ) -> tuple[ReturnModels, Rates, Folds]:
        """Each user's process, and the evidence on content that their return times leave."""
        if self.estimator.pooled:
            fitted = replace(histories, contents=histories.contents[:, :0])
            models = fit_timing(fitted, self.estimator.timing, self.device)
        else:
            fitted, models = histories, fit_paper(histories, self.device)
        strengths = models.strengths(owners_of(fitted.offsets), fitted.contents)
        rates = rates_of(fitted, models.base_rates, models.decays, strengths, self.device)
        slopes = responses(fitted, models, rates, self.device)
        folds = cut_folds(histories.offsets, histories.times, histories.contents, slopes, occasions)
        return models, rates, folds

    def __call__(self, visits: Visits) -> NDArray[np.void]:
        (histories, pauses), directions = self.histories(visits), self.estimator.directions
        fitted, rates, folds = self.timed(histories, [])
        models = np.zeros(len(visits), user_model_type(len(directions)))
        models["visits"], models["base_rate"] = histories.counts, fitted.base_rates
        models["decays"], models["unspent"] = fitted.decays, rates.unspent_at_horizon
        models["strengths"] = sum_runs(rates.strengths, visits.offsets) / histories.counts[:, None]
        models["pause"] = pauses
        models["expected_visits"] = outlook(models).expected_visits(FORECAST_DAYS)

        if self.estimator.pooled:
            sums = content_sums(visits, self.item_vectors)
            vectors, models["utility_error"] = self._pooled_vectors(folds, sums)
            # Stored levels are for content as it is, not centred on the user's mean.
            pull = np.einsum("ucd,ud->uc", vectors, sums) / histories.counts[:, None]
            models["vectors"], models["levels"] = vectors, fitted.levels - CONTENT_SCALE * pull
        else:
            models["vectors"], models["levels"] = fitted.vectors @ directions.T, fitted.levels
            models["utility_error"] = self._paper_errors(folds, fitted.vectors)
        return models

    def _pooled_vectors(self, folds: Folds, sums: Floats) -> tuple[Floats, Floats]:
        population, directions = self.estimator.population, self.estimator.directions
        effects = population.effects
        tastes = unit(sums)[:, None]
        lengths = np.linalg.norm(sums, axis=1)
        from_taste = effects.gains[:, None].astype(np.float32) * tastes
        corrections = effects.corrections(folds.contents, folds.user_visit_offsets, lengths)
        expected = from_taste @ directions + corrections
        departures, variances = own_vectors(folds.by_user(), expected, population)
        believed = from_taste + (corrections + departures).astype(np.float32) @ directions.T
        served = believed if population.basis_is_returns else TASTE_GAIN * tastes.repeat(2, axis=1)
        return served, np.sqrt(variances + ((served - believed)[:, 1] ** 2).sum(axis=1))

    def _paper_errors(self, folds: Folds, vectors: Floats) -> Floats:
        """The expected distance to the truth, under a prior around zero."""
        evidence = folds.by_user()
        at_zero = replace(evidence, scores=evidence.scores_at_zero(vectors))
        believed, variances = own_vectors(
            at_zero, np.zeros_like(vectors), self.estimator.population
        )
        return np.sqrt(variances + ((vectors - believed)[:, 1] ** 2).sum(axis=1))


def outlook(models: NDArray[np.void]) -> Outlook:
    return Outlook(
        *(models[name] for name in ("base_rate", "decays", "strengths", "unspent", "pause"))
    )


def learn_estimator(
    visits: Visits, item_vectors: Floats, pooled: bool, gap: int, device: torch.device
) -> Estimator:
    directions = _directions(item_vectors, visits, DIRECTIONS if pooled else MOST_PAPER_DIMENSIONS)
    clock = learn_clock(visits, gap) if pooled else Clock(newest=visits.newest)
    nobody = Histories(np.zeros(1, np.int64), np.zeros(0), np.zeros((0, 0)), np.zeros(0))
    population = Population.unknown(directions.shape[1], claimed=not pooled)
    estimator = Estimator(pooled, directions, clock, first_guess(nobody), population)
    if not pooled or len(visits) == 0:
        return estimator

    sample = sample_users(visits, 1, *TIMING_SAMPLE)
    histories, _ = UserFitter(estimator, item_vectors, device).histories(sample)
    estimator = replace(estimator, timing=learn_timing(histories, device))

    sample = sample_users(visits, 3, *CONTENT_SAMPLE)
    if len(sample) == 0:
        return estimator
    fitter = UserFitter(estimator, item_vectors, device)
    # What everyone opens at one hour, or on one day, is no evidence about any of them.
    occasions = [sample.starts // times.HOUR % 24, sample.starts // times.DAY]
    _, _, folds = fitter.timed(fitter.histories(sample)[0], occasions)
    lengths = np.linalg.norm(content_sums(sample, item_vectors), axis=1)
    return replace(estimator, population=learn_population(folds, lengths))


def _directions(item_vectors: Floats, visits: Visits, most_exact: int) -> Floats:
    """Every axis of a short vector; for a long one, those along which opened items differ most."""
    if item_vectors.shape[1] <= most_exact:
        return np.eye(item_vectors.shape[1], dtype=np.float32)
    weights = visits.item_weights(len(item_vectors)).astype(np.float32) + 1e-3
    opened = np.argsort(-weights, kind="stable")[:20_000]
    vectors, weights = item_vectors[opened], weights[opened]
    centred = vectors - weights @ vectors / max(weights.sum(), 1e-3)
    return leading_directions(centred * np.sqrt(weights)[:, None], DIRECTIONS)[0]


def sample_users(visits: Visits, least_visits: int, most_users: int, most_visits: int) -> Visits:
    """Users picked by a hash of their first visit's time, so that delivery order plays no part."""
    counts = np.diff(visits.offsets)
    users = np.flatnonzero(counts >= least_visits)
    shuffle = visits.starts[visits.offsets[users]].astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    users = users[np.argsort(shuffle, kind="stable")[:most_users]]
    # A few very long histories must not crowd out everyone else.
    enough = (offsets_of(counts[users])[:-1] < most_visits) | (np.arange(len(users)) < 50)
    return visits.take(np.sort(users[enough]))
