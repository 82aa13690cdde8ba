"""The return-time model as it is served. Only fitting it needs torch."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from app.arrays import Floats
from app.data.catalogue import Catalogue
from app.data.users import UserState
from app.data.vectors import Vectors
from app.data.visits import Visits
from app.models.corpus import Corpus
from app.models.device import choose_device
from app.models.interface import Model, Models
from app.models.item_vectors.model import ItemVectors
from app.models.returns.population import Estimator, shortened, vectors_of_taste
from app.models.returns.user_model import UserModel, UserModels

Basis = Literal["returns", "taste"]


@dataclass(frozen=True)
class ReturnsModel(Model):
    """fit() learns what users share. Each user's model is then fitted and stored apart from it."""

    NAME, FORMAT = "returns", 1
    NEEDS = (ItemVectors,)

    estimator: Estimator
    typical: UserModel  # it stands in for a user of whom nothing is known

    @classmethod
    def fit(cls, corpus: Corpus, models: Models) -> Self:
        from app.models.returns.confirmation import learn_confirmed_estimator

        vectors = models.attach(corpus.catalogue).vectors
        estimator = learn_confirmed_estimator(
            corpus.typical_visits,
            vectors,
            pooled=corpus.recipe.estimator == "pooled",
            gap=corpus.recipe.visit_rules.gap,
            device=choose_device(corpus.device),
        )
        clock = replace(estimator.clock, newest=corpus.log.visits.newest)
        return cls(replace(estimator, clock=clock), UserModel.of_nobody(vectors.dimensions))

    def fit_users(self, visits: Visits, vectors: Vectors, device: str | None) -> UserModels:
        from app.models.returns.estimators import UserFitter

        return UserFitter(self.estimator, vectors, choose_device(device))(visits)

    def with_typical_user(self, sample: UserModels) -> Self:
        if len(sample) == 0:
            return self
        typical = replace(
            self.typical,
            visits=int(np.median(sample.visits)),
            base_rate=float(np.median(sample.base_rate)),
            decays=np.median(sample.decays, axis=0),
            levels=np.median(sample.levels, axis=0),
            vectors=sample.vectors.mean(axis=0),
        )
        return replace(self, typical=typical)

    @property
    def dimensions(self) -> int:
        return len(self.estimator.directions)

    @property
    def has_users(self) -> bool:
        return self.typical.visits > 0

    @property
    def basis(self) -> Basis:
        return "returns" if self.estimator.population.basis_is_returns else "taste"

    @property
    def p_value(self) -> float | None:
        """None for the paper's estimator, which tests nothing."""
        return self.estimator.population.p_value if self.estimator.pooled else None

    def scores(self, user: UserState, catalogue: Catalogue, models: Models) -> Floats | None:
        """utility · the item's vector"""
        utility = self.utility(user, catalogue)
        return None if utility is None else catalogue.vectors.products(utility)

    def utility(self, user: UserState, catalogue: Catalogue) -> Floats | None:
        model = self.personal_model(user, catalogue.vectors) or self.typical
        return model.utility if model.vectors.any() else None

    def personal_model(self, user: UserState, vectors: Vectors) -> UserModel | None:
        """The user's fit, moved towards the items just seen. None if nothing places the user."""
        fitted = UserModel.from_bytes(user.fit, self.dimensions) if user.fit else None
        if fitted is not None and not fitted.vectors.any():
            fitted = None
        if len(user.recent) == 0 or not (recent := vectors.take(user.recent)).any():
            return fitted

        # Each of them counts as a visit.
        total, population = recent.sum(axis=0, keepdims=True), self.estimator.population
        [from_recent] = vectors_of_taste(total)
        if population.basis_is_returns:
            directions, offsets = self.estimator.directions, np.array([0, len(recent)])
            expected = population.effects.expected(total, recent @ directions, offsets, directions)
            from_recent = shortened(expected[0])
        model = fitted or self.typical
        share = len(recent) / (len(recent) + (fitted.visits if fitted else 0))
        return replace(model, vectors=model.vectors + share * (from_recent - model.vectors))
