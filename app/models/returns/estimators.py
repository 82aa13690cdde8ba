"""The two estimators, from visits to each user's model. `paper` is `pooled` with its parts off."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from app import times
from app.arrays import Floats, Ints, owners_of, sum_runs
from app.data.clock import Clock, learn_clock
from app.data.splits import sample_users
from app.data.vectors import Vectors
from app.data.visits import Visits
from app.models.factorise import leading_directions
from app.models.returns.contents import Contents
from app.models.returns.evidence import Folds, cut_folds
from app.models.returns.histories import CONTENT_SCALE, Histories, ReturnModels
from app.models.returns.paper import fit_paper
from app.models.returns.pooling import learn_population, user_departures
from app.models.returns.population import Estimator, Population, shortened, vectors_of_taste
from app.models.returns.rates import Rates, rates_of, responses
from app.models.returns.timing import first_guess, fit_timing, learn_timing
from app.models.returns.user_model import UserModels

# A fit's cost grows with the square of its directions, and no history could pin down many more.
DIRECTIONS, MOST_PAPER_DIMENSIONS = 16, 31
MOST_ITEMS_SAMPLED = 20_000  # for the directions
UNOPENED_WEIGHT = 1e-3  # so that a log with no events has directions too
# The population is learned from samples of at most this many users and visits.
TIMING_USERS, TIMING_VISITS = 4_000, 150_000
CONTENT_USERS, CONTENT_VISITS = 8_000, 1_500_000
LEAST_VISITS_WITH_EVIDENCE = 3


@dataclass(frozen=True)
class UserFitter:
    estimator: Estimator
    item_vectors: Vectors
    device: torch.device

    def histories(self, visits: Visits, contents: Contents) -> Histories:
        """The visits on each user's clock."""
        clock = self.estimator.clock
        days, horizons = clock.user_times(visits, clock.horizon)
        projected = contents.along(self.estimator.directions)
        return Histories(visits.offsets, days, projected, horizons)

    def fit_processes(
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

    def __call__(self, visits: Visits) -> UserModels:
        contents = Contents.of(visits, self.item_vectors)
        histories = self.histories(visits, contents)
        processes, rates, folds = self.fit_processes(histories, occasions=[])
        counts = histories.counts
        if self.estimator.pooled:
            sums = contents.sums()
            vectors, errors = self._pooled_vectors(folds, sums)
            # Stored levels are for content as it is, not centred on the user's mean.
            mean_products = np.einsum("ucd,ud->uc", vectors, sums) / counts[:, None]
            levels = processes.levels - CONTENT_SCALE * mean_products
        else:
            vectors, levels = processes.vectors @ self.estimator.directions.T, processes.levels
            errors = self._paper_errors(folds, processes.vectors)
        return UserModels(
            visits=counts,
            base_rate=processes.base_rates,
            utility_error=errors,
            decays=processes.decays,
            levels=levels,
            strengths=sum_runs(rates.strengths, visits.offsets) / counts[:, None],
            vectors=vectors.astype(np.float32),
        )

    def _pooled_vectors(self, folds: Folds, sums: Floats) -> tuple[Floats, Floats]:
        """The vectors to serve, and the expected distance from their utility to the truth."""
        population, directions = self.estimator.population, self.estimator.directions
        expected = population.effects.expected(
            sums, folds.contents, folds.user_visit_offsets, directions
        )
        departures, variances = user_departures(folds.by_user(), expected @ directions, population)
        believed = expected + departures.astype(np.float32) @ directions.T
        served = shortened(believed) if population.basis_is_returns else vectors_of_taste(sums)
        return served, np.sqrt(variances + ((served - believed)[:, 1] ** 2).sum(axis=1))

    def _paper_errors(self, folds: Folds, vectors: Floats) -> Floats:
        """The expected distance to the truth, under a prior around zero."""
        evidence = folds.by_user()
        at_zero = replace(evidence, scores=evidence.scores_at_zero(vectors))
        believed, variances = user_departures(
            at_zero, np.zeros_like(vectors), self.estimator.population
        )
        return np.sqrt(variances + ((vectors - believed)[:, 1] ** 2).sum(axis=1))


def learn_estimator(
    visits: Visits, item_vectors: Vectors, *, pooled: bool, gap: int, device: torch.device
) -> Estimator:
    directions = _directions(item_vectors, visits, DIRECTIONS if pooled else MOST_PAPER_DIMENSIONS)
    nobody = Histories(np.zeros(1, np.int64), np.zeros(0), np.zeros((0, 0)), np.zeros(0))
    estimator = Estimator(
        pooled=pooled,
        directions=directions,
        clock=learn_clock(visits, gap) if pooled else Clock(newest=visits.newest),
        timing=first_guess(nobody),
        population=Population.unknown(directions.shape[1], claimed=not pooled),
    )
    if not pooled or len(visits) == 0:
        return estimator

    sample = sample_users(visits, most_users=TIMING_USERS, most_visits=TIMING_VISITS)
    fitter = UserFitter(estimator, item_vectors, device)
    histories = fitter.histories(sample, Contents.of(sample, item_vectors))
    estimator = replace(estimator, timing=learn_timing(histories, device))

    sample = sample_users(
        visits,
        least_visits=LEAST_VISITS_WITH_EVIDENCE,
        most_users=CONTENT_USERS,
        most_visits=CONTENT_VISITS,
    )
    if len(sample) == 0:
        return estimator
    fitter, contents = replace(fitter, estimator=estimator), Contents.of(sample, item_vectors)
    histories = fitter.histories(sample, contents)
    # What everyone opens at one hour, or on one day, is no evidence about any of them.
    occasions = [sample.starts // times.HOUR % 24, sample.starts // times.DAY]
    _, _, folds = fitter.fit_processes(histories, occasions)
    lengths = np.linalg.norm(contents.sums(), axis=1)
    return replace(estimator, population=learn_population(folds, lengths))


def _directions(item_vectors: Vectors, visits: Visits, most_exact: int) -> Floats:
    """Every axis of a short vector; for a long one, those along which opened items differ most."""
    if item_vectors.dimensions <= most_exact:
        return np.eye(item_vectors.dimensions, dtype=np.float32)
    weights = visits.item_weights(len(item_vectors)).astype(np.float32) + UNOPENED_WEIGHT
    opened = np.argsort(-weights, kind="stable")[:MOST_ITEMS_SAMPLED]
    vectors, weights = item_vectors.take(opened), weights[opened]
    centred = vectors - weights @ vectors / max(weights.sum(), UNOPENED_WEIGHT)
    return leading_directions(centred * np.sqrt(weights)[:, None], DIRECTIONS)[0]
