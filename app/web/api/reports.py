"""Routes that say what the service has found."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request

from app.results.lists import list_report
from app.serving.replies import ListReport
from app.serving.reports import Report, Subject, catalogue_report
from app.web.parameters import ListReportParameters, ReportParameters
from app.web.service import service_of

router = APIRouter(tags=["report"])


@router.get("/report/lists", response_model=ListReport)
def report_lists(
    request: Request, query: Annotated[ListReportParameters, Query()]
) -> dict[str, Any]:
    """What the lists earned, by day, scenario and arm."""
    service = service_of(request)
    service.recorder.try_flush()
    return list_report(service.database, query.days, query.scenario)


@router.get("/report/{subject}")
def report(
    request: Request, subject: Subject, query: Annotated[ReportParameters, Query()]
) -> Report:
    """Items or categories, by what brings people back for good against only soon."""
    return catalogue_report(service_of(request), subject, **query.model_dump()).reply
