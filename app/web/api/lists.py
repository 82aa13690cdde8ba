"""Routes that answer with a list."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request
from pydantic import TypeAdapter

from app.data.records import Id
from app.serving import lists
from app.serving.replies import ItemList, Page, Ranking, Recommendation
from app.serving.requests import Asked
from app.web.api.bodies import documented, json_bytes, parse
from app.web.metrics import count_list
from app.web.parameters import PageRequest, RankRequest, RecommendParameters, SimilarParameters
from app.web.service import found, no_parameters, service_of

router = APIRouter(tags=["read"])
RANK, PAGE = TypeAdapter(RankRequest), TypeAdapter(PageRequest)
RANK_EXAMPLE = {"user_id": "ada", "items": ["essay-7", "talk-2"]}
PAGE_EXAMPLE = {"user_id": "ada", "rows": [{"n": 5}, {"objective": "trending", "n": 5}]}


@router.get("/recommend/{user_id:path}")
async def recommend(
    request: Request, user_id: Id, query: Annotated[RecommendParameters, Query()]
) -> Recommendation:
    """A user's list. An unknown user gets the population's."""
    service, asked = service_of(request), Asked(query.layer(request.query_params))
    made = service.list_threads.submit(lists.recommend, service, user_id, asked)
    reply = await asyncio.wrap_future(made)
    count_list(reply["source"])
    return reply


@router.post(
    "/pages", dependencies=[Depends(no_parameters)], openapi_extra=documented(PAGE, PAGE_EXAMPLE)
)
async def page(request: Request) -> Page:
    """Several lists for one user, with no item twice. Earlier rows have the first pick."""
    service, body = service_of(request), parse(PAGE, await json_bytes(request))
    rows = [
        Asked({"record": body.record} | row.layer(), ("body", "rows", number))
        for number, row in enumerate(body.rows)
    ]
    replies = await asyncio.wrap_future(
        service.list_threads.submit(lists.page, service, body.user_id, rows)
    )
    for reply in replies:
        if source := reply.get("source"):
            count_list(str(source))
    return {"rows": replies}


@router.post(
    "/rank", dependencies=[Depends(no_parameters)], openapi_extra=documented(RANK, RANK_EXAMPLE)
)
def rank(request: Request, sent: Annotated[bytes, Depends(json_bytes)]) -> Ranking:
    """Order the caller's own candidates."""
    body = parse(RANK, sent)
    parameters = body.layer(body.model_fields_set - {"user_id", "items"}) | {
        "candidates": body.items
    }
    reply = lists.rank(service_of(request), body.user_id, Asked(parameters, ("body",)))
    count_list(reply["source"])
    return reply


@router.get("/similar/{item_id:path}")
def similar(
    request: Request, item_id: Id, query: Annotated[SimilarParameters, Query()]
) -> ItemList:
    """More like this, by who opens it and by its content."""
    parameters = query.layer(request.query_params.keys() - {"user_id"}) | {"similar_to": item_id}
    return found(lists.similar(service_of(request), query.user_id, Asked(parameters)), "item")
