"""Routes that answer with a list."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request
from pydantic import TypeAdapter

from app.data.records import Id
from app.data.served import NOBODY
from app.serving.lists import Made, Wanted
from app.serving.replies import ItemList, Page, Ranking, Recommendation
from app.serving.requests import Asked
from app.web.api.bodies import documented, json_bytes, parse
from app.web.metrics import count_list
from app.web.parameters import PageRequest, RankRequest, RecommendParameters, SimilarParameters
from app.web.service import found, no_parameters, queues_of

router = APIRouter(tags=["read"])
RANK, PAGE = TypeAdapter(RankRequest), TypeAdapter(PageRequest)
RANK_EXAMPLE = {"user_id": "ada", "items": ["essay-7", "talk-2"]}
PAGE_EXAMPLE = {"user_id": "ada", "rows": [{"n": 5}, {"objective": "trending", "n": 5}]}


async def _lists(request: Request, user_id: str, *rows: Asked) -> list[Made]:
    lists = await queues_of(request).lists(Wanted(user_id, rows))
    for made in lists:
        if made.order.request.similar_to is None:
            count_list(made.made.source)
    return lists


@router.get("/recommend/{user_id:path}")
async def recommend(
    request: Request, user_id: Id, query: Annotated[RecommendParameters, Query()]
) -> Recommendation:
    """A user's list. An unknown user gets the population's."""
    [made] = await _lists(request, user_id, Asked(query.layer(request.query_params)))
    return made.reply()


@router.post(
    "/pages", dependencies=[Depends(no_parameters)], openapi_extra=documented(PAGE, PAGE_EXAMPLE)
)
async def page(request: Request) -> Page:
    """Several lists for one user, with no item twice. Earlier rows have the first pick."""
    body = parse(PAGE, await json_bytes(request))
    rows = [
        Asked({"record": body.record} | row.layer(), ("body", "rows", number))
        for number, row in enumerate(body.rows)
    ]
    lists = await _lists(request, body.user_id, *rows)
    return {
        "rows": [made.items() if made.order.request.similar_to else made.reply() for made in lists]
    }


@router.post(
    "/rank", dependencies=[Depends(no_parameters)], openapi_extra=documented(RANK, RANK_EXAMPLE)
)
async def rank(request: Request, sent: Annotated[bytes, Depends(json_bytes)]) -> Ranking:
    """Order the caller's own candidates."""
    body = parse(RANK, sent)
    parameters = body.layer(body.model_fields_set - {"user_id", "items"}) | {
        "candidates": body.items
    }
    [made] = await _lists(request, body.user_id, Asked(parameters, ("body",)))
    return {**made.reply(), "unavailable": made.made.unavailable}


@router.get("/similar/{item_id:path}")
async def similar(
    request: Request, item_id: Id, query: Annotated[SimilarParameters, Query()]
) -> ItemList:
    """More like this, by who opens it and by its content."""
    parameters = query.layer(request.query_params.keys() - {"user_id"}) | {"similar_to": item_id}
    [made] = await _lists(request, query.user_id or NOBODY, Asked(parameters))
    return found(None if made.is_about_unknown_item else made.items(), "item")
