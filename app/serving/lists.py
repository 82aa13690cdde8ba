"""Reads what the pipeline needs for a list, and stores the arms that it deals."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from app import times
from app.data.users import UserState
from app.models.transformer.model import Transformer
from app.models.trending.model import Trending
from app.recommend.mistakes import placeholder_warnings, request_warnings
from app.recommend.pipeline import Pipeline, UserList
from app.recommend.published import Published, may_need_counts
from app.recommend.request import NEXT_ITEM_OBJECTIVES, ListRequest
from app.serving.replies import ItemList, Ranking, Recommendation, moment, warned
from app.serving.requests import Asked, resolved
from app.serving.service import Service
from app.store.aliases import merged_into
from app.store.assignments import assign_by_hash
from app.store.database import AnyRow
from app.store.dialect import hold_merges
from app.store.log import items_by_type
from app.store.snapshot import Snapshot
from app.store.users import circle_of, lock_existing, standing_users


@dataclass(frozen=True)
class _Made:
    sent_id: str
    user: UserState
    request: ListRequest
    made: UserList
    fitted_at: int | None
    warnings: list[str]
    is_about_unknown_item: bool

    def reply(self) -> Recommendation:
        made = self.made
        reply: Recommendation = {
            "user_id": self.sent_id,
            "objective": made.choice.objective,
            "source": made.source,
            "basis": made.basis,
            "model": made.next_model,
            "arm": made.choice.arm,
            "fitted_at": None if made.source == "popular" else moment(self.fitted_at),
            "items": made.items,
        }
        return warned(reply, self.warnings)

    def items(self) -> ItemList:
        return warned(ItemList(items=self.made.items), self.warnings)


def recommend(service: Service, user_id: str, asked: Asked) -> Recommendation:
    [made] = _enrolled(service, _make(service, [user_id], [asked]), create_users=True)
    return made.reply()


def rank(service: Service, user_id: str, asked: Asked) -> Ranking:
    [made] = _enrolled(service, _make(service, [user_id], [asked]), create_users=True)
    return {**made.reply(), "unavailable": made.made.unavailable}


def page(service: Service, user_id: str, rows: Sequence[Asked]) -> list[Recommendation | ItemList]:
    lists = _enrolled(service, _make(service, [user_id], rows), create_users=True)
    return [made.items() if made.request.similar_to else made.reply() for made in lists]


def recommend_in_bulk(
    service: Service, user_ids: Sequence[str], asked: Asked
) -> list[Recommendation]:
    """For stored users. One who is erased meanwhile is not brought back by their arm."""
    lists = _enrolled(service, _make(service, user_ids, [asked]), create_users=False)
    return [made.reply() for made in lists]


def preview(service: Service, user_id: str, asked: Asked) -> Recommendation:
    """The list that the user would get. Nobody sees it but an operator, so no arm is stored."""
    [made] = _make(service, [user_id], [asked])
    return made.reply()


def similar(service: Service, user_id: str | None, asked: Asked) -> ItemList | None:
    """None for an unknown item."""
    [made] = _make(service, [user_id or ""], [asked])
    return None if made.is_about_unknown_item else made.items()


def _make(service: Service, user_ids: Sequence[str], rows: Sequence[Asked]) -> list[_Made]:
    """For each user in turn, a list for each row."""
    with service.reading() as (snapshot, connection):
        requests = [resolved(service, connection, asked) for asked in rows]
        named = list(filter(None, user_ids))
        standing, stored = standing_users(connection, named, snapshot.versions.generation)
        states = user_states(service, snapshot, connection, list(stored.values()), requests)
        published = Published(snapshot.catalogue, snapshot.models)
        if may_need_counts(snapshot.models) and not all(r.similar_to for r in requests):
            popularity, trending = service.counts(connection, snapshot.recipe.visit_rules)
            models = snapshot.models.plus(snapshot.models.get(Trending) or trending)
            published = Published(snapshot.catalogue, models, popularity)

    pipeline, lists = Pipeline(published, service.defaults, times.now()), []
    warnings = [request_warnings(snapshot.catalogue, request) for request in requests]
    published_at = snapshot.generation.published_at if snapshot.generation else None
    for sent_id in user_ids:
        user_id = standing.get(sent_id, sent_id)
        user = states.get(user_id) or UserState(user_id)
        fitted_at = stored[user_id].fitted_at if user.fit else published_at
        for request, made, said in zip(
            requests, pipeline.page(user, requests), warnings, strict=True
        ):
            said = said + placeholder_warnings([{"user_id": sent_id}])
            is_unknown = snapshot.catalogue.present_key(request.similar_to or "") is None
            lists.append(_Made(sent_id, user, request, made, fitted_at, said, is_unknown))
    return lists


def user_states(
    service: Service,
    snapshot: Snapshot,
    connection: Connection,
    users: Sequence[AnyRow],  # as users_with_fits() gives them
    requests: Sequence[ListRequest],
) -> dict[str, UserState]:
    transformer = snapshot.models.get(Transformer)
    needs_peers = any(
        request.objective in (None, *NEXT_ITEM_OBJECTIVES) and request.similar_to is None
        for request in requests
    )
    circles: dict[int, Sequence[AnyRow]] = {}
    if needs_peers and transformer and transformer.is_published and transformer.uses_groups:
        # Members are read afresh each time, so one who was erased or has left is gone at once.
        grouped = (user for user in users if user.group_id is not None)
        circles = {user.key: circle_of(connection, user.group_id, user.key) for user in grouped}
    everyone = {row.key: row for members in [users, *circles.values()] for row in members}
    rules = snapshot.recipe.visit_rules
    histories = service.histories.read(connection, list(everyone.values()), rules)
    types = {name for request in requests for name in request.excluded_types}
    typed = items_by_type(connection, [user.key for user in users], types)
    return {
        user.user_id: UserState(
            user_id=user.user_id,
            key=user.key,
            history=histories[user.key],
            peers={p.key: histories[p.key] for p in circles.get(user.key, ()) if p.key != user.key},
            fit=user.model,
            arm=user.arm,
            experiment=user.experiment,
            attributes=user.attributes or {},
            filter=user.item_filter,
            items_by_type=typed.get(user.key, {}),
        )
        for user in users
    }


def _enrolled(service: Service, lists: list[_Made], create_users: bool) -> list[_Made]:
    """A new arm is stored before its list is given out, so that nobody goes uncounted."""
    choices = [(one.user.user_id, one.made.choice) for one in lists]
    arms = {user_id: c.arm for user_id, c in choices if c.arm and c.is_new_arm}
    if arms and (experiment := service.defaults.experiment):
        with service.database.write() as connection:
            hold_merges(connection)
            kept = (
                arms.keys() - merged_into(connection, arms)
                if create_users
                else lock_existing(connection, arms)
            )
            assign_by_hash(
                connection, {user_id: arms[user_id] for user_id in kept}, experiment.name
            )
    return lists
