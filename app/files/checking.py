"""Turns a file's rows into records, by the same rules as over HTTP."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from pydantic import PlainValidator, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from app.data.items import ImportedItem
from app.data.records import Arrival, Event, InvalidRow, Name, User, check_arrival, check_user
from app.errors import OperatorError
from app.files.cells import READERS, NumberReader
from app.files.columns import COLUMNS, REQUIRED
from app.files.dates import Style, TimeReader
from app.files.sources import Reading, Source, Unreadable

Record = dict[str, Any]
Reject = Callable[[int, str], None]  # a line, and what is wrong with it

Mark = Annotated[
    int, PlainValidator(lambda text: int.from_bytes(bytes.fromhex(f"{text:.16}"), signed=True))
]


class _FileUser(User, total=False):
    experiment: Name


class _Erasure(TypedDict):
    user_mark: Mark
    row_mark: Mark


@cache
def _adapter(kind: str) -> TypeAdapter[Any]:
    types = {
        "events": Event,
        "arrivals": Arrival,
        "items": ImportedItem,
        "users": _FileUser,
        "erasures": _Erasure,
    }
    return TypeAdapter(types[kind])


class Checker:
    def __init__(self, path: Path, reading: Reading, dates: Style | None, dimensions: int) -> None:
        """`dimensions` is the length that vectors must have, or 0 for that of the first."""
        self.source = Source(path, reading)
        self._kind = reading.matcher.kind
        self._dimensions = dimensions
        columns = COLUMNS[self._kind]

        def all_times() -> Iterator[Any]:
            for _, values in Source(path, reading).rows():
                if not isinstance(values, Unreadable):
                    yield from (
                        value for field, value in values.items() if columns[field] == "time"
                    )

        readers = READERS | {"number": NumberReader(), "time": TimeReader(dates, all_times)}
        self._readers: dict[str, Any] = {field: readers[kind] for field, kind in columns.items()}
        self._validate = _adapter(self._kind).validator.validate_python

    def batches(self, reject: Reject) -> Iterator[list[Record]]:
        records = self._records(reject)
        while batch := list(islice(records, 1_000)):
            yield batch

    def _records(self, reject: Reject) -> Iterator[Record]:
        for line, values in self.source.rows():
            if isinstance(values, Unreadable):
                reject(line, f"the row {values.cause}")
                continue
            try:
                yield self._record(values)
            except InvalidRow as error:
                reject(line, f"{error.field}: {error}")
            except OperatorError as error:
                raise OperatorError(f"line {line}: {error}") from None

    def _record(self, values: Record) -> Record:
        kind, readers = self._kind, self._readers
        for field, value in values.items():
            try:
                values[field] = value if value is None else readers[field](value)
            except ValueError as error:
                hint = " (--column rating= leaves the column out)" if field == "rating" else ""
                raise InvalidRow(0, field, f"{error}{hint}") from None
        if kind == "arrivals":
            values.setdefault("items", [])
        for field in REQUIRED[kind]:
            if values.get(field) is None:
                others = ", ".join(self.source.ignored)[:200]
                hint = f" (if it is one of {others}, pass --column {field}=NAME)" if others else ""
                raise InvalidRow(0, field, f"is missing{hint}")
        try:
            record = self._validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            raise InvalidRow(
                0, str(problem["loc"][0]), problem["msg"].removeprefix("Value error, ")
            ) from None
        if kind == "arrivals":
            check_arrival(0, record)
        elif kind == "users":
            check_user(0, record)
        elif vector := record.get("vector"):
            self._dimensions = self._dimensions or len(vector)
            if len(vector) != self._dimensions:
                message = f"has {len(vector)} dimensions, but other items have {self._dimensions}"
                raise InvalidRow(0, "vector", f"{message}; --replace-vectors swaps all stored ones")
        return record
