"""One user, one item, or one user's sessions, as they stand."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from app import times
from app.arrays import Ints
from app.data.items import HTTP_FIELDS
from app.data.openings import Openings
from app.data.sessions import session_starts
from app.data.visits import Visits
from app.models.forecast.model import Forecaster
from app.models.item_vectors.model import session_labels
from app.models.returns.model import ReturnsModel
from app.models.returns.user_model import UserModel
from app.serving.replies import ModelReply, Session, Sessions, UserReply, moment
from app.serving.service import Service
from app.store.database import AnyRow
from app.store.items import item_values, read_item
from app.store.log import read_log
from app.store.snapshot import Snapshot
from app.store.users import standing_users


@dataclass(frozen=True)
class UserRecord:
    """All of one user's log, which no list needs."""

    snapshot: Snapshot
    row: AnyRow
    visits: Visits
    model: UserModel | None
    present: int

    def reply(self) -> UserReply:
        return {
            "user_id": self.row.user_id,
            "group_id": self.row.group_id,
            "arm": self.row.arm,
            "attributes": self.row.attributes or {},
            "filter": self.row.item_filter,
            "visits": len(self.visits.starts),
            "events": self.row.events,
            "model": _model_replies(self.snapshot, [self.row], self.visits, self.present).get(
                self.row.user_id
            ),
        }

    def sessions(self, by_content: bool, page: slice) -> Sessions:
        visits, item_ids = self.visits, self.snapshot.catalogue.ids
        items, offsets, starts, ends = visits.items, visits.item_offsets, visits.starts, visits.ends
        if by_content:
            openings = Openings.of(visits)
            items, offsets = openings.items, self._content_cuts(openings)
            starts, ends = openings.times[offsets[:-1]], openings.times[offsets[1:] - 1]
        sessions: list[Session] = [
            {
                "started_at": times.to_text(int(starts[number])),
                "ended_at": times.to_text(int(ends[number])),
                "items": [item_ids[key] for key in items[offsets[number] : offsets[number + 1]]],
            }
            for number in range(len(starts))[page]
        ]
        return {"sessions": sessions, "total": len(starts)}

    def _content_cuts(self, openings: Openings) -> Ints:
        keys, places = np.unique(openings.items, return_inverse=True)
        labels = session_labels(keys, self.snapshot.catalogue, self.snapshot.models)
        return np.append(np.unique(session_starts(labels[places].tolist())), len(openings))


def user_record(service: Service, user_id: str) -> UserRecord | None:
    with service.reading() as (snapshot, connection):
        standing, rows = standing_users(connection, [user_id], snapshot.versions.generation)
        if (row := rows.get(standing.get(user_id, user_id))) is None:
            return None
        log = read_log(connection, np.array([row.key]), snapshot.recipe.visit_rules)
        present = service.present(connection)
    returns = snapshot.models.get(ReturnsModel)
    model = UserModel.from_bytes(row.model, returns.dimensions) if returns and row.model else None
    return UserRecord(snapshot=snapshot, row=row, visits=log.visits, model=model, present=present)


def latest_categories(service: Service, user_id: str, n: int) -> tuple[Counter[str], int]:
    """Those of the last items that the user opened, and how many items that was."""
    with service.reading() as (snapshot, connection):
        _, rows = standing_users(connection, [user_id], snapshot.versions.generation)
        histories = service.histories.read(
            connection, [*rows.values()], snapshot.recipe.visit_rules
        )
    keys = [key for history in histories.values() for key in history.openings.items[-n:].tolist()]
    categories = snapshot.catalogue.categories_of(np.array(keys, np.int64))
    return Counter(name for key in keys for name in categories[key]), len(keys)


def model_replies(service: Service, user_ids: Sequence[str]) -> dict[str, ModelReply]:
    """Of those who have a fit."""
    with service.reading() as (snapshot, connection):
        _, rows = standing_users(connection, user_ids, snapshot.versions.generation)
        fitted = [rows[user_id] for user_id in sorted(rows) if rows[user_id].model]
        log = read_log(
            connection, np.array([row.key for row in fitted], np.int64), snapshot.recipe.visit_rules
        )
        return _model_replies(snapshot, fitted, log.visits, service.present(connection))


def _model_replies(
    snapshot: Snapshot, rows: Sequence[AnyRow], visits: Visits, present: int
) -> dict[str, ModelReply]:
    returns = snapshot.models.get(ReturnsModel)
    outlook = (snapshot.models.get(Forecaster) or Forecaster()).outlook(visits, present)
    places = {key: place for place, key in enumerate(visits.user_keys.tolist())}
    replies: dict[str, ModelReply] = {}
    for row in rows:
        if returns and row.model and (place := places.get(row.key)) is not None:
            model = UserModel.from_bytes(row.model, returns.dimensions)
            replies[row.user_id] = {
                "impulse": model.impulse.tolist(),
                "utility": model.utility.tolist(),
                "base_rate": model.base_rate,
                "impulse_decay": float(model.decays[0]),
                "utility_decay": float(model.decays[1]),
                "utility_error": model.utility_error,
                # Rounded, since the last digits depend on who else is in the batch.
                "expected_visits_next_7_days": round(float(outlook.visits[place]), 6),
                "return_chance_7_days": round(float(outlook.chance_7_days[place]), 6),
                "return_chance_28_days": round(float(outlook.chance_28_days[place]), 6),
                "forecast_from": times.to_text(present),
                "visits": model.visits,
                "fitted_at": times.to_text(row.fitted_at),
            }
    return replies


def item_reply(service: Service, item_id: str) -> dict[str, Any] | None:
    with service.reading() as (snapshot, connection):
        item = read_item(connection, item_id)
    if item is None:
        return None
    values, reply = item_values(item._asdict()), dict[str, Any](item_id=item_id)
    for field in HTTP_FIELDS:
        value = values[field.name]
        reply[field.name] = moment(value) if field.kind == "time" else value
        if value is None and field.kind in ("texts", "object"):
            reply[field.name] = [] if field.kind == "texts" else {}
    if reply["vector"]:
        return reply | {"vector_source": "supplied"}
    vectors = snapshot.catalogue.vectors
    [in_use] = vectors.take(np.array([item.key]))
    if not in_use.any():
        return reply | {"vector_source": None}
    source = "supplied" if vectors.supplied.is_given[item.key] else "learned"  # it may be replaced
    return reply | {"vector": in_use.tolist(), "vector_source": source}
