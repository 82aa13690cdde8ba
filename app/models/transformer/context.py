"""Which events a prediction sees, and what it knows of each, for training and serving alike."""

from dataclasses import dataclass

import numpy as np

from app import times
from app.arrays import Floats, Ints, scattered
from app.data.circles import LEAST_CIRCLE, circle_count
from app.data.visits import moments
from app.models.transformer.tokens import Tokens

USER_EVENTS, CIRCLE_EVENTS = 24, 48  # how far back a prediction sees
N_PAIR_FEATURES = 7
ALONE, NO_EVENT = -1, -1


def circles_of(user_keys: Ints, groups: dict[int, int]) -> Ints:
    """A number for each of these users' circles, or ALONE. They are all who have events."""
    user_groups = np.array([groups.get(key, ALONE) for key in user_keys.tolist()], np.int64)
    _, group_index, sizes = np.unique(user_groups, return_inverse=True, return_counts=True)
    counts = circle_count(sizes)
    circles = (counts.cumsum() - counts)[group_index] + scattered(user_keys) % counts[group_index]
    is_shared = (user_groups != ALONE) & (np.bincount(circles)[circles] >= LEAST_CIRCLE)
    return np.where(is_shared, circles, ALONE)


@dataclass(frozen=True)
class Queries:
    """The predictions to make: whose next item, and when."""

    users: Ints
    stops: Ints  # the row of the tokens at which their earlier events end
    times: Ints
    circles: Ints


@dataclass(frozen=True)
class Context:
    """Each query's columns are the user's events and then the circle's, both newest first."""

    tokens: Tokens  # those that any of the queries sees
    rows: Ints  # (queries, columns) of those tokens, or NO_EVENT
    features: Floats  # (queries, columns, N_PAIR_FEATURES)

    @property
    def items(self) -> Ints:  # (queries, columns), or NO_EVENT
        return np.append(self.tokens.items, NO_EVENT)[self.rows]


class Sequences:
    """Tokens, arranged so that a circle's latest are quick to find."""

    def __init__(self, tokens: Tokens, circles: Ints) -> None:  # a circle for each token
        self.tokens, self.circles = tokens, circles
        shared = np.flatnonzero(circles != ALONE)
        circle_times = moments(circles[shared], tokens.times[shared])
        order = np.argsort(circle_times, kind="stable")
        self._by_circle, self._circle_times = shared[order], circle_times[order]

    @property
    def has_circles(self) -> bool:
        return len(self._by_circle) > 0

    def in_reading_order(self) -> Ints:
        """Every row, with neighbours seeing much the same events."""
        return np.append(self._by_circle, np.flatnonzero(self.circles == ALONE))

    def just_before(self, rows: Ints) -> Queries:
        """The queries whose answers are these events."""
        return Queries(
            users=self.tokens.users[rows],
            stops=rows,
            times=self.tokens.times[rows],
            circles=self.circles[rows],
        )

    def context(self, queries: Queries) -> Context:
        rows = self._user_rows(queries)
        if self.has_circles and (queries.circles != ALONE).any():
            rows = np.hstack([rows, self._peer_rows(queries)])
        is_seen = rows != NO_EVENT
        features = self._pair_features(rows)
        seen_rows, rows[is_seen] = np.unique(rows[is_seen], return_inverse=True)
        return Context(self.tokens.take(seen_rows), rows, features)

    def _user_rows(self, queries: Queries) -> Ints:
        rows = queries.stops[:, None] - 1 - np.arange(USER_EVENTS)
        is_theirs = (rows >= 0) & (self.tokens.users[rows.clip(min=0)] == queries.users[:, None])
        return np.where(is_theirs, rows, NO_EVENT)

    def _peer_rows(self, queries: Queries) -> Ints:
        """Those of the circle's strictly earlier events that are not the user's."""
        stops = np.searchsorted(self._circle_times, moments(queries.circles, queries.times))
        places = stops[:, None] - 1 - np.arange(CIRCLE_EVENTS)
        rows = self._by_circle[places.clip(min=0)]
        in_circle = (places >= 0) & (self.circles[rows] == queries.circles[:, None])
        is_peers = in_circle & (self.tokens.users[rows] != queries.users[:, None])
        return np.where(is_peers, rows, NO_EVENT)

    def _pair_features(self, rows: Ints) -> Floats:
        """Whose each event is, and how far back. The divisors bring each to about unit size."""
        is_seen, columns = rows != NO_EVENT, np.arange(rows.shape[1])
        is_users = is_seen & (columns < USER_EVENTS)
        lags = np.where(columns < USER_EVENTS, columns, columns - USER_EVENTS) + 1
        # Ages count from the newest event seen: when the next will come is not known in advance.
        event_times = np.where(is_seen, self.tokens.times[rows], 0)
        minutes = (event_times.max(axis=1, keepdims=True) - event_times) / times.MINUTE
        ages = np.log1p(minutes) / 5 * is_seen
        features = [
            is_users,
            is_users & (lags == 1),
            is_users * np.log(lags) / 2,
            is_users & (lags <= self.tokens.session_lengths[rows[:, :1]]),
            is_users * ages,
            ages,
            (is_seen & ~is_users) * np.log(lags) / 3,
        ]
        return np.stack(features, axis=-1, dtype=np.float32)
