"""Pages that edit scenarios, with a preview before saving."""

from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, ValidationError

from app.data.records import Id
from app.errors import OperatorError
from app.recommend.request import Layer
from app.serving.requests import Asked
from app.serving.scenarios import check_scenario, save_scenario
from app.serving.service import Service
from app.store.attributes import known_attributes
from app.store.scenarios import delete_scenario, read_scenario, read_scenarios
from app.store.users import latest_users, standing_users
from app.web.dashboard.forms import (
    SCENARIO_FIELDS,
    complaints,
    scenario_from,
    scenario_texts,
    warning_in_words,
)
from app.web.dashboard.previews import preview
from app.web.dashboard.queries import Pasted
from app.web.dashboard.render import address, page
from app.web.dashboard.signin import Form
from app.web.service import service_of

router = APIRouter()


class ScenarioQuery(BaseModel):
    name: Id
    user: Pasted = ""
    item: Pasted = ""  # for a row beside an item
    is_draft: bool = False
    saved: bool = False


def _stored(service: Service, name: str) -> dict[str, Any] | None:
    with service.database.read() as connection:
        return read_scenario(connection, name)


@router.get("/dashboard/scenarios")
def scenarios_page(request: Request) -> Response:
    with service_of(request).database.read() as connection:
        return page(request, "scenarios", scenarios=read_scenarios(connection))


@router.get("/dashboard/scenario")
def scenario_page(request: Request, query: Annotated[ScenarioQuery, Query()]) -> Response:
    stored = _stored(service_of(request), query.name) or {}
    draft = scenario_from(request.query_params, stored) if query.is_draft else stored
    return _editor(request, query, draft)


@router.post("/dashboard/scenario")
def save(request: Request, name: Id, form: Form) -> Response:
    service, user, item = (
        service_of(request),
        form.get("user", "")[:2_000],
        form.get("item", "")[:2_000],
    )
    draft = scenario_from(form, _stored(service, name) or {})
    query = ScenarioQuery(name=name, user=user, item=item, is_draft=True)
    try:
        doubts = [] if form.get("anyway") else _doubts(service, draft)
        if doubts:
            return _editor(request, query, draft, doubts)
        save_scenario(service, name, draft)
    except (ValidationError, OperatorError):
        return _editor(request, query, draft)
    return RedirectResponse(address("scenario", name=name, user=user, item=item, saved=1), 303)


@router.post("/dashboard/scenario/delete")
def delete(request: Request, name: Id, _: Form) -> Response:
    service_of(request).database.apply(delete_scenario, name)
    return RedirectResponse(address("scenarios"), 303)


def _doubts(service: Service, draft: dict[str, Any]) -> list[str]:
    """A slip here would empty a live row, or let through what it was meant to keep out."""
    layer, warnings = check_scenario(service, draft)
    with service.reading() as (snapshot, _):
        unknown = [i for i in layer.get("exclude", ()) if snapshot.catalogue.key_of(i) is None]
    return [*map(warning_in_words, warnings), *(f"No item has the id {i!r}." for i in unknown[:5])]


def _editor(
    request: Request, query: ScenarioQuery, draft: dict[str, Any], doubts: Sequence[str] = ()
) -> Response:
    service, stored = service_of(request), _stored(service_of(request), query.name)
    with service.reading() as (snapshot, connection):
        user_id = query.user.strip() or next(iter(latest_users(connection, 1)), "a-new-visitor")
        _, known_users = standing_users(connection, [user_id], snapshot.versions.generation)
        attributes = known_attributes(connection)
    parameters = {"scenario": query.name} | ({"similar_to": query.item} if query.item else {})
    layer: Layer | None = None
    try:
        (layer, _), mistakes = check_scenario(service, draft), []
    except (ValidationError, OperatorError) as error:
        mistakes = complaints(error)
    is_changed = draft != stored
    return page(
        request,
        "scenario",
        422 if mistakes or doubts else 200,
        query=query,
        user_id=user_id,
        is_known_user=bool(known_users),
        is_new=stored is None,
        is_changed=is_changed,
        fields=SCENARIO_FIELDS,
        texts=scenario_texts(draft),
        boosts=draft.get("boosts") or [],
        attributes=attributes,
        mistakes=mistakes,
        doubts=doubts,
        draft_list=None if mistakes else preview(service, user_id, Asked(parameters, draft=layer)),
        saved_list=preview(service, user_id, Asked(parameters), explain=False)
        if stored is not None and is_changed
        else None,
    )
