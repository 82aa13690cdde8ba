"""Lists of users: the latest, the most active, and those who are drifting away."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Literal

import numpy as np
from sqlalchemy import Connection

from app import times
from app.analysis.drifting import Regulars
from app.data.clock import LIVE_FOR
from app.models.forecast.model import WEEK, Forecaster
from app.serving.replies import UserList, UserRow, moment, warned
from app.serving.service import Service
from app.store.database import AnyRow
from app.store.generations import load_artefact
from app.store.log import read_log
from app.store.search import find_users, matching_user_keys
from app.store.snapshot import Snapshot
from app.store.users import users_by_key

UserOrder = Literal["drifting", "active", "latest"]
CHECKED_AT_ONCE = 1_000
NOT_FITTED = (
    "Nobody's habit is known until the first fit. Start the worker, or run `system2 refit`."
)


def user_list(service: Service, order: UserOrder, search: str, n: int, offset: int) -> UserList:
    with service.reading() as (snapshot, connection):
        present = service.present(connection)
        if order != "drifting":
            rows, total = find_users(connection, search, order == "active", n, offset)
            return {"as_of": times.to_text(present), "total": total, "users": list(map(_row, rows))}
        among = matching_user_keys(connection, search) if search else None
        drifting = _Drifting(snapshot, connection, present, among)
        page = list(islice(drifting, offset, offset + n))
        reply = UserList(as_of=times.to_text(present), total=drifting.total, users=page)
        return warned(reply, [] if snapshot.generation else [NOT_FITTED])


def habit_if_drifting(service: Service, user_key: int) -> float | None:
    """In days a week."""
    with service.reading() as (snapshot, connection):
        drifting = _Drifting(snapshot, connection, service.present(connection), [user_key])
        return next((row["usual_days_a_week"] for row in drifting), None)


def _row(user: AnyRow) -> UserRow:
    return {
        "user_id": user.user_id,
        "events": user.events,
        "last_event_at": moment(user.last_event_at),
    }


class _Drifting:
    """As the last generation has them, less those who have come back or been erased since."""

    def __init__(
        self, snapshot: Snapshot, connection: Connection, present: int, among: Sequence[int] | None
    ) -> None:
        self._connection, self._present = connection, present
        self._rules = snapshot.recipe.visit_rules
        self._clock = (snapshot.models.get(Forecaster) or Forecaster()).clock
        self._regulars = load_artefact(connection, snapshot.versions.generation, Regulars)
        self._places = np.zeros(0, np.int64)
        if regulars := self._regulars:
            # After longer, the log has had a gap or nothing is fitted: neither is anyone's drift.
            since = present - regulars.moment
            drift = regulars.drift(since / times.DAY if 0 < since < LIVE_FOR else 0)
            if among is not None:
                drift *= np.isin(regulars.user_keys, among)
            self._places = np.argsort(-drift, kind="stable")[: np.count_nonzero(drift)]
        self.total = len(self._places)

    def __iter__(self) -> Iterator[UserRow]:
        if (regulars := self._regulars) is None:
            return
        for start in range(0, len(self._places), CHECKED_AT_ONCE):
            places = self._places[start : start + CHECKED_AT_ONCE]
            keys = regulars.user_keys[places].tolist()
            users = users_by_key(self._connection, keys)
            for key in self._come_back(list(users.values()), regulars.moment):
                del users[key]
            self.total -= len(keys) - len(users)
            for key, rate in zip(keys, regulars.usual_rates[places].tolist(), strict=True):
                if key in users:
                    yield {**_row(users[key]), "usual_days_a_week": round(WEEK * rate, 2)}

    def _come_back(self, users: Sequence[AnyRow], since: int) -> list[int]:
        """An impression, such as that of an e-mail, is an event but no visit."""
        keys = np.array([user.key for user in users if (user.last_event_at or 0) > since], np.int64)
        visits = read_log(self._connection, keys, self._rules).visits
        return visits.user_keys[visits.ends[visits.offsets[1:] - 1] > since].tolist()
