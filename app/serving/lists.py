"""Makes the lists that are asked for, stores the arms that they deal, and records them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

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
from app.serving.replies import ItemList, Recommendation, moment, warned
from app.serving.requests import Asked, Requests
from app.serving.service import Service
from app.serving.states import user_states
from app.store.assignments import assign_by_hash
from app.store.database import AnyRow
from app.store.snapshot import Snapshot
from app.store.users import standing_users


class Wanted(NamedTuple):
    """One user's lists, with no item in two."""

    user_id: str
    rows: Sequence[Asked]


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
class Made:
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

    @property
    def counts(self) -> bool:
        return self.order.request.record and not self.is_about_unknown_item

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


def recommend_in_bulk(
    service: Service, user_ids: Sequence[str], asked: Asked
) -> list[Recommendation]:
    made = [one for [one] in make(service, [Wanted(user_id, [asked]) for user_id in user_ids])]
    note(service, made, is_export=True)
    return [one.reply() for one in made]


def preview(service: Service, user_id: str, asked: Asked) -> Recommendation:
    """The list that the user would get. Only an operator sees it, so nothing is stored."""
    [[made]] = make(service, [Wanted(user_id, [asked])])
    return made.reply()


def make(service: Service, pages: Sequence[Wanted]) -> list[list[Made]]:
    now = times.now()
    with service.reading() as (snapshot, connection):
        named = [page.user_id for page in pages if page.user_id != NOBODY]
        standing, stored = standing_users(connection, named, snapshot.versions.generation)
        user_ids = [standing.get(page.user_id, page.user_id) for page in pages]
        resolved: dict[str, Requests] = {}  # most pages ask the same

        def order(sent_id: str, user_id: str, asked: Asked) -> _Order:
            if (key := repr(asked)) not in resolved:
                resolved[key] = Requests(service, connection, asked, snapshot.experiment)
            return _order(snapshot, sent_id, user_id, stored.get(user_id), asked, resolved[key])

        orders = [
            [order(page.user_id, user_id, asked) for asked in page.rows]
            for page, user_id in zip(pages, user_ids, strict=True)
        ]
        requests = [[order.request for order in own] for own in orders]
        every_request = [request for own in requests for request in own]
        states = user_states(service, snapshot, connection, user_ids, stored, every_request, now)
        published = _published(service, snapshot, connection, every_request)

    pipeline, made = Pipeline(published, service.defaults, now), []
    lists = pipeline.pages([states[user_id] for user_id in user_ids], requests)
    published_at = snapshot.generation.published_at if snapshot.generation else None
    for user_id, own_orders, own_lists in zip(user_ids, orders, lists, strict=True):
        fitted_at = stored[user_id].fitted_at if states[user_id].fit else published_at
        made.append(
            [
                Made(order, one, snapshot, now, new_list_id(now), fitted_at)
                for order, one in zip(own_orders, own_lists, strict=True)
            ]
        )
    return made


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
        return snapshot.published
    popularity, trending = service.counts(connection, snapshot.recipe.visit_rules)
    return Published(
        snapshot.catalogue,
        models.plus(models.get(Trending) or trending),
        popularity,
        snapshot.fatigue,
    )


def note(service: Service, lists: list[Made], is_export: bool = False) -> None:
    """A new arm is stored before its list is given out, so that nobody goes uncounted."""
    counted = [one for one in lists if one.counts]
    if dealt := [one.order for one in counted if one.order.is_new_arm]:
        arms = {order.user_id: (order.arm, order.experiment) for order in dealt}
        with service.database.write() as connection:
            assign_by_hash(
                connection, arms, min(one.served_at for one in counted), only_stored=is_export
            )
    service.recorder.add([one.record(is_export) for one in counted])
