"""The transformer as it is stored and served. Only running the network needs torch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self
from weakref import WeakKeyDictionary

import numpy as np

from app.arrays import Floats, Ints, offsets_of, owners_of
from app.data.catalogue import NEVER, Catalogue
from app.data.circles import LEAST_CIRCLE
from app.data.history import History
from app.data.openings import Openings
from app.data.recipe import SessionKind
from app.data.sessions import NO_LABEL
from app.data.users import UserState
from app.models.corpus import Corpus
from app.models.device import choose_device
from app.models.interface import Model, Models
from app.models.item_vectors.model import ItemVectors, session_labels
from app.models.quick.model import QuickModel
from app.models.transformer.blending import (
    Prediction,
    Verdict,
    blend,
    item_probabilities,
    predictions,
)
from app.models.transformer.context import (
    ALONE,
    CIRCLE_EVENTS,
    Context,
    Queries,
    Sequences,
    circles_of,
)
from app.models.transformer.tokens import Tokens

if TYPE_CHECKING:
    from app.models.transformer.network import GroupTransformer

MOST_EVENTS = 1_000_000  # the latest ones


@dataclass(frozen=True)
class SessionRules:
    """They are kept from the training, so that a request's sessions are cut in the same way."""

    kind: SessionKind
    gap: int
    item_keys: Ints  # ascending
    labels: Ints  # one for each of those

    @classmethod
    def of(cls, corpus: Corpus, models: Models) -> Self:
        keys = corpus.items.keys
        return cls(
            kind=corpus.recipe.sessions,
            gap=corpus.recipe.visit_rules.gap,
            item_keys=keys,
            labels=session_labels(keys, models.attach(corpus.catalogue), models).astype(np.int32),
        )

    def tokens(self, openings: Openings, user_keys: Ints) -> Tokens:
        places = np.searchsorted(self.item_keys, openings.items)
        is_known = self.item_keys.take(places, mode="clip") == openings.items
        labels = np.where(is_known, self.labels.take(places, mode="clip"), NO_LABEL)
        return Tokens.of(openings, user_keys, labels, self.kind, self.gap)

    def sequences(self, openings: Openings, user_keys: Ints, groups: dict[int, int]) -> Sequences:
        circles = circles_of(user_keys, groups)[openings.users]
        return Sequences(self.tokens(openings, user_keys), circles)


@dataclass(frozen=True)
class Transformer(Model):
    NAME, FORMAT = "transformer", 1
    NEEDS = (ItemVectors, QuickModel)

    verdict: Verdict
    vocabulary: Ints  # the item keys of words 1, 2, …
    weights: Floats  # every parameter, flat; empty unless it beats the quick model
    sessions: SessionRules
    uses_groups: bool

    @classmethod
    def fit(cls, corpus: Corpus, models: Models) -> Self:
        from app.models.transformer.fitting import train_and_judge

        log = corpus.shared_log.latest(MOST_EVENTS)
        corpus = replace(corpus, log=log)
        sessions, openings = SessionRules.of(corpus, models), Openings.of(log.visits)
        sequences = sessions.sequences(openings, log.visits.user_keys, corpus.groups)
        verdict, network = train_and_judge(corpus, openings, sequences)
        return cls(
            verdict=verdict,
            vocabulary=network.vocabulary if network else np.zeros(0, np.int64),
            weights=network.flat_weights() if network else np.zeros(0, np.float32),
            sessions=sessions,
            uses_groups=sequences.has_circles,
        )

    @property
    def is_published(self) -> bool:
        return self.verdict.beats_quick

    def scores(self, user: UserState, catalogue: Catalogue, models: Models) -> Floats | None:
        """Each item's log-probability of being next, blended with the quick model's."""
        if not self.is_published or (prediction := self.foresee([user])[0]) is None:
            return None
        return self.blended(prediction, models[QuickModel].scores(user, catalogue, models))

    def blended(self, prediction: Prediction | None, by_quick: Floats) -> Floats:
        by_network = item_probabilities(prediction, self.vocabulary, by_quick)
        return blend(by_quick, by_network, self.verdict.share)

    def predict(self, context: Context) -> list[Prediction | None]:
        return predictions(self._network, context)

    def has_circle(self, user: UserState) -> bool:
        n_peers = sum(len(history) > 0 for history in user.peers.values())
        return self.uses_groups and n_peers + 1 >= LEAST_CIRCLE

    def foresee(self, users: Sequence[UserState]) -> list[Prediction | None]:
        """Each one's next event. Members are numbered afresh, so that circles stay apart."""
        parts, circles, askers = list[Tokens](), [], []
        for number, user in enumerate(users):
            in_circle, members = self.has_circle(user), {user.key: user.history}
            if in_circle:
                members |= {key: history for key, history in user.peers.items() if len(history)}
            askers.append(len(parts) + sorted(members).index(user.key))
            parts += [self._latest_tokens(key, members[key]) for key in sorted(members)]
            circles += [number if in_circle else ALONE] * len(members)
        offsets, askers_at = offsets_of(np.array([len(part) for part in parts])), np.array(askers)
        if offsets[-1] == 0:
            return [None] * len(users)
        tokens = replace(Tokens.join(parts), users=owners_of(offsets))
        queries = Queries(
            users=askers_at,
            stops=offsets[askers_at + 1],
            times=np.full(len(users), NEVER),
            circles=np.array(circles)[askers_at],
        )
        return self.predict(Sequences(tokens, np.array(circles)[tokens.users]).context(queries))

    def _latest_tokens(self, user_key: int, history: History) -> Tokens:
        if (tokens := self._tokens_of.get(history)) is None:
            tokens = self.sessions.tokens(history.openings, np.array([user_key]))
            tokens = self._tokens_of[history] = tokens.take(np.arange(len(tokens))[-CIRCLE_EVENTS:])
        return tokens

    @cached_property
    def _tokens_of(self) -> WeakKeyDictionary[History, Tokens]:
        """A circle has dozens of members, few of whom have changed since its last request."""
        return WeakKeyDictionary()

    @cached_property
    def _network(self) -> "GroupTransformer":
        from app.models.transformer.network import GroupTransformer

        choose_device("cpu")
        return GroupTransformer.with_weights(self.vocabulary, self.weights)
