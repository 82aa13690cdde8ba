"""Puts the routes together."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import cache, partial
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from app.serving.queues import Queues
from app.serving.service import Service
from app.web.access import DOCS_FILES, Guard
from app.web.api import experiments, lists, operations, reads, reports, scenarios, segment, writes
from app.web.dashboard.failures import FailuresAsPages
from app.web.dashboard.routes import add_dashboard
from app.web.errors import MAX_BODY_BYTES, add_error_handlers
from app.web.keys import Keys
from app.web.metrics import TimeRequests


def create_app(
    service: Service, api_keys: Sequence[str], write_keys: Sequence[str] = ()
) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        service.recorder.try_flush()

    app = FastAPIOffline(
        lifespan=lifespan,
        title="System2",
        summary="Recommendations learned from when people come back.",
        version=version("system2"),
        redoc_url=None,
        static_url=DOCS_FILES,
    )
    app.state.service, app.state.keys = service, Keys(api_keys, write_keys)
    app.state.queues = Queues(service)
    # The busiest are tried first.
    modules = lists, writes, segment, reads, scenarios, experiments, reports, operations
    for router in (*(module.router for module in modules), writes.with_parameters):
        app.include_router(router, max_body_size=MAX_BODY_BYTES)
    add_dashboard(app)
    add_error_handlers(app)
    app.add_middleware(Guard, keys=app.state.keys)
    app.add_middleware(FailuresAsPages)
    app.add_middleware(TimeRequests)
    app.openapi = cache(partial(_schema, app, bool(api_keys)))  # type: ignore[method-assign]
    return app


def _schema(app: FastAPI, needs_key: bool) -> dict[str, Any]:
    schema = FastAPI.openapi(app)
    # What is wrong with a body as a whole is said in one sentence.
    fields = schema["components"]["schemas"]["HTTPValidationError"]["properties"]
    fields["detail"] = {"anyOf": [fields["detail"], {"type": "string"}]}
    if needs_key:  # so that /docs offers to send the key
        schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"key": []}]
    return schema
