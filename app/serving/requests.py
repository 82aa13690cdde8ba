"""Turns what a caller has asked, and the scenario that they name, into one request."""

from dataclasses import dataclass, replace

from sqlalchemy import Connection

from app.errors import InvalidParameter
from app.recommend.parameters import check_names
from app.recommend.request import Layer, ListRequest
from app.serving.service import Service
from app.store.attributes import known_attributes
from app.store.scenarios import scenario_layer


@dataclass(frozen=True)
class Asked:
    parameters: Layer
    place: tuple[str | int, ...] = ("query",)  # where they stand, for an error to name


def resolved(service: Service, connection: Connection, asked: Asked) -> ListRequest:
    own, place = asked.parameters, asked.place
    has_source, layers = "similar_to" in own, [own]
    if own.get("filter") or own.get("max_per"):
        try:
            check_names(own, service.known_attributes, has_source, *place)
        except InvalidParameter:  # names are only ever added, so only a failure needs a new look
            service.known_attributes = known_attributes(connection)
            check_names(own, service.known_attributes, has_source, *place)
    if "scenario" in own:
        layers.insert(0, scenario_layer(connection, own["scenario"], *place))
        check_names(layers[0], None, has_source, *place, "scenario")
    request = ListRequest.of(*layers)
    if request.candidates is not None:
        return replace(request, n=len(request.candidates), offset=0)
    if request.offset and request.temperature and request.seed is None:
        raise InvalidParameter(
            "offset with a temperature needs a seed, the same on every page; without one each "
            "page is a new draw and pages overlap",
            *place,
        )
    return request
