"""Gathers a user's and their group's latest events, and asks the transformer what comes next."""

import threading
from collections import OrderedDict
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, cast

import numpy as np

from app import times
from app.arrays import Floats, Ints
from app.data.events import VisitRules
from app.data.openings import Openings
from app.data.sessions import NO_LABEL
from app.models.transformer.model import Trained
from app.models.transformer.tokens import (
    LEAST_GROUP,
    OWN_EVENTS,
    PEER_EVENTS,
    SessionKind,
    Tokens,
    circle_count,
    in_time_order,
)
from app.serving.profile import Profile
from app.store.database import Database
from app.store.log import read_visits
from app.store.users import active_members, count_active_members

if TYPE_CHECKING:
    from app.models.transformer.predict import Predictor

SCANNED_EVENTS = 1_000  # enough to find where the current session starts
MOST_PEERS_KEPT = 10_000


class GroupModel:
    """One published transformer, with the latest events of the peers that it has needed."""

    def __init__(self, trained: Trained) -> None:
        self.trained = trained
        self._peers: OrderedDict[tuple[int, int], Tokens] = OrderedDict()  # by key and version
        self._lock = threading.Lock()

    @cached_property
    def _predictor(self) -> "Predictor":
        import torch  # only a process that is asked for `next` pays for this

        from app.models.transformer.predict import Predictor

        torch.set_num_threads(1)
        return Predictor.of(self.trained)

    def log_chances(
        self, database: Database, rules: VisitRules, profile: Profile, recent: Ints, quick: Floats
    ) -> Floats | None:
        """None if there is no event to go on."""
        key = profile.stamp.key if profile.stamp else 0
        items, moments = recent, np.full(len(recent), times.now())
        if visits := profile.visits:
            items, moments = np.append(visits.items, items), np.append(visits.item_times, moments)
        parts = [self._tokens(key, items, moments, OWN_EVENTS)]
        if self.trained.uses_groups and profile.stamp and profile.stamp.group_id is not None:
            parts += self._peer_tokens(database, rules, key, profile.stamp.group_id)
        tokens = Tokens.join(parts)
        order = in_time_order(tokens, np.arange(len(tokens)))
        order = order[(np.arange(len(order))[::-1] < PEER_EVENTS) | (tokens.users[order] == key)]
        if len(order) == 0:
            return None
        return self._predictor.blended(tokens.take(order), key, quick, self.trained.share)

    def _tokens(self, key: int, items: Ints, moments: Ints, count: int) -> Tokens:
        latest = np.argsort(moments, kind="stable")[-SCANNED_EVENTS:]
        items, trained = items[latest].astype(np.int64), self.trained
        openings = Openings.in_order(np.array([0, len(items)]), items, moments[latest])
        labels = np.full(len(items), NO_LABEL)
        labels[items < len(trained.labels)] = trained.labels[items[items < len(trained.labels)]]
        tokens = Tokens.of(openings, labels, cast(SessionKind, trained.session_kind), trained.gap)
        return replace(tokens, users=tokens.users + key).take(np.arange(len(items))[-count:])

    def _peer_tokens(
        self, database: Database, rules: VisitRules, key: int, group: str
    ) -> list[Tokens]:
        # Members are read afresh each time, so one who was erased or has left is gone at once.
        with database.read() as connection:
            circles = int(circle_count(count_active_members(connection, group)))
            members = [m for m in active_members(connection, group, circles, key) if m[0] != key]
            with self._lock:
                found = {member: self._peers.get(member) for member in members}
            missing = {member[0]: member for member, tokens in found.items() if tokens is None}
            if missing:
                visits = read_visits(connection, np.array(list(missing)), rules)
                spans = dict(
                    zip(visits.user_keys.tolist(), pairwise(visits.event_offsets), strict=True)
                )
                for peer, member in missing.items():
                    own = slice(*spans.get(peer, (0, 0)))
                    found[member] = self._tokens(
                        peer, visits.items[own], visits.item_times[own], PEER_EVENTS
                    )
        peers = {member: tokens for member, tokens in found.items() if tokens is not None}
        with self._lock:
            self._peers.update(peers)
            while len(self._peers) > MOST_PEERS_KEPT:
                self._peers.popitem(last=False)
        active = [tokens for tokens in peers.values() if len(tokens)]
        return active if len(active) >= LEAST_GROUP - 1 else []
