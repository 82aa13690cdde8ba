"""GET /recommend, the one route whose speed decides how many machines a site needs."""

import asyncio
from collections.abc import Callable, Coroutine
from functools import lru_cache
from typing import Annotated, Any
from urllib.parse import parse_qs

from fastapi import APIRouter, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from app import times
from app.data.records import Id
from app.serving import lists
from app.serving.arms import arm_of, settled_arm
from app.serving.replies import Recommendation
from app.serving.scores import Ask, Known, known_now, look_up
from app.web.metrics import count_list
from app.web.parameters import OrderParameters, RecommendParameters
from app.web.service import Service, service_of

# Up to here a list takes less time than handing it to a thread would add.
MOST_CELLS_INLINE = 1_000_000
REPLIES_KEPT_A_USER, LARGEST_REPLY_KEPT = 3, 4_000
_USER_ID = TypeAdapter(Id)
_REPEATABLE = ("exclude", "category", "exclude_category", "recent")


def ask_for(service: Service, user_id: str, order: OrderParameters, arm: str | None) -> Ask:
    settings = service.settings
    by_arm = settings.experiment.arms.get(arm) if settings.experiment and arm else None
    objective = order.objective or by_arm or settings.objective
    return Ask(user_id, objective, settings.utility_weight, order.recent, arm, order.explain)


def assigned_ask(service: Service, user_id: str, order: OrderParameters) -> Ask:
    """A request that names an objective stands outside any experiment."""
    arm = None if order.objective else arm_of(service.memory, user_id, service.settings.experiment)
    return ask_for(service, user_id, order, arm)


def _invalid(error: ValidationError, *place: str) -> RequestValidationError:
    return RequestValidationError([{**own, "loc": (*place, *own["loc"])} for own in error.errors()])


@lru_cache(maxsize=256)
def _parameters(query: bytes) -> RecommendParameters:
    sent = parse_qs(query.decode(errors="replace"), keep_blank_values=True)
    try:
        return RecommendParameters.model_validate(
            {k: v if k in _REPEATABLE else v[-1] for k, v in sent.items()}
        )
    except ValidationError as error:
        raise _invalid(error, "query") from None


def _answer(
    service: Service, ask: Ask, known: Known, query: RecommendParameters, key: bytes
) -> bytes:
    page, now = lists.Page(query.n, query.offset, query.temperature, query.seed), times.now()
    reply = lists.recommend(
        service.memory, ask, page, query.filters, _excludes_seen(service, query), known
    )
    count_list(reply["source"])
    body, kept = to_json(reply), known.profile.replies
    # What depends on chance, the time of day or other users is never kept.
    repeats = not query.temperature and query.max_age_days is None and reply["source"] != "popular"
    if repeats and reply["model"] != "transformer" and len(body) + len(key) < LARGEST_REPLY_KEPT:
        if len(kept) >= REPLIES_KEPT_A_USER:
            kept.clear()
        until = known.snapshot.catalogue.availability(now).until
        kept[key] = known.snapshot.stamp, until, reply["source"], body
    return body


def _excludes_seen(service: Service, query: RecommendParameters) -> bool:
    return service.settings.exclude_seen if query.exclude_seen is None else query.exclude_seen


def _answer_from_memory(
    service: Service, user_id: str, query: RecommendParameters, key: bytes
) -> bytes | None:
    """None if that would take the database or much time."""
    held = service.memory.held(user_id)
    if held is None:
        return None
    snapshot, profile = held
    stamp, until, source, body = profile.replies.get(key, (None, 0, "", b""))
    if stamp == snapshot.stamp and times.now() < until:
        count_list(source)
        return body
    settled, arm = (
        (True, None) if query.objective else settled_arm(profile, service.settings.experiment)
    )
    ask = ask_for(service, user_id, query, arm)
    known = known_now(snapshot, profile, ask, _excludes_seen(service, query))
    if settled and known and snapshot.catalogue.vectors.size <= MOST_CELLS_INLINE:
        return _answer(service, ask, known, query, key)
    return None


def _answer_in_full(
    service: Service, user_id: str, query: RecommendParameters, key: bytes
) -> bytes:
    try:
        ask = assigned_ask(service, _USER_ID.validate_python(user_id), query)
    except ValidationError as error:
        raise _invalid(error, "path", "user_id") from None
    return _answer(
        service, ask, look_up(service.memory, ask, _excludes_seen(service, query)), query, key
    )


class _LeanRoute(APIRoute):
    """Uses the endpoint's signature for the docs only: resolving it costs more than a list does."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        async def handle(request: Request) -> Response:
            query = _parameters(request.scope["query_string"])
            return await recommend(request, request.path_params["user_id"], query)

        return handle


router = APIRouter(tags=["read"], route_class=_LeanRoute)


@router.get("/recommend/{user_id:path}", response_model=Recommendation)
async def recommend(
    request: Request, user_id: Id, query: Annotated[RecommendParameters, Query()]
) -> Response:
    """A user's list. An unknown user gets the population's."""
    asked = service_of(request), user_id, query, request.scope["query_string"]
    body = _answer_from_memory(*asked) or await asyncio.to_thread(_answer_in_full, *asked)
    return Response(body, media_type="application/json")
