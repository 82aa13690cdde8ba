"""Puts the routes together."""

from importlib.metadata import version

from fastapi import FastAPI

from app.serving.appender import Appender
from app.serving.memory import Memory
from app.settings import Settings
from app.store.database import Database
from app.store.ingest import record_arrivals, record_events
from app.web.access import Guard
from app.web.api import operations, reads, recommending, reports, writes
from app.web.dashboard import pages
from app.web.errors import MAX_BODY_BYTES, add_error_handlers
from app.web.metrics import TimeRequests
from app.web.service import Service


def create_app(settings: Settings, database: Database) -> FastAPI:
    app = FastAPI(
        title="System2",
        summary="Recommendations learned from when people come back.",
        version=version("system2"),
        redoc_url=None,
    )
    memory = Memory(database, settings.visit_rules)
    appenders = Appender(memory, record_events), Appender(memory, record_arrivals)
    app.state.service = Service(settings, database, memory, *appenders)
    busiest = recommending.router, writes.appending  # routes are tried in order
    for router in (*busiest, *(own.router for own in (writes, reads, reports, operations, pages))):
        app.include_router(router, max_body_size=MAX_BODY_BYTES)
    add_error_handlers(app)
    app.add_middleware(Guard, keys=settings.api_keys)
    app.add_middleware(TimeRequests)
    if settings.api_keys:  # so that /docs offers to send the key
        schema = app.openapi()
        schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"key": []}]
    return app
