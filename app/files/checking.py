"""Turns a file's rows into records, by the same rules as over HTTP."""

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from app.data.attributes import Kind, Known
from app.data.records import (
    PLACEHOLDERS,
    InvalidRow,
    check_arrival,
    check_user,
)
from app.errors import InvalidParameter, OperatorError
from app.files.attributes import PREFIX, AttributeReader
from app.files.cells import READERS, NumberReader, read_texts
from app.files.columns import COLUMNS, REQUIRED
from app.files.dates import Style, TimeReader
from app.files.ids import IdReader, IdStyle
from app.files.lines import Unreadable
from app.files.shapes import adapter_of
from app.files.sources import Reading, Source
from app.recommend.mistakes import MOST_WARNINGS
from app.recommend.parameters import check_names
from app.recommend.request import Layer

Record = dict[str, Any]
Reject = Callable[[int, str], None]  # a line, and what is wrong with it

_LATER_FIELDS = (
    "rating",
    "attributes",
    "filter",
    "anonymous",
)  # a file may mean something else by these
_TOTALS = ("total", "totals", "grand total", "subtotal", "sum")
_ID_FIELDS = ("into", "user_id", "item_id", "items", "event_id", "group_id")


@dataclass(frozen=True)
class Spelling:
    """What the caller has said about values that could be read in two ways."""

    dates: Style | None = None
    ids: IdStyle | None = None
    list_separators: str | None = None
    attributes: dict[str, Kind | None] = dataclasses.field(
        default_factory=dict
    )  # their kinds, where named


def _check_not_total(values: Record) -> None:
    """A spreadsheet's sums would pass for an item or a user with attributes."""
    fields = [field for field in values if not field.startswith(PREFIX)]
    if len(fields) == 1 and str(label := values[fields[0]]).casefold().rstrip(":") in _TOTALS:
        raise InvalidRow(0, fields[0], f"{label!r} looks like a row of sums; --ids keep stores it")


class Checker:
    def __init__(
        self, path: Path, reading: Reading, spelling: Spelling, dimensions: int, known: Known
    ) -> None:
        """`dimensions` is the length that vectors must have, or 0 for that of the first."""
        self.source = Source(path, reading)
        self._kind, self._chosen = reading.matcher.kind, reading.matcher.chosen
        self._dimensions, self._known = dimensions, dict(known)
        self._filled: set[str] = set()  # the fields that some row has had
        self._exported_layers: dict[str, Layer] = {}
        columns = COLUMNS[self._kind]

        def all_values(*fields: str) -> Iterator[Any]:
            for _, values in Source(path, reading).rows():
                if not isinstance(values, Unreadable):
                    yield from map(values.get, fields)

        time_fields = [field for field, kind in columns.items() if kind == "time"]
        readers: dict[Any, Any] = {
            **READERS,
            "number": NumberReader(),
            "integer": NumberReader(),
            "time": TimeReader(spelling.dates, partial(all_values, *time_fields)),
            "texts": partial(read_texts, separators=spelling.list_separators),
        }
        self.attributes = {
            name: AttributeReader(
                name, kind, partial(all_values, PREFIX + name), spelling.list_separators
            )
            for name, kind in spelling.attributes.items()
        }
        self._plain_readers = {field: readers[kind] for field, kind in columns.items()}
        self._plain_readers |= {PREFIX + name: reader for name, reader in self.attributes.items()}
        ids = {field: IdReader(spelling.ids, partial(all_values, field)) for field in _ID_FIELDS}
        self._readers = self._plain_readers | ids
        self._readers["items"] = lambda cell: [*map(ids["items"], readers["texts"](cell))]
        self._optional = self._readers.keys() - {*REQUIRED[self._kind], "title", "event_type"}
        if spelling.ids == "keep":
            self._optional -= {*_ID_FIELDS}
        self._spots_totals = self._kind in ("items", "users") and spelling.ids != "keep"
        self._validate = adapter_of(self._kind).validator.validate_python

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
        others = ", ".join(self.source.inner_names or self.source.ignored)[:400]
        option = f"pass --column {field}=NAME, or a path such as properties.sku"
        return f" (if it is among {others}, {option})" if others else f" ({option})"

    def _record(self, values: Record) -> Record:
        kind, readers = self._kind, self._plain_readers
        if not self.source.is_own_export:
            readers = self._readers
            for field in self._optional & values.keys():
                if (value := values[field]) != value or (
                    type(value) is str and value in PLACEHOLDERS
                ):
                    del values[field]
        for field, value in values.items():
            try:
                values[field] = value if value is None else readers[field](value)
            except ValueError as error:
                hint = (
                    f" (--column {field}= leaves the column out)" if field in _LATER_FIELDS else ""
                )
                raise InvalidRow(0, field, f"{error}{hint}") from None
        self._filled.update(values)
        if self._spots_totals and not self.source.is_own_export:
            _check_not_total(values)
        if own := {
            name: values.pop(PREFIX + name) for name in self.attributes if PREFIX + name in values
        }:
            values["attributes"] = (values.get("attributes") or {}) | own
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
                0,
                ".".join(map(str, problem["loc"][:2])),
                problem["msg"].removeprefix("Value error, "),
            ) from None
        if kind == "arrivals":
            check_arrival(0, record)
        elif kind == "users":
            check_user(0, record)
            self._check_filters(
                record, {"filter": [record["filter"]] if record.get("filter") is not None else []}
            )
        elif kind == "experiments":
            record["plan"] = record["plan"].plan()
        elif kind == "scenarios":
            self._check_filters(record, record["parameters"].layer())
            record["parameters"] = values["parameters"]
        elif vector := record.get("vector"):
            self._dimensions = self._dimensions or len(vector)
            if len(vector) != self._dimensions:
                message = f"has {len(vector)} dimensions, but other items have {self._dimensions}"
                raise InvalidRow(0, "vector", f"{message}; --replace-vectors swaps all stored ones")
        return record

    def _check_filters(self, record: Record, layer: Layer) -> None:
        for name in (*self.attributes, *(record.get("attributes") or ())):
            self._known.setdefault(("user", name), set(get_args(Kind)))
        is_export = self.source.is_own_export
        if problem := self._problem(layer, None if is_export else self._known):
            raise problem
        if is_export and any(layer.values()):
            self._exported_layers[repr(layer)] = layer

    def _problem(self, layer: Layer, known: Known | None) -> InvalidRow | None:
        try:
            check_names(layer, known, has_source=self._kind == "scenarios")
        except InvalidParameter as error:
            return InvalidRow(0, str(error.place[0]), str(error))
        return None

    def warnings(self) -> list[str]:
        """An export's rules may name attributes that have since been cleared. They must stay."""
        problems = (self._problem(layer, self._known) for layer in self._exported_layers.values())
        found = list(dict.fromkeys(f"{p.field}: {p}" for p in problems if p))[:MOST_WARNINGS]
        chosen = (field for field, names in self._chosen.items() if names)
        empty = (field for field in chosen if self._filled and field not in self._filled)
        return found + [
            f"no row has a value for {field}: check the name of its column" for field in empty
        ]
