"""The first page: is all well, what to do next, do the lists work, and what brings people back."""

from typing import Any

from fastapi import APIRouter, Request, Response

from app import times
from app.analysis.figures import Figures
from app.results.lists import list_report, totals_of
from app.serving import experiments
from app.serving.audience import user_list
from app.serving.reports import catalogue_report
from app.serving.status import figures_of, status_reply
from app.store.search import find_users
from app.web.dashboard import plots
from app.web.dashboard.render import page
from app.web.dashboard.signin import is_https
from app.web.service import keys_of, service_of

REPORT_DAYS, MOST_CATEGORIES, NAMED_CATEGORIES = 30, 1_000, 3

router = APIRouter()


@router.get("/")
@router.get("/dashboard")
def overview(request: Request) -> Response:
    service = service_of(request)
    with service.reading() as (snapshot, connection):
        figures, (latest, _) = (
            figures_of(snapshot, connection),
            find_users(connection, "", False, 1, 0),
        )
    report = list_report(service.database, REPORT_DAYS, for_page=True)
    categories = catalogue_report(service, "categories", n=MOST_CATEGORIES).reply
    lasting, fleeting = (
        [row["category"] for row in categories["rows"] if row["verdict"] == verdict]
        for verdict in ("lasting", "fleeting")
    )
    running = snapshot.experiment
    return page(
        request,
        "overview",
        status=status_reply(service),
        some_user=latest[0].user_id if latest else None,
        drifting=user_list(service, "drifting", "", 1, 0)["total"],
        report=report,
        report_days=REPORT_DAYS,
        by_scenario=_by_scenario(report["rows"]),
        experiment=experiments.one_experiment(service, running.name, for_page=True)
        if running
        else experiments.callers_arms(service),
        can_tell=categories["can_tell"],
        lasting=lasting[:NAMED_CATEGORIES],
        fleeting=fleeting[::-1][:NAMED_CATEGORIES],
        traffic=_traffic(figures) if figures else None,
        url=_own_url(request),
        has_key=bool(keys_of(request).api),
    )


def _by_scenario(rows: list[dict[str, Any]]) -> list[tuple[str | None, dict[str, Any]]]:
    own: dict[str | None, list[dict[str, Any]]] = {}
    for row in rows:
        own.setdefault(row["scenario"], []).append(row)
    totals = [(scenario, totals_of(its)) for scenario, its in own.items()]
    return sorted((pair for pair in totals if pair[1]["lists"]), key=lambda pair: -pair[1]["lists"])


def _traffic(figures: Figures) -> dict[str, Any] | None:
    if not (days := figures.days_to_show()):
        return None
    days_ago = len(figures.traffic) - days.stop
    is_live = days_ago == 0 and times.now() - figures.until < 2 * times.DAY
    return {
        "chart": plots.traffic(figures, days, with_forecast=is_live),
        "until": figures.until - days_ago * times.DAY,
        "visits_since": figures.traffic[days.stop :, 0].sum(),
        "expected_users": figures.forecast[0, 1] if is_live and len(figures.forecast) else None,
    }


def _own_url(request: Request) -> str:
    host = request.headers.get("x-forwarded-host", request.url.netloc).partition(",")[0]
    return f"{'https' if is_https(request) else 'http'}://{host}"
