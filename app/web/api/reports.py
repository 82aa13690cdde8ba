"""Routes that say what the service has found."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request

from app.serving.reports import Comparison, Report, Subject, catalogue_report, comparison
from app.web.parameters import ReportParameters
from app.web.service import no_parameters, service_of

router = APIRouter(tags=["report"])


@router.get("/report/{subject}")
def report(
    request: Request, subject: Subject, query: Annotated[ReportParameters, Query()]
) -> Report:
    """Items or categories, by what brings people back for good against only soon."""
    service = service_of(request)
    return catalogue_report(
        service, subject, query.search, query.order, query.n, query.offset
    ).reply


@router.get("/experiment", dependencies=[Depends(no_parameters)])
def experiment(request: Request) -> Comparison:
    """The arms, compared on everyone who was assigned."""
    return comparison(service_of(request))
