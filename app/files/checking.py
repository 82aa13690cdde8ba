"""Turns a file's rows into records, by the same rules as over HTTP."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, NotRequired

from pydantic import PlainValidator, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from app.data.items import ImportedItem
from app.data.records import (
    PLACEHOLDERS,
    Arrival,
    Event,
    EventTime,
    InvalidRow,
    Name,
    User,
    check_arrival,
    check_user,
)
from app.errors import OperatorError
from app.files.cells import READERS, NumberReader, read_texts
from app.files.columns import COLUMNS, REQUIRED
from app.files.dates import Style, TimeReader
from app.files.ids import IdReader, IdStyle
from app.files.lines import Unreadable
from app.files.sources import Reading, Source

Record = dict[str, Any]
Reject = Callable[[int, str], None]  # a line, and what is wrong with it

_ID_FIELDS = ("user_id", "item_id", "items", "event_id", "group_id")

Mark = Annotated[
    int, PlainValidator(lambda text: int.from_bytes(bytes.fromhex(f"{text:.16}"), signed=True))
]


class _FileUser(User, total=False):
    experiment: Name
    erased_at: EventTime


class _Erasure(TypedDict):
    user_mark: Mark
    row_mark: Mark
    erased_at: NotRequired[EventTime]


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


@dataclass(frozen=True)
class Spelling:
    """What the caller has said about values that could be read in two ways."""

    dates: Style | None = None
    ids: IdStyle | None = None
    list_separators: str | None = None


class Checker:
    def __init__(self, path: Path, reading: Reading, spelling: Spelling, dimensions: int) -> None:
        """`dimensions` is the length that vectors must have, or 0 for that of the first."""
        self.source = Source(path, reading)
        self._kind, self._chosen = reading.matcher.kind, reading.matcher.chosen
        self._dimensions = dimensions
        columns = COLUMNS[self._kind]

        def all_values(*fields: str) -> Iterator[Any]:
            for _, values in Source(path, reading).rows():
                if not isinstance(values, Unreadable):
                    yield from map(values.get, fields)

        time_fields = [field for field, kind in columns.items() if kind == "time"]
        readers: dict[Any, Any] = {
            **READERS,
            "number": NumberReader(),
            "time": TimeReader(spelling.dates, partial(all_values, *time_fields)),
            "texts": partial(read_texts, separators=spelling.list_separators),
        }
        self._plain_readers = {field: readers[kind] for field, kind in columns.items()}
        ids = {field: IdReader(spelling.ids, partial(all_values, field)) for field in _ID_FIELDS}
        self._readers = self._plain_readers | ids
        self._readers["items"] = lambda cell: [*map(ids["items"], readers["texts"](cell))]
        self._optional = columns.keys() - {*REQUIRED[self._kind], "title", "event_type"}
        if spelling.ids == "keep":
            self._optional -= {*_ID_FIELDS}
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

    def hint(self, field: str) -> str:
        """For a row that lacks the field."""
        if names := self._chosen.get(field):
            return f" from {' and '.join(names)} (a further --column {field}=NAME is tried next)"
        others = ", ".join(self.source.ignored)[:200]
        option = f"pass --column {field}=NAME, or a path such as properties.sku"
        return f" (if it is among {others}, {option})" if others else f" ({option})"

    def _record(self, values: Record) -> Record:
        kind, readers = self._kind, self._plain_readers
        if not self.source.is_own_export:
            readers = self._readers
            for field in self._optional & values.keys():
                if type(values[field]) is str and values[field] in PLACEHOLDERS:
                    del values[field]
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
                raise InvalidRow(0, field, f"is missing{self.hint(field)}")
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
