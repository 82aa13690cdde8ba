"""Events as the transformer reads them, and which of them share a sequence."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Literal

import numpy as np

from app.arrays import Bools, Ints, owners_of
from app.data.openings import Openings
from app.data.sessions import session_starts

SessionKind = Literal["content", "time", "none"]

OWN_EVENTS, PEER_EVENTS = 24, 48  # how far back a prediction sees
TARGETS_PER_PACK, OWN_EVENTS_PER_PACK = 64, 96
LEAST_GROUP = 5  # in a smaller one, a list would show what one person did
LARGEST_CIRCLE = 48


def circle_count(group_size: int | Ints) -> Ints:
    """A large group is dealt into circles by user key, and a user sees only their own."""
    return np.maximum(-(-group_size // LARGEST_CIRCLE), 1)


@dataclass(frozen=True)
class Tokens:
    """Events. Nothing in a row depends on a later event."""

    users: Ints
    items: Ints
    times: Ints
    places: Ints  # among the user's own events
    session_lengths: Ints  # of the user's current session, this event included
    waits: Ints  # since the user's previous event
    is_first: Bools

    @staticmethod
    def of(openings: Openings, labels: Ints, kind: SessionKind, gap: int) -> "Tokens":
        """`labels` has one for each opening."""
        places = np.arange(len(openings)) - openings.offsets[openings.users]
        waits = np.diff(openings.times, prepend=0) * (places > 0)
        starts = np.zeros_like(places)
        if kind == "time":
            opens = np.flatnonzero((places == 0) | (waits > gap))
            starts = places[opens].repeat(np.diff(opens, append=len(places)))
        elif kind == "content":
            for first, last in pairwise(openings.offsets.tolist()):
                starts[first:last] = session_starts(labels[first:last].tolist())
        own = openings.users, openings.items, openings.times
        return Tokens(*own, places, places - starts + 1, waits, openings.is_first)

    def __len__(self) -> int:
        return len(self.users)

    def take(self, rows: Ints | slice) -> "Tokens":
        return Tokens(*(getattr(self, field.name)[rows] for field in fields(self)))

    @staticmethod
    def join(parts: list["Tokens"]) -> "Tokens":
        return Tokens(
            *(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(Tokens))
        )


@dataclass(frozen=True)
class Pack:
    """One sequence, as rows of a Tokens."""

    events: Ints  # in time order
    targets: Ints  # the events to predict


def in_time_order(tokens: Tokens, rows: Ints) -> Ints:
    return rows[np.lexsort((tokens.places[rows], tokens.times[rows]))]


class Circles:
    """Who shares a sequence with whom. A user with no group, or too small a one, is alone."""

    def __init__(self, tokens: Tokens, user_keys: Ints, groups: Ints) -> None:  # group -1: none
        self._tokens = tokens
        active = np.bincount(tokens.users, minlength=len(groups)) > 0
        _, group_index = np.unique(groups, return_inverse=True)
        counts = circle_count(np.bincount(group_index, active).astype(np.int64))[group_index]
        circles = np.unique(
            group_index * (counts.max(initial=0) + 1) + user_keys % counts, return_inverse=True
        )[1]
        shared = (groups >= 0) & (np.bincount(circles, active)[circles] >= LEAST_GROUP)
        self._of_user = np.where(shared, circles, len(groups) + np.arange(len(groups)))
        self._order = np.lexsort((tokens.times, self._of_user[tokens.users]))
        self._offsets = np.searchsorted(
            self._of_user[tokens.users[self._order]], np.arange(2 * len(groups) + 1)
        )
        self.any_shared = bool(shared.any())

    def events_of(self, user: int) -> Ints:
        """The events of the user's circle, in time order."""
        circle = self._of_user[user]
        return self._order[self._offsets[circle] : self._offsets[circle + 1]]

    def training_packs(self, start: int, stop: int) -> Iterator[Pack]:
        """Packs that between them predict each event in a span of time once."""
        tokens = self._tokens
        wanted = (tokens.times[self._order] >= start) & (tokens.times[self._order] < stop)
        circles = owners_of(self._offsets)[wanted]
        places = np.flatnonzero(wanted)
        for run in np.split(places, np.flatnonzero(np.diff(circles)) + 1) if len(places) else ():
            circle = self._of_user[tokens.users[self._order[run[0]]]]
            alone = circle >= len(self._of_user)
            for part in np.array_split(run, -(-len(run) // TARGETS_PER_PACK)):
                targets = self._order[part]
                if alone and len(part) == 1 and tokens.places[targets[0]] == 0:
                    continue  # nothing to go on
                reach = 0 if alone else PEER_EVENTS
                window = self._order[max(part[0] - reach, self._offsets[circle]) : part[-1] + 1]
                firsts = targets[np.unique(tokens.users[targets], return_index=True)[1]]
                back = np.arange(1, min(max(OWN_EVENTS_PER_PACK // len(firsts), 4), OWN_EVENTS) + 1)
                own = (firsts[:, None] - back)[back <= tokens.places[firsts, None]]
                yield Pack(in_time_order(tokens, np.union1d(window, own)), targets)

    def context(self, target: int) -> Ints:
        """The events that the service would have had just before this one."""
        tokens, user = self._tokens, self._tokens.users[target]
        circle = self.events_of(user)
        earlier = circle[: np.searchsorted(tokens.times[circle], tokens.times[target])]
        own = np.arange(target - min(tokens.places[target], OWN_EVENTS), target)
        return in_time_order(tokens, np.union1d(earlier[-PEER_EVENTS:], own))
