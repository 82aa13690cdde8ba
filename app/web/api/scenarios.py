"""Routes for stored list parameters."""

import json
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request
from pydantic import TypeAdapter

from app.data.records import Id
from app.recommend.parameters import Scenario
from app.serving.replies import Deleted, Written, warned
from app.serving.scenarios import save_scenario
from app.store import scenarios
from app.web.api.bodies import documented, json_bytes, parse
from app.web.service import found, no_parameters, service_of

router = APIRouter(tags=["scenarios"], dependencies=[Depends(no_parameters)])
SCENARIO = TypeAdapter(Scenario)
EXAMPLE = {"n": 12, "exclude_seen": True, "max_per": ["categories:3"]}


@router.put("/scenarios/{name:path}", openapi_extra=documented(SCENARIO, EXAMPLE))
def put_scenario(
    request: Request, name: Id, sent: Annotated[bytes, Depends(json_bytes)]
) -> Written:
    """Store list parameters under a name, in place of any that had it. Lists follow at once."""
    parse(SCENARIO, sent)
    warnings = save_scenario(service_of(request), name, json.loads(sent))
    return warned(Written(stored=1, duplicates=0), warnings)


@router.get("/scenarios")
def get_scenarios(request: Request) -> dict[str, dict[str, dict[str, Any]]]:
    with service_of(request).database.read() as connection:
        return {"scenarios": scenarios.read_scenarios(connection)}


@router.get("/scenarios/{name:path}")
def get_scenario(request: Request, name: Id) -> dict[str, Any]:
    with service_of(request).database.read() as connection:
        return found(scenarios.read_scenario(connection, name), "scenario")


@router.delete("/scenarios/{name:path}")
def remove_scenario(request: Request, name: Id) -> Deleted:
    """Requests that name it are refused from then on. Safe to repeat."""
    return {"deleted": service_of(request).database.apply(scenarios.delete_scenario, name)}
