"""What the routes work with."""

from dataclasses import dataclass
from typing import TypeVar

from fastapi import HTTPException, Request
from fastapi.exceptions import RequestValidationError

from app.serving.appender import Appender
from app.serving.memory import Memory
from app.settings import Settings
from app.store.database import Database

T = TypeVar("T")


@dataclass(frozen=True)
class Service:
    settings: Settings
    database: Database
    memory: Memory
    events: Appender
    arrivals: Appender


def service_of(request: Request) -> Service:
    return request.app.state.service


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
