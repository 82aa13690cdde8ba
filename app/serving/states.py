"""Reads what the pipeline needs to know of users."""

from collections.abc import Sequence

from sqlalchemy import Connection

from app.data.users import UserState
from app.models.transformer.model import Transformer
from app.recommend.request import NEXT_ITEM_OBJECTIVES, ListRequest
from app.serving.service import Service
from app.store.database import AnyRow
from app.store.log import items_by_type
from app.store.served import lists_of_earlier_days
from app.store.snapshot import Snapshot
from app.store.users import circle_of


def user_states(
    service: Service,
    snapshot: Snapshot,
    connection: Connection,
    user_ids: Sequence[str],
    stored: dict[str, AnyRow],  # as users_with_fits() gives them
    requests: Sequence[ListRequest],
    now: int,
) -> dict[str, UserState]:
    objectives = {
        r.objective or service.defaults.objective for r in requests if r.similar_to is None
    }
    transformer, rules = snapshot.models.get(Transformer), snapshot.recipe.visit_rules
    circles: dict[int, Sequence[AnyRow]] = {}
    if (
        objectives & {*NEXT_ITEM_OBJECTIVES}
        and transformer
        and transformer.is_published
        and transformer.uses_groups
    ):
        # Members are read afresh each time, so one who was erased or has left is gone at once.
        grouped = (user for user in stored.values() if user.group_id is not None)
        circles = {user.key: circle_of(connection, user.group_id, user.key) for user in grouped}
    everyone = {row.key: row for members in [stored.values(), *circles.values()] for row in members}
    histories = service.histories.read(connection, list(everyone.values()), rules)
    types = {name for request in requests for name in request.excluded_types}
    typed = items_by_type(connection, [user.key for user in stored.values()], types)

    served = {}
    if "balanced" in objectives:
        served = lists_of_earlier_days(connection, set(user_ids), now, rules.gap)

    def state_of(user_id: str) -> UserState:
        earlier = served.get(user_id, [])
        if (user := stored.get(user_id)) is None:
            return UserState(user_id, earlier_lists=earlier)
        return UserState(
            user_id=user_id,
            key=user.key,
            history=histories[user.key],
            peers={p.key: histories[p.key] for p in circles.get(user.key, ()) if p.key != user.key},
            fit=user.model,
            attributes=user.attributes or {},
            filter=user.item_filter,
            items_by_type=typed.get(user.key, {}),
            earlier_lists=earlier,
        )

    return {user_id: state_of(user_id) for user_id in user_ids}
