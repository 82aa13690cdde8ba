"""Routes that start, read and end experiments."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request
from pydantic import TypeAdapter

from app.data.records import Id
from app.recommend.arms import Experiment
from app.serving import experiments
from app.serving.replies import Comparison
from app.web.api.bodies import documented, json_bytes, parse
from app.web.service import found, no_parameters, service_of

router = APIRouter(tags=["experiments"], dependencies=[Depends(no_parameters)])
EXPERIMENT = TypeAdapter(Experiment)
# Its arms are alike, so that trying it out changes nobody's list.
EXAMPLE = {
    "name": "rehearsal",
    "arms": {"a": {}, "b": {}},
    "shares": {"a": 0.9, "b": 0.1},
}


@router.post("/experiments", openapi_extra=documented(EXPERIMENT, EXAMPLE))
def start_experiment(request: Request, sent: Annotated[bytes, Depends(json_bytes)]) -> Comparison:
    """Start one. Users are dealt into its arms from the next request."""
    return found(
        experiments.start_experiment(service_of(request), parse(EXPERIMENT, sent)), "experiment"
    )


@router.post("/experiments/{name:path}/end")
def end_experiment(request: Request, name: Id) -> Comparison:
    """End it, and keep its result as it stands. Safe to repeat."""
    return found(experiments.end_experiment(service_of(request), name), "experiment")


@router.get("/experiments")
def get_experiments(request: Request) -> dict[str, list[Comparison]]:
    """Newest first."""
    return {"experiments": experiments.all_experiments(service_of(request))}


@router.get("/experiments/{name:path}")
def get_experiment(request: Request, name: Id) -> Comparison:
    return found(experiments.one_experiment(service_of(request), name), "experiment")


@router.get("/experiment")
def experiment(request: Request) -> Comparison:
    """The one that is running, and any arms that callers have chosen."""
    return experiments.comparison(service_of(request))
