"""The whole service, as it stands."""

from sqlalchemy import Connection

from app import times
from app.analysis.figures import Figures
from app.models.ranker.model import Ranker
from app.models.returns.model import ReturnsModel
from app.serving.problems import find_problems
from app.serving.replies import (
    DayForecast,
    EvidenceReply,
    RankerReply,
    RatingScaleReply,
    Status,
    TransformerReply,
    moment,
)
from app.serving.service import Service
from app.store.generations import load_artefact
from app.store.jobs import job_state
from app.store.snapshot import Snapshot
from app.store.status import totals


def figures_of(snapshot: Snapshot, connection: Connection) -> Figures | None:
    return load_artefact(connection, snapshot.versions.generation, Figures)


def status_reply(service: Service) -> Status:
    with service.reading() as (snapshot, connection):
        counted, figures = totals(connection), figures_of(snapshot, connection)
        job, training = job_state(connection, "returns"), job_state(connection, "next")
    returns = snapshot.models.get(ReturnsModel)
    return {
        "problems": find_problems(service.database, counted),
        "users": counted.users,
        "items": counted.items,
        "unlisted_items": counted.unlisted_items,
        "events": counted.events,
        "pending_users": counted.pending_users,
        "last_event_at": moment(counted.last_event_at),
        "last_refit_at": moment(job.last_refit_at),
        "last_error": job.last_error or training.last_error,
        "evidence": _evidence(returns) if returns else None,
        "forecast": _forecast(figures) if figures else [],
        "rating_scale": _rating_scale(snapshot.models.get(Ranker)),
        "ranker": _ranker(snapshot.models.get(Ranker)),
        "transformer": _transformer(snapshot, training.last_refit_at),
        "settings": snapshot.recipe,
    }


def _evidence(returns: ReturnsModel) -> EvidenceReply:
    message = returns.estimator.basis_message
    return {"basis": returns.basis, "p_value": returns.p_value, "message": message}


def _rating_scale(ranker: Ranker | None) -> RatingScaleReply | None:
    if ranker is None or (scale := ranker.scale).lowest == scale.highest:
        return None
    low_below = round(scale.clearly_low_below, 6)
    return {"lowest": scale.lowest, "highest": scale.highest, "low_below": low_below}


def _ranker(ranker: Ranker | None) -> RankerReply | None:
    if ranker is None or ranker.check.cases == 0:
        return None
    return {
        "cases": ranker.check.cases,
        "hits_at_10": ranker.check.hits,
        "best_rival": ranker.check.best_rival,
        "rival_hits_at_10": ranker.check.rival_hits,
        "trending_hits_at_10": trending if (trending := ranker.check.trending_hits) >= 0 else None,
        "serves_rival": ranker.check.has_lost,
    }


def _transformer(snapshot: Snapshot, trained_at: int | None) -> TransformerReply | None:
    if snapshot.transformer is None or trained_at is None:
        return None
    verdict = snapshot.transformer.verdict
    return {
        "trained_at": times.to_text(trained_at),
        "published": verdict.beats_quick,
        "hits_at_10": verdict.hits,
        "quick_hits_at_10": verdict.quick_hits,
    }


def _forecast(figures: Figures) -> list[DayForecast]:
    return [
        {
            "starts_at": times.to_text(figures.until + day * times.DAY),
            "expected_visits": visits,
            "expected_active_users": users,
        }
        for day, (visits, users) in enumerate(figures.forecast.round(2).tolist())
    ]
