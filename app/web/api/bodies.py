"""Reads JSON bodies. pydantic parses the bytes itself, which is twice as fast as FastAPI's way."""

import asyncio
import codecs
import gzip
import io
import zlib
from typing import Annotated, Any, Generic, TypeVar

from fastapi import HTTPException, Request
from fastapi.exceptions import RequestValidationError
from pydantic import Field, TypeAdapter, ValidationError
from starlette.middleware.body_limit import MAX_BODY_SIZE_SCOPE_KEY

from app.data.records import MAX_BATCH

# Counted in the bytes before any parsing, because a parsed value takes 30 times its text.
MOST_CONTAINERS_AND_FIELDS, MOST_VALUES = 300_000, 12_000_000

T = TypeVar("T")


async def unpacked_body(request: Request, limit: int) -> bytes:
    encoding, parts, size = request.headers.get("content-encoding", "").lower(), [], 0
    async for part in request.stream():
        parts.append(part)
        if (size := size + len(part)) > limit:
            raise HTTPException(413)
    body = b"".join(parts)
    if encoding in ("", "identity"):
        return body
    if encoding not in ("gzip", "x-gzip"):
        raise HTTPException(415, "the only Content-Encoding that is read is gzip")
    try:
        body = await asyncio.to_thread(gzip.GzipFile(fileobj=io.BytesIO(body)).read, limit + 1)
    except (OSError, EOFError, zlib.error):
        raise HTTPException(
            422, "Content-Encoding says gzip, but the body is not whole gzip"
        ) from None
    if len(body) > limit:
        raise HTTPException(413)
    return body


async def json_bytes(request: Request) -> bytes:
    # A web page cannot send this type to another origin without the browser asking first.
    media_type = request.headers.get("content-type", "").partition(";")[0]
    if not media_type.strip().lower().endswith("json"):
        raise HTTPException(422, "send JSON, with the header Content-Type: application/json")
    body = await unpacked_body(request, request.scope[MAX_BODY_SIZE_SCOPE_KEY])
    body = body.removeprefix(codecs.BOM_UTF8).lstrip()
    if len(body) > MOST_CONTAINERS_AND_FIELDS and (
        body.count(b"[") + body.count(b"{") + body.count(b'":') + body.count(b" :")
        > MOST_CONTAINERS_AND_FIELDS
        or body.count(b",") > MOST_VALUES
    ):
        raise HTTPException(
            422,
            f"the body holds too much: send at most {MAX_BATCH} rows, and fewer if they are long",
        )
    return body


def parse(adapter: TypeAdapter[T], body: bytes, *place: int) -> T:
    try:
        return adapter.validate_json(body)
    except ValidationError as error:
        problems = error.errors(include_url=False, include_input=False, include_context=False)
        raise RequestValidationError(
            [
                {**problem, "loc": ("body", *(place if problem["loc"] else ()), *problem["loc"])}
                for problem in problems[:100]
            ]
        ) from None


def documented(body: TypeAdapter[Any], example: object) -> dict[str, Any]:
    """/docs fills in the example, so it must be harmless to send."""
    content = {"application/json": {"schema": _inlined(body.json_schema()), "example": example}}
    return {"requestBody": {"required": True, "content": content}}


def _inlined(schema: Any, definitions: dict[str, Any] | None = None) -> Any:
    """Its references would lead nowhere from within the OpenAPI document."""
    if isinstance(schema, list):
        return [_inlined(part, definitions) for part in schema]
    if not isinstance(schema, dict):
        return schema
    definitions = definitions or schema.get("$defs", {})
    if "$ref" in schema:
        return _inlined(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    return {key: _inlined(value, definitions) for key, value in schema.items() if key != "$defs"}


class Rows(Generic[T]):
    """A body of one row or a list of rows."""

    def __init__(self, row: type[T], example: dict[str, Any]) -> None:
        self._one = TypeAdapter(row)
        many: Any = Annotated[list[row], Field(max_length=MAX_BATCH)]  # type: ignore[valid-type]
        self._many: TypeAdapter[list[T]] = TypeAdapter(many)
        self.openapi = documented(TypeAdapter(row | many), [example])

    def parse(self, body: bytes) -> list[T]:
        return parse(self._many, body) if body.startswith(b"[") else [parse(self._one, body, 0)]
