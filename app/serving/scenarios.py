"""Checks a scenario against the catalogue, and stores it."""

from typing import Any

from app.recommend.mistakes import request_warnings
from app.recommend.parameters import Scenario, check_names
from app.recommend.request import Layer, ListRequest
from app.serving.service import Service
from app.store.attributes import known_attributes
from app.store.scenarios import store_scenarios


def check_scenario(service: Service, parameters: dict[str, Any]) -> tuple[Layer, list[str]]:
    """Gives them as a list takes them, with any warnings."""
    layer = Scenario.model_validate(parameters).layer()
    with service.reading() as (snapshot, connection):
        check_names(layer, known_attributes(connection), True, "body")
    return layer, request_warnings(snapshot.catalogue, ListRequest.of(layer))


def save_scenario(service: Service, name: str, parameters: dict[str, Any]) -> list[str]:
    """Gives any warnings."""
    _, warnings = check_scenario(service, parameters)
    service.database.apply(store_scenarios, [{"name": name, "parameters": parameters}])
    return warnings
