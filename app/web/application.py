"""Puts the routes together."""

from importlib.metadata import version

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from app.serving.service import Service
from app.web.access import DOCS_FILES, Guard
from app.web.api import lists, operations, reads, reports, writes
from app.web.dashboard import pages
from app.web.errors import MAX_BODY_BYTES, add_error_handlers
from app.web.metrics import TimeRequests


def create_app(service: Service, api_keys: list[str]) -> FastAPI:
    app = FastAPIOffline(
        title="System2",
        summary="Recommendations learned from when people come back.",
        version=version("system2"),
        redoc_url=None,
        static_url=DOCS_FILES,
    )
    app.state.service, app.state.api_keys = service, api_keys
    for routes in (lists, writes, reads, reports, operations, pages):  # the busiest are tried first
        app.include_router(routes.router, max_body_size=MAX_BODY_BYTES)
    add_error_handlers(app)
    app.add_middleware(Guard, keys=api_keys)
    app.add_middleware(TimeRequests)
    if api_keys:  # so that /docs offers to send the key
        schema = app.openapi()
        schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"key": []}]
    return app
