"""Routes that answer with a list."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request
from pydantic import TypeAdapter

from app.data.records import Id
from app.serving import lists
from app.serving.replies import ItemList, Ranking, Recommendation
from app.web.api.bodies import documented, json_bytes, parse
from app.web.metrics import count_list
from app.web.parameters import RankRequest, RecommendParameters, SimilarParameters
from app.web.service import found, no_parameters, service_of

router = APIRouter(tags=["read"])
RANK = TypeAdapter(RankRequest)
RANK_EXAMPLE = {"user_id": "ada", "items": ["essay-7", "talk-2"]}


@router.get("/recommend/{user_id:path}")
async def recommend(
    request: Request, user_id: Id, query: Annotated[RecommendParameters, Query()]
) -> Recommendation:
    """A user's list. An unknown user gets the population's."""
    service = service_of(request)
    made = service.list_threads.submit(lists.recommend, service, user_id, query.list_request())
    reply = await asyncio.wrap_future(made)
    count_list(reply["source"])
    return reply


@router.post(
    "/rank",
    dependencies=[Depends(no_parameters)],
    openapi_extra=documented(RANK.json_schema(), RANK_EXAMPLE),
)
def rank(request: Request, sent: Annotated[bytes, Depends(json_bytes)]) -> Ranking:
    """Order the caller's own candidates."""
    body = parse(RANK, sent)
    reply = lists.rank(service_of(request), body.user_id, body.list_request())
    count_list(reply["source"])
    return reply


@router.get("/similar/{item_id:path}")
def similar(
    request: Request, item_id: Id, query: Annotated[SimilarParameters, Query()]
) -> ItemList:
    """More like this, by who opens it and by its content."""
    reply = lists.similar(service_of(request), item_id, query.user_id, query.list_request())
    return found(reply, "item")
