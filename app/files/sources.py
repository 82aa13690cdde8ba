"""Opens each file format as rows of cells, under the header that names the wanted columns."""

import gzip
import io
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from app.data.commerce import event_type_of
from app.data.records import PLACEHOLDERS
from app.errors import OperatorError
from app.files.cells import unescape
from app.files.columns import COLUMNS
from app.files.lines import Unreadable, json_records, split_cells
from app.files.matching import Header, Layout, Matcher
from app.files.nested import Several, dig, one_for_each_item

SEPARATORS = (",", "\t", ";", "::", "|")
HEADER_WITHIN_ROWS = 200
LEAST_EXPORTED_COLUMNS = 5


@dataclass(frozen=True)
class Reading:
    """What the caller has said about the file."""

    matcher: Matcher
    encoding: str = "utf-8-sig"
    separator: str | None = None
    header: Sequence[str] | None = None  # for a file that has none
    sheet: str | None = None


Row = tuple[int, dict[str, Any] | Unreadable]  # its line, and its values by field


def file_format(path: Path) -> tuple[str, bool]:
    """The extension, and whether the file is gzipped."""
    name = path.name.lower()
    return Path(name.removesuffix(".gz")).suffix, name.endswith(".gz")


class Source:
    def __init__(self, path: Path, reading: Reading) -> None:
        self._path, self._reading, self._matcher = path, reading, reading.matcher
        self.ignored: dict[str, None] = {}
        self.bytes_read = self.rows_without_item = 0
        self.is_own_export = False  # of the row being read; its ids are then as they were stored
        self._is_analytics = False
        self.member = ""  # the file being read, in an archive
        self.inner_names: dict[str, None] = {}  # some paths into nested JSON

    def rows(self) -> Iterator[Row]:
        with self._path.open("rb") as raw:
            try:
                for count, row in enumerate(self._rows_of(self._path, raw)):
                    if count % 1024 == 0 and not raw.closed:
                        self.bytes_read = raw.tell()
                    if self._is_analytics or (
                        type(row[1]) is dict
                        and isinstance(row[1].get("item_id"), list)
                        and self._matcher.kind == "events"
                    ):
                        yield from self._events_in(*row)
                    else:
                        yield row
            except UnicodeError:
                raise OperatorError(
                    f"the file is not {self._reading.encoding.removesuffix('-sig')} text: name its "
                    "encoding with --encoding, such as cp1252 or utf-16"
                ) from None

    def _events_in(self, line: int, values: dict[str, Any] | Unreadable) -> list[Row]:
        """Analytics also log page views and the like, which are about no item."""
        if isinstance(values, Unreadable):
            return [(line, values)]
        each = one_for_each_item(values) if isinstance(values.get("item_id"), list) else [values]
        events = [one for one in each if _is_filled(one.get("item_id"))]
        self.rows_without_item += not events
        # A column that the caller has chosen is taken as it is.
        if self._is_analytics and "event_type" not in self._matcher.chosen:
            for event in events:
                if type(name := event.get("event_type")) is str:
                    event["event_type"] = event_type_of(name)
        return [(line, event) for event in events]

    def _rows_of(self, name: Path, file: Any) -> Iterator[Row]:
        extension, gzipped = file_format(name)
        readers = {".xlsx": self._workbook, ".parquet": self._parquet, ".zip": self._archive}
        if extension in (".json", ".jsonl", ".ndjson"):
            readers[extension] = lambda file: self._json(self._lines(file))
        return readers.get(extension, self._text)(gzip.GzipFile(fileobj=file) if gzipped else file)  # type: ignore[arg-type]

    def _lines(self, file: IO[bytes]) -> Iterator[str]:
        return io.TextIOWrapper(file, self._reading.encoding, newline="")

    def _archive(self, file: IO[bytes]) -> Iterator[Row]:
        try:
            archive = zipfile.ZipFile(file)
            for member in archive.infolist():
                name = Path(member.filename)
                if not member.is_dir() and name.name[0] != "." and file_format(name)[0] != ".zip":
                    self.member = member.filename
                    yield from self._rows_of(name, archive.open(member))
        except (zipfile.BadZipFile, RuntimeError) as error:
            raise OperatorError(f"cannot read the archive: {error}") from None

    def _text(self, file: IO[bytes]) -> Iterator[Row]:
        lines = self._lines(file)
        start = list(islice(lines, HEADER_WITHIN_ROWS))
        first, second, *_ = *start[:2], "", ""
        if "\0" in first:
            raise UnicodeError
        if first.startswith('{"'):  # analytics tools give their JSON Lines no extension
            return self._json(chain(start, lines))
        separators = [self._reading.separator] if self._reading.separator else SEPARATORS
        separator = max(separators, key=lambda mark: self._fit(list(split_cells(start, mark))))
        self.is_own_export = (
            self._has_own_names(first.strip().split(separator)) and second[:1] == '"'
        )
        return self._table(split_cells(chain(start, lines), separator))

    def _has_own_names(self, header: Header, least: int = LEAST_EXPORTED_COLUMNS) -> bool:
        own = COLUMNS[self._matcher.kind]
        return len(header) >= min(least, len(own)) and set(header) <= own.keys()

    def _fit(self, rows: list[tuple[int, Any]]) -> tuple[int, int]:
        """How well one way of splitting the first rows shows the header, or else the given one."""
        split = [cells for _, cells in rows if isinstance(cells, list)]
        if self._reading.header:
            return sum(len(cells) == len(self._reading.header) for cells in split), 0
        found = max((len(self._matcher.found(cells)) for cells in split), default=0)
        return found, sum(len(cells) > 1 for cells in split)

    def _workbook(self, file: IO[bytes]) -> Iterator[Row]:
        from python_calamine import CalamineError, CalamineWorkbook

        try:
            book = CalamineWorkbook.from_filelike(io.BytesIO(file.read()))
            names = [self._reading.sheet] if self._reading.sheet else book.sheet_names
            sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
        except CalamineError as error:
            raise OperatorError(f"cannot read the workbook: {error}") from None
        fitting = [
            name
            for name, sheet in sheets.items()
            if any(
                not self._matcher.missing(row) for row in sheet.to_python(nrows=HEADER_WITHIN_ROWS)
            )
        ]
        if len(fitting) > 1:
            raise OperatorError(f"the sheets {', '.join(fitting)} all fit: choose one with --sheet")
        rows = sheets[(fitting or names)[0]].to_python(skip_empty_area=False)
        return self._table(enumerate(rows, 1))

    def _parquet(self, file: IO[bytes]) -> Iterator[Row]:
        import pyarrow  # slow to import

        from app.files.parquet import ParquetTable

        try:
            table = ParquetTable(file)
            self._require(table.header)
            layout = self._layout(table.header)
            self.is_own_export = self._has_own_names(table.header)
            for line, cells in enumerate(table.rows(layout), 1):
                values = _pick(cells, layout)
                yield line, {field: value for field, value in values.items() if value is not None}
        except pyarrow.ArrowException as error:
            raise OperatorError(f"cannot read the Parquet file: {error}") from None

    def _table(self, rows: Iterator[tuple[int, Any]]) -> Iterator[Row]:
        header = list(self._reading.header or self._find_header(rows))
        self._require(header)
        layout, width = self._layout(header), len(header)
        for line, cells in rows:
            if isinstance(cells, Unreadable):
                yield line, cells
            elif _is_ragged(cells, width):
                yield line, Unreadable(f"has {len(cells)} cell(s) under {width} column names")
            elif cells != header:  # files that were joined together repeat it
                cells = [unescape(cell) if type(cell) is str else cell for cell in cells]
                if any(cell != "" for cell in cells):
                    yield line, _pick(cells + [""] * (width - len(cells)), layout)

    def _find_header(self, rows: Iterator[tuple[int, Any]]) -> Sequence[Any]:
        """The first row that names every required column; failing that, the nearest to it."""
        seen: list[Sequence[Any]] = []
        for _, cells in islice(rows, HEADER_WITHIN_ROWS):
            if not isinstance(cells, Unreadable):
                if not self._matcher.missing(cells):
                    return cells
                seen += [cells] * any(cells)
        if not seen:
            raise OperatorError("the file is empty")
        return max(seen, key=lambda cells: (len(self._matcher.found(cells)), len(cells)))

    def _require(self, header: Sequence[Any]) -> None:
        if missing := self._matcher.missing(header):
            shown = ", ".join(str(name)[:30] for name in header[:12])
            raise OperatorError(
                f"no column for {', '.join(missing)} among: {shown}. Map one with --column "
                f"{missing[0]}=NAME or, if the file has no header, list its columns with --header"
            )

    def _layout(self, header: Header) -> Layout:
        layout = self._matcher.layout(header)
        unused = (
            str(name or "").strip() for i, name in enumerate(header) if i not in layout.columns
        )
        self.ignored |= dict.fromkeys(filter(None, unused))
        self._is_analytics |= layout.is_analytics
        return layout

    def _json(self, lines: Iterator[str]) -> Iterator[Row]:
        layouts: dict[tuple[str, ...], tuple[Layout, bool]] = {}
        for line, record in json_records(lines):
            if not isinstance(record, dict):
                yield (
                    line,
                    record if isinstance(record, Unreadable) else Unreadable("is not an object"),
                )
                continue
            if (keys := tuple(record)) not in layouts:
                layouts[keys] = self._layout(keys), self._has_own_names(keys, least=1)
            if line <= HEADER_WITHIN_ROWS:
                nested = (
                    outer
                    for outer in keys
                    if outer in ("properties", "event_properties") and type(record[outer]) is dict
                )
                self.inner_names |= {
                    f"{outer}.{name}": None for outer in nested for name in record[outer]
                }
            layout, has_own_names = layouts[keys]
            self.is_own_export = has_own_names and str(record.get("timestamp", "Z"))[-1:] == "Z"
            yield line, _pick(list(record.values()), layout)


def _is_filled(value: Any) -> bool:
    if type(value) is str:
        return value != "" and value not in PLACEHOLDERS
    return any(map(_is_filled, value)) if type(value) is Several else value is not None


def _pick(cells: Sequence[Any], layout: Layout) -> dict[str, Any]:
    values = {}
    for field, places in layout.places.items():
        for place in places:
            value = dig(cells[place.column], place.path) if place.path else cells[place.column]
            if len(places) == 1 or _is_filled(value):
                break
        if value != "" and (value is not None or not place.path):  # a null clears, so it is kept
            values[field] = value
    if layout.time_of_day is not None and values.get("timestamp"):
        values["timestamp"] = f"{values['timestamp']} {cells[layout.time_of_day] or ''}".strip()
    return values


def _is_ragged(cells: Sequence[Any], width: int) -> bool:
    """Too many cells, or a lone one such as a footer, which could pass for an id."""
    if len(cells) == width:
        return False
    return any(str(cell).strip() for cell in (cells if len(cells) == 1 else cells[width:]))
