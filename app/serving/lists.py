"""Reads what the pipeline needs for a list, and stores the arms that it deals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from app import times
from app.data.users import UserState
from app.models.transformer.model import Transformer
from app.recommend.mistakes import request_warnings
from app.recommend.pipeline import UserList, make_lists, similar_items
from app.recommend.published import Published, may_need_popularity
from app.recommend.request import NEXT_ITEM_OBJECTIVES, ListRequest
from app.serving.replies import ItemList, Ranking, Recommendation, moment, warned
from app.serving.service import Service
from app.store.assignments import assign_by_hash
from app.store.database import AnyRow
from app.store.snapshot import Snapshot
from app.store.users import circle_of, lock_existing, read_user, users_with_fits


@dataclass(frozen=True)
class _Made:
    user_id: str
    made: UserList
    fitted_at: int | None
    warnings: list[str]

    def reply(self) -> Recommendation:
        made = self.made
        reply: Recommendation = {
            "user_id": self.user_id,
            "objective": made.choice.objective,
            "source": made.source,
            "basis": made.basis,
            "model": made.next_model,
            "arm": made.choice.arm,
            "fitted_at": None if made.source == "popular" else moment(self.fitted_at),
            "items": made.items,
        }
        return warned(reply, self.warnings)


def recommend(service: Service, user_id: str, request: ListRequest) -> Recommendation:
    [made] = _enrolled(service, _make(service, [user_id], request), create_users=True)
    return made.reply()


def rank(service: Service, user_id: str, request: ListRequest) -> Ranking:
    [made] = _enrolled(service, _make(service, [user_id], request), create_users=True)
    return {**made.reply(), "unavailable": made.made.unavailable}


def recommend_in_bulk(
    service: Service, user_ids: Sequence[str], request: ListRequest
) -> list[Recommendation]:
    """For stored users. One who is erased meanwhile is not brought back by their arm."""
    lists = _enrolled(service, _make(service, user_ids, request), create_users=False)
    return [made.reply() for made in lists]


def preview(service: Service, user_id: str, request: ListRequest) -> Recommendation:
    """The list that the user would get. Nobody sees it but an operator, so no arm is stored."""
    [made] = _make(service, [user_id], request)
    return made.reply()


def similar(
    service: Service, item_id: str, user_id: str | None, request: ListRequest
) -> ItemList | None:
    """None for an unknown item."""
    user = UserState()
    with service.reading() as (snapshot, connection):
        if user_id is not None and (row := read_user(connection, user_id)):
            histories = service.histories.read(connection, [row], snapshot.recipe.visit_rules)
            user = UserState(user_id, history=histories[row.key])
    catalogue = snapshot.catalogue
    key = catalogue.key_of(item_id)
    if key is None or catalogue.deleted[key]:
        return None
    if request.exclude_seen is None:
        request = replace(request, exclude_seen=service.defaults.exclude_seen)
    items = similar_items(Published(catalogue, snapshot.models), key, user, request, times.now())
    return warned(ItemList(items=items), request_warnings(catalogue, request))


def _make(service: Service, user_ids: Sequence[str], request: ListRequest) -> list[_Made]:
    with service.reading() as (snapshot, connection):
        rows = users_with_fits(connection, user_ids, snapshot.versions.generation)
        states = user_states(service, snapshot, connection, list(rows.values()), request)
        popularity = None
        if may_need_popularity(snapshot.models):
            popularity = service.popularity(connection, snapshot.recipe.visit_rules)
    published = Published(snapshot.catalogue, snapshot.models, popularity)
    users = [states.get(user_id) or UserState(user_id) for user_id in user_ids]
    lists = make_lists(published, users, request, service.defaults, times.now())
    warnings = request_warnings(snapshot.catalogue, request)
    published_at = snapshot.generation.published_at if snapshot.generation else None
    return [
        _Made(
            user.user_id, made, rows[user.user_id].fitted_at if user.fit else published_at, warnings
        )
        for user, made in zip(users, lists, strict=True)
    ]


def user_states(
    service: Service,
    snapshot: Snapshot,
    connection: Connection,
    users: Sequence[AnyRow],  # as users_with_fits() gives them
    request: ListRequest,
) -> dict[str, UserState]:
    transformer = snapshot.models.get(Transformer)
    needs_peers = request.objective in (None, *NEXT_ITEM_OBJECTIVES)
    circles: dict[int, Sequence[AnyRow]] = {}
    if needs_peers and transformer and transformer.is_published and transformer.uses_groups:
        # Members are read afresh each time, so one who was erased or has left is gone at once.
        grouped = (user for user in users if user.group_id is not None)
        circles = {user.key: circle_of(connection, user.group_id, user.key) for user in grouped}
    everyone = {row.key: row for members in [users, *circles.values()] for row in members}
    rules = snapshot.recipe.visit_rules
    histories = service.histories.read(connection, list(everyone.values()), rules)
    return {
        user.user_id: UserState(
            user_id=user.user_id,
            key=user.key,
            history=histories[user.key],
            peers={p.key: histories[p.key] for p in circles.get(user.key, ()) if p.key != user.key},
            fit=user.model,
            arm=user.arm,
            experiment=user.experiment,
        )
        for user in users
    }


def _enrolled(service: Service, lists: list[_Made], create_users: bool) -> list[_Made]:
    """A new arm is stored before its list is given out, so that nobody goes uncounted."""
    choices = {one.user_id: one.made.choice for one in lists}
    arms = {user_id: c.arm for user_id, c in choices.items() if c.arm and c.is_new_arm}
    if arms and (experiment := service.defaults.experiment):
        with service.database.write() as connection:
            if not create_users:
                arms = {user_id: arms[user_id] for user_id in lock_existing(connection, arms)}
            assign_by_hash(connection, arms, experiment.name)
    return lists
