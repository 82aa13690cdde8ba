"""Makes the lists that are asked for, stores the arms that they deal, and records them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sqlalchemy import Connection

from app import times
from app.data.served import MOST_RECORDED_ITEMS, NOBODY, UNKNOWN_ITEM, ServedList, new_list_id
from app.models.trending.model import Trending
from app.recommend.arms import arm_of
from app.recommend.mistakes import placeholder_warnings, request_warnings
from app.recommend.pipeline import Pipeline, UserList
from app.recommend.published import Published, may_need_counts
from app.recommend.request import ListRequest
from app.serving.replies import ItemList, Ranking, Recommendation, moment, warned
from app.serving.requests import Asked, Requests
from app.serving.service import Service
from app.serving.states import user_states
from app.store.assignments import assign_by_hash
from app.store.database import AnyRow
from app.store.snapshot import Snapshot
from app.store.users import standing_users


@dataclass(frozen=True)
class _Order:
    """One list to make."""

    sent_id: str
    user_id: str  # the id that stands for it
    request: ListRequest
    arm: str | None
    experiment: str | None  # None for an arm that a caller chose
    is_new_arm: bool


@dataclass(frozen=True)
class _Made:
    order: _Order
    made: UserList
    snapshot: Snapshot
    served_at: int
    list_id: str
    fitted_at: int | None

    @property
    def is_about_unknown_item(self) -> bool:
        item_id = self.order.request.similar_to
        return item_id is not None and self.snapshot.catalogue.present_key(item_id) is None

    def items(self) -> ItemList:
        warnings = request_warnings(self.snapshot.catalogue, self.order.request)
        warnings += placeholder_warnings([{"user_id": self.order.sent_id}])
        return warned(ItemList(list_id=self.list_id, items=self.made.items), warnings)

    def reply(self) -> Recommendation:
        made = self.made
        return {
            "user_id": self.order.sent_id,
            "objective": made.choice.objective,
            "source": made.source,
            "basis": made.basis,
            "model": made.next_model,
            "arm": self.order.arm,
            "fitted_at": None if made.source == "popular" else moment(self.fitted_at),
            **self.items(),
        }

    def record(self, is_export: bool) -> ServedList:
        order = self.order
        is_default = self.made.choice.objective == "balanced" and self.made.next_model is not None
        keys = (
            self.snapshot.catalogue.key_of(item["item_id"])
            for item in self.made.items[:MOST_RECORDED_ITEMS]
        )
        return ServedList(
            list_id=self.list_id,
            user_id=order.user_id,
            served_at=self.served_at,
            scenario=order.request.scenario,
            experiment=order.experiment,
            arm=order.arm,
            exported=is_export,
            first_place=order.request.offset,
            fatigue=self.snapshot.fatigue if is_default else None,
            item_keys=np.array(
                [UNKNOWN_ITEM if key is None else key for key in keys], "<i4"
            ).tobytes(),
        )


def recommend(service: Service, user_id: str, asked: Asked) -> Recommendation:
    [made] = _served(service, _make(service, [user_id], [asked]))
    return made.reply()


def rank(service: Service, user_id: str, asked: Asked) -> Ranking:
    [made] = _served(service, _make(service, [user_id], [asked]))
    return {**made.reply(), "unavailable": made.made.unavailable}


def page(service: Service, user_id: str, rows: Sequence[Asked]) -> list[Recommendation | ItemList]:
    lists = _served(service, _make(service, [user_id], rows))
    return [made.items() if made.order.request.similar_to else made.reply() for made in lists]


def recommend_in_bulk(
    service: Service, user_ids: Sequence[str], asked: Asked
) -> list[Recommendation]:
    return [
        made.reply() for made in _served(service, _make(service, user_ids, [asked]), is_export=True)
    ]


def preview(service: Service, user_id: str, asked: Asked) -> Recommendation:
    """The list that the user would get. Only an operator sees it, so nothing is stored."""
    [made] = _make(service, [user_id], [asked])
    return made.reply()


def similar(service: Service, user_id: str | None, asked: Asked) -> ItemList | None:
    """None for an unknown item."""
    [made] = _served(service, _make(service, [user_id or NOBODY], [asked]))
    return None if made.is_about_unknown_item else made.items()


def _make(service: Service, sent_ids: Sequence[str], rows: Sequence[Asked]) -> list[_Made]:
    """For each user in turn, a list for each row."""
    now = times.now()
    with service.reading() as (snapshot, connection):
        asked = [Requests(service, connection, row, snapshot.experiment) for row in rows]
        named = [user_id for user_id in sent_ids if user_id != NOBODY]
        standing, stored = standing_users(connection, named, snapshot.versions.generation)
        user_ids = [standing.get(sent_id, sent_id) for sent_id in sent_ids]
        pages = [
            [
                _order(snapshot, sent_id, user_id, stored.get(user_id), *pair)
                for pair in zip(rows, asked, strict=True)
            ]
            for sent_id, user_id in zip(sent_ids, user_ids, strict=True)
        ]
        requests = [order.request for orders in pages for order in orders]
        states = user_states(service, snapshot, connection, user_ids, stored, requests, now)
        pipeline = Pipeline(
            _published(service, snapshot, connection, requests), service.defaults, now
        )

    lists, published_at = [], snapshot.generation.published_at if snapshot.generation else None
    for user_id, orders in zip(user_ids, pages, strict=True):
        fitted_at = stored[user_id].fitted_at if states[user_id].fit else published_at
        made = pipeline.page(states[user_id], [order.request for order in orders])
        lists += [
            _Made(order, one, snapshot, now, new_list_id(now), fitted_at)
            for order, one in zip(orders, made, strict=True)
        ]
    return lists


def _order(
    snapshot: Snapshot,
    sent_id: str,
    user_id: str,
    user: AnyRow | None,
    asked: Asked,
    requests: Requests,
) -> _Order:
    arm, experiment, is_new = asked.arm, None, False
    if arm is None and requests.takes_part:
        stored = (user.arm, user.experiment) if user else (None, None)
        arm, experiment = arm_of(snapshot.experiment, user_id, *stored)
        is_new = experiment is not None and (arm, experiment) != stored
    return _Order(sent_id, user_id, requests.in_arm(arm), arm, experiment, is_new)


def _published(
    service: Service, snapshot: Snapshot, connection: Connection, requests: Sequence[ListRequest]
) -> Published:
    models = snapshot.models
    if not may_need_counts(models) or all(request.similar_to for request in requests):
        return Published(snapshot.catalogue, models, fatigue=snapshot.fatigue)
    popularity, trending = service.counts(connection, snapshot.recipe.visit_rules)
    return Published(
        snapshot.catalogue,
        models.plus(models.get(Trending) or trending),
        popularity,
        snapshot.fatigue,
    )


def _served(service: Service, lists: list[_Made], is_export: bool = False) -> list[_Made]:
    """A new arm is stored before its list is given out, so that nobody goes uncounted."""
    counted = [one for one in lists if one.order.request.record and not one.is_about_unknown_item]
    if dealt := [one.order for one in counted if one.order.is_new_arm]:
        arms = {order.user_id: (order.arm, order.experiment) for order in dealt}
        with service.database.write() as connection:
            assign_by_hash(connection, arms, counted[0].served_at, only_stored=is_export)
    service.recorder.add([one.record(is_export) for one in counted])
    return lists
