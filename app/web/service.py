"""What the routes work with."""

from typing import TypeVar

from fastapi import HTTPException, Request
from fastapi.exceptions import RequestValidationError

from app.serving.queues import Queues
from app.serving.service import Service
from app.web.keys import Keys

T = TypeVar("T")
BY_API_KEY = "system2.by_api_key"
BY_WRITE_KEY = "system2.by_write_key"  # set in the scope of a request that showed no other key


def service_of(request: Request) -> Service:
    return request.app.state.service


def queues_of(request: Request) -> Queues:
    return request.app.state.queues


def keys_of(request: Request) -> Keys:
    return request.app.state.keys


def found(value: T | None, what: str) -> T:
    if value is None:
        raise HTTPException(404, f"unknown {what}")
    return value


async def no_parameters(request: Request) -> None:
    if request.scope["query_string"]:
        unknown = {"msg": "this route takes no parameters", "type": "extra_forbidden"}
        raise RequestValidationError(
            [unknown | {"loc": ("query", n)} for n in request.query_params]
        )
