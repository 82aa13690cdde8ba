"""What the service would hold if it had only this log, fitted in memory."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Self

import numpy as np

from app.arrays import Ints
from app.data.history import histories_of
from app.data.influence import popularity
from app.data.users import UserState
from app.models.corpus import Corpus
from app.models.interface import Models
from app.models.registry import ALL_MODELS, GENERATION
from app.models.returns.model import ReturnsModel
from app.models.transformer.context import ALONE, circles_of
from app.recommend.published import Published


@dataclass(frozen=True)
class Fitted:
    corpus: Corpus
    published: Published
    fits: dict[int, bytes]  # by user key

    @classmethod
    def of(cls, corpus: Corpus, with_transformer: bool = False) -> Self:
        models, visits = Models(), corpus.log.visits
        for kind in ALL_MODELS if with_transformer else GENERATION:
            models = models.plus(kind.fit(corpus, models))
        catalogue, returns = models.attach(corpus.catalogue), models[ReturnsModel]
        fits: dict[int, bytes] = {}
        if len(visits):
            user_models = returns.fit_users(visits, catalogue.vectors, corpus.device)
            models = models.plus(returns.with_typical_user(user_models))
            fits = dict(zip(visits.user_keys.tolist(), user_models.to_bytes(), strict=True))
        return cls(corpus, Published(catalogue, models, popularity(corpus.shared_log.visits)), fits)

    def users(self, user_keys: Ints) -> list[UserState]:
        """As a request at the end of the log would find them."""
        everyone = self.corpus.log.visits.user_keys
        circles = circles_of(everyone, self.corpus.groups)
        circle_of = dict(zip(everyone.tolist(), circles.tolist(), strict=True))
        members = defaultdict(list)
        for key, circle in circle_of.items():
            if circle != ALONE:
                members[circle].append(key)
        needed = np.union1d(user_keys, everyone[circles != ALONE])
        histories = dict(zip(needed.tolist(), histories_of(self.corpus.log, needed), strict=True))
        return [
            UserState(
                key=key,
                history=histories[key],
                peers={p: histories[p] for p in members[circle_of.get(key, ALONE)] if p != key},
                fit=self.fits.get(key),
            )
            for key in user_keys.tolist()
        ]
