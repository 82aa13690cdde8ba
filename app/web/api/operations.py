"""Routes for the operator: refits, status, probes and metrics."""

import asyncio
import time
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from app.serving.replies import Status
from app.serving.status import status_reply
from app.store.database import AnyRow, Database
from app.store.jobs import job_state, request_generation
from app.web.metrics import exposition
from app.web.parameters import RefitParameters
from app.web.service import no_parameters, service_of

WORKER_WAIT_SECONDS = 30.0
POLL_SECONDS = 0.1

router = APIRouter(tags=["operate"])


def _job(database: Database, name: str) -> AnyRow:
    with database.read() as connection:
        return job_state(connection, name)


@router.post("/refit", status_code=202, responses={200: {"description": "Fitted and being served"}})
async def refit(
    request: Request, response: Response, query: Annotated[RefitParameters, Query()]
) -> dict[str, str]:
    """Ask a worker for a new generation."""
    service = service_of(request)
    if (await request.body()).strip() not in (b"", b"{}"):
        raise HTTPException(422, "this route takes no body: put `wait` and `model` in the query")
    ticket = await run_in_threadpool(request_generation, service.database, query.model)
    worker_seen_at = time.monotonic()
    while not await request.is_disconnected():
        job = await run_in_threadpool(_job, service.database, query.model)
        if not query.wait and (job.held or job.answered >= ticket):
            break
        if job.fulfilled >= ticket:
            response.status_code = 200
            return {"status": "fitted"}
        if job.answered >= ticket:
            raise HTTPException(503, f"the refit failed: {job.last_error}", {"Retry-After": "30"})
        if job.held:
            worker_seen_at = time.monotonic()
        elif time.monotonic() - worker_seen_at > WORKER_WAIT_SECONDS:
            message = "no worker is running: start `system2 worker`, and it will take this request"
            raise HTTPException(503, message, {"Retry-After": "30"})
        await asyncio.sleep(POLL_SECONDS)
    return {"status": "accepted"}


@router.get("/status", dependencies=[Depends(no_parameters)])
def status(request: Request) -> Status:
    return status_reply(service_of(request))


@router.get("/healthz")
async def healthz() -> dict[str, str]:
    """The process is alive."""
    return {"status": "ok"}


@router.get("/readyz")
def readyz(request: Request) -> dict[str, str]:
    """The database answers and takes writes, and the catalogue is in memory."""
    service = service_of(request)
    if service.database.is_read_only():
        raise HTTPException(503, "the database is read-only", {"Retry-After": "2"})
    with service.reading():
        return {"status": "ok"}


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(request: Request) -> Response:
    return Response(exposition(service_of(request).database), media_type=CONTENT_TYPE_LATEST)
