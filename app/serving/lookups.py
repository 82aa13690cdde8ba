"""One user, one item, one user's sessions, or the whole service, as they stand."""

from itertools import pairwise

import numpy as np

from app import times
from app.data.openings import Openings
from app.data.records import VECTOR_TYPE
from app.data.sessions import labels_of, session_starts
from app.data.visits import Visits
from app.generation import Generation
from app.serving.memory import Memory
from app.serving.profile import read_profile
from app.serving.replies import (
    DayForecast,
    EvidenceReply,
    ItemReply,
    ModelReply,
    Session,
    Status,
    TransformerReply,
    UserReply,
    moment,
)
from app.serving.scores import basis_of
from app.serving.snapshot import Snapshot
from app.store.items import read_item
from app.store.jobs import job_state
from app.store.status import totals
from app.store.users import read_user


def user_reply(memory: Memory, user_id: str) -> UserReply | None:
    with memory.reading() as (snapshot, connection):
        user = read_user(connection, user_id)
        if user is None:
            return None
        profile = read_profile(
            connection, snapshot.generation_id, snapshot.generation, user, memory.rules
        )
    return {
        "user_id": user_id,
        "group_id": user.group_id,
        "arm": user.arm,
        "visits": len(profile.visits.starts) if profile.visits else 0,
        "events": user.events,
        "model": None
        if profile.model is None
        else model_reply(profile.model, profile.fitted_at or 0),
    }


def model_reply(model: np.void, fitted_at: int) -> ModelReply:
    return {
        "impulse": model["vectors"][0].tolist(),
        "utility": model["vectors"][1].tolist(),
        "base_rate": float(model["base_rate"]),
        "impulse_decay": float(model["decays"][0]),
        "utility_decay": float(model["decays"][1]),
        "utility_error": float(model["utility_error"]),
        "expected_visits_next_7_days": float(model["expected_visits"]),
        "visits": int(model["visits"]),
        "fitted_at": times.to_text(fitted_at),
    }


def item_reply(memory: Memory, item_id: str) -> ItemReply | None:
    with memory.reading() as (snapshot, connection):
        item = read_item(connection, item_id)
    if item is None:
        return None
    learned = snapshot.catalogue.vectors[item.key : item.key + 1].ravel()
    vector = np.frombuffer(item.vector, VECTOR_TYPE) if item.vector else learned
    return {
        "item_id": item_id,
        "title": item.title,
        "categories": item.categories or [],
        "available": item.available,
        "published_at": moment(item.published_at),
        "expires_at": moment(item.expires_at),
        "vector": vector.tolist() if vector.any() else None,
        "vector_source": "supplied" if item.vector else "learned" if vector.any() else None,
    }


def sessions(memory: Memory, user_id: str, by_content: bool) -> list[Session] | None:
    snapshot, profile = memory.profile(user_id, with_visits=True)
    visits = profile.visits
    if profile.stamp is None or visits is None:
        return None
    if visits.items.max(initial=-1) >= len(snapshot.catalogue):  # named through another process
        memory.catalogue_changed()
        snapshot = memory.snapshot()
    if by_content:
        return _content_sessions(snapshot, visits)
    item_ids = [snapshot.catalogue.ids[key] for key in visits.items.tolist()]
    spans = zip(visits.starts.tolist(), visits.ends.tolist(), strict=True)
    return [
        {"started_at": times.to_text(start), "ended_at": times.to_text(end), "items": item_ids[a:b]}
        for (start, end), (a, b) in zip(spans, pairwise(visits.item_offsets), strict=True)
    ]


def _content_sessions(snapshot: Snapshot, visits: Visits) -> list[Session]:
    catalogue, generation, openings = snapshot.catalogue, snapshot.generation, Openings.of(visits)
    centres = generation.topic_centres if generation else np.zeros((0, 0))
    items, places = np.unique(openings.items, return_inverse=True)
    labels = labels_of(catalogue.first_categories[items], catalogue.vectors[items], centres)
    cuts = [*np.unique(session_starts(labels[places].tolist())).tolist(), len(openings)]
    return [
        {
            "started_at": times.to_text(int(openings.times[first])),
            "ended_at": times.to_text(int(openings.times[last - 1])),
            "items": [catalogue.ids[key] for key in openings.items[first:last].tolist()],
        }
        for first, last in pairwise(cuts)
    ]


def status_reply(memory: Memory) -> Status:
    with memory.reading() as (snapshot, connection):
        counted, job = totals(connection), job_state(connection, "returns")
        training = job_state(connection, "next")
    return {
        "users": counted.users,
        "items": counted.items,
        "unlisted_items": counted.unlisted_items,
        "events": counted.events,
        "pending_users": counted.pending_users,
        "last_event_at": moment(counted.last_event_at),
        "last_refit_at": moment(job.last_refit_at),
        "last_error": job.last_error or training.last_error,
        "evidence": _evidence(snapshot.generation),
        "forecast": _forecast(snapshot.generation),
        "transformer": _transformer(snapshot, training.last_refit_at),
    }


def _transformer(snapshot: Snapshot, trained_at: int | None) -> TransformerReply | None:
    if snapshot.group_model is None or trained_at is None:
        return None
    verdict = snapshot.group_model.trained.verdict
    return {
        "trained_at": times.to_text(trained_at),
        "published": verdict.beats_quick,
        "hits_at_10": verdict.hits,
        "quick_hits_at_10": verdict.quick_hits,
    }


def _evidence(generation: Generation | None) -> EvidenceReply | None:
    if generation is None:
        return None
    estimator = generation.estimator
    chance = estimator.population.chance if estimator.pooled else None
    return {"basis": basis_of(generation), "p_value": chance}


def _forecast(generation: Generation | None) -> list[DayForecast]:
    if generation is None or not generation.has_users:
        return []
    return [
        {
            "starts_at": times.to_text(generation.forecast_from + day * times.DAY),
            "expected_visits": visits,
            "expected_active_users": users,
        }
        for day, (visits, users) in enumerate(generation.forecast.round(2).tolist())
    ]
