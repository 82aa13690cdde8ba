"""Turns what a caller has asked, their scenario and the user's arm into one request."""

from dataclasses import dataclass, replace

from sqlalchemy import Connection

from app.errors import InvalidParameter
from app.recommend.arms import Experiment, takes_part
from app.recommend.parameters import check_names
from app.recommend.request import Layer, ListRequest
from app.serving.service import Service
from app.store.attributes import known_attributes
from app.store.scenarios import scenario_layer


@dataclass(frozen=True)
class Asked:
    parameters: Layer
    place: tuple[str | int, ...] = ("query",)  # where they stand, for an error to name
    arm: str | None = None  # to preview this one, whatever the user's
    base: Layer | None = None  # parameters that everything else wins over
    draft: Layer | None = None  # to preview in place of the scenario that they name


class Requests:
    """What one asking comes to in each arm."""

    def __init__(
        self, service: Service, connection: Connection, asked: Asked, experiment: Experiment | None
    ) -> None:
        self._connection, self._asked, self._experiment = connection, asked, experiment
        own = asked.parameters
        if own.get("filter") or own.get("max_per") or own.get("boosts"):
            _check_names(service, connection, asked)
        self._under = [asked.base or {}, *self._scenario_of(own)]
        self._by_arm: dict[str, ListRequest] = {}
        self.plain = self._request()
        self.takes_part = takes_part(experiment, self.plain, "objective" in own)

    def in_arm(self, arm: str | None) -> ListRequest:
        if self._experiment is None or arm is None or arm not in self._experiment.arms:
            return self.plain
        if arm not in self._by_arm:
            layer = self._experiment.arms[arm].layer()
            self._by_arm[arm] = self._request(*self._scenario_of(layer), layer)
        return self._by_arm[arm]

    def _scenario_of(self, layer: Layer) -> list[Layer]:
        if "scenario" not in layer:
            return []
        place, has_source = self._asked.place, "similar_to" in self._asked.parameters
        stored = self._asked.draft
        if stored is None or layer["scenario"] != self._asked.parameters["scenario"]:
            stored = scenario_layer(self._connection, layer["scenario"], *place)
        check_names(stored, None, has_source, *place, "scenario")
        return [stored]

    def _request(self, *of_arm: Layer) -> ListRequest:
        request = ListRequest.of(*self._under, *of_arm, self._asked.parameters)
        if request.candidates is not None:
            return replace(request, n=len(request.candidates), offset=0)
        if request.offset and request.temperature and request.seed is None:
            raise InvalidParameter(
                "offset with a temperature needs a seed, the same on every page; without one each "
                "page is a new draw and pages overlap",
                *self._asked.place,
            )
        return request


def _check_names(service: Service, connection: Connection, asked: Asked) -> None:
    own, has_source = asked.parameters, "similar_to" in asked.parameters
    try:
        check_names(own, service.known_attributes, has_source, *asked.place)
    except InvalidParameter:  # names are only ever added, so only a failure needs a new look
        service.known_attributes = known_attributes(connection)
        check_names(own, service.known_attributes, has_source, *asked.place)
