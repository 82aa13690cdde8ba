"""Opens each file format as rows of cells, under the header that names the wanted columns."""

import csv
import gzip
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from app.errors import OperatorError
from app.files.cells import unescape
from app.files.columns import Matcher

SEPARATORS = (",", "\t", ";", "::", "|")
HEADER_WITHIN_ROWS = 200
csv.field_size_limit(4 * 2**20)


@dataclass(frozen=True)
class Reading:
    """What the caller has said about the file."""

    matcher: Matcher
    encoding: str = "utf-8-sig"
    separator: str | None = None
    header: Sequence[str] | None = None  # for a file that has none
    sheet: str | None = None


@dataclass(frozen=True)
class Unreadable:
    """Stands for a row that could not even be split into cells."""

    cause: str


Row = tuple[int, dict[str, Any] | Unreadable]  # its line, and its values by field


def file_format(path: Path) -> tuple[str, bool]:
    """The extension, and whether the file is gzipped."""
    name = path.name.lower()
    return Path(name.removesuffix(".gz")).suffix, name.endswith(".gz")


class Source:
    def __init__(self, path: Path, reading: Reading) -> None:
        self._path, self._reading, self._matcher = path, reading, reading.matcher
        self.ignored: dict[str, None] = {}
        self.bytes_read = 0

    def rows(self) -> Iterator[Row]:
        extension, gzipped = file_format(self._path)
        readers = {".xlsx": self._workbook, ".parquet": self._parquet, ".json": self._json}
        reader = (readers | dict.fromkeys((".jsonl", ".ndjson"), self._json)).get(
            extension, self._delimited
        )
        with self._path.open("rb") as raw:
            try:
                for count, row in enumerate(reader(gzip.GzipFile(fileobj=raw) if gzipped else raw)):  # type: ignore[arg-type]
                    if count % 1024 == 0 and not raw.closed:
                        self.bytes_read = raw.tell()
                    yield row
            except UnicodeError:
                raise OperatorError(
                    f"the file is not {self._reading.encoding.removesuffix('-sig')} text: name its "
                    "encoding with --encoding, such as cp1252 or utf-16"
                ) from None

    def _delimited(self, file: IO[bytes]) -> Iterator[Row]:
        lines = io.TextIOWrapper(file, self._reading.encoding, newline="")
        start = list(islice(lines, HEADER_WITHIN_ROWS))
        if any("\0" in line for line in start[:1]):
            raise UnicodeError
        separators = [self._reading.separator] if self._reading.separator else SEPARATORS
        separator = max(separators, key=lambda mark: self._fit(list(_split(start, mark))))
        return self._table(_split(chain(start, lines), separator), cleans=True)

    def _fit(self, rows: list[tuple[int, Any]]) -> tuple[int, int]:
        """How well one way of splitting the first rows shows the header, or else the given one."""
        split = [cells for _, cells in rows if isinstance(cells, list)]
        if self._reading.header:
            return sum(len(cells) == len(self._reading.header) for cells in split), 0
        found = max((len(self._matcher.places(cells)) for cells in split), default=0)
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
        return self._table(enumerate(rows, 1), cleans=True)

    def _parquet(self, file: IO[bytes]) -> Iterator[Row]:
        import pyarrow
        import pyarrow.parquet

        def values(column: Any) -> list[Any]:
            if pyarrow.types.is_timestamp(column.type):  # Python has no nanoseconds
                column = column.cast(pyarrow.timestamp("us", column.type.tz), safe=False)
            return column.to_pylist()

        try:
            table = pyarrow.parquet.ParquetFile(file)
            batches = (
                zip(*map(values, batch.columns), strict=True) for batch in table.iter_batches(1_000)
            )
            rows = chain([table.schema_arrow.names], chain.from_iterable(batches))
            yield from self._table(enumerate(rows), cleans=False)
        except pyarrow.ArrowException as error:
            raise OperatorError(f"cannot read the Parquet file: {error}") from None

    def _table(self, rows: Iterator[tuple[int, Any]], cleans: bool) -> Iterator[Row]:
        header = list(self._reading.header or self._find_header(rows))
        self._require(header)
        places, width = list(self._match(header).items()), len(header)
        clock = self._matcher.time_of_day(header)
        for line, cells in rows:
            if isinstance(cells, Unreadable):
                yield line, cells
            elif _is_ragged(cells, width):
                yield line, Unreadable(f"has {len(cells)} cell(s) under {width} column names")
            elif cells != header:  # files that were joined together repeat it
                values = {}
                for field, place in places:
                    value = cells[place] if place < len(cells) else None
                    if cleans and type(value) is str:
                        value = unescape(value)
                    if value is not None and value != "":
                        values[field] = value
                if clock is not None and "timestamp" in values and clock < len(cells):
                    values["timestamp"] = f"{values['timestamp']} {cells[clock] or ''}".strip()
                if values or any(str(cell or "").strip() for cell in cells):
                    yield line, values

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
        return max(seen, key=lambda cells: (len(self._matcher.places(cells)), len(cells)))

    def _require(self, header: Sequence[Any]) -> None:
        if missing := self._matcher.missing(header):
            shown = ", ".join(str(name)[:30] for name in header[:12])
            raise OperatorError(
                f"no column for {', '.join(missing)} among: {shown}. Map one with --column "
                f"{missing[0]}=NAME or, if the file has no header, list its columns with --header"
            )

    def _match(self, header: Sequence[Any]) -> dict[str, int]:
        places = self._matcher.match(header)
        used = {*places.values(), self._matcher.time_of_day(header)}
        unused = (name for place, name in enumerate(header) if place not in used)
        self.ignored |= dict.fromkeys(
            str(name).strip() for name in unused if str(name or "").strip()
        )
        return places

    def _json(self, file: IO[bytes]) -> Iterator[Row]:
        layouts: dict[tuple[str, ...], dict[str, str]] = {}
        for line, record in _json_records(io.TextIOWrapper(file, self._reading.encoding)):
            if not isinstance(record, dict):
                yield (
                    line,
                    record if isinstance(record, Unreadable) else Unreadable("is not an object"),
                )
                continue
            if (keys := tuple(record)) not in layouts:
                if self._matcher.time_of_day(keys) is not None:
                    raise OperatorError("choose between date and time with --column timestamp=NAME")
                layouts[keys] = {field: keys[place] for field, place in self._match(keys).items()}
            yield (
                line,
                {field: record[key] for field, key in layouts[keys].items() if record[key] != ""},
            )


def _is_ragged(cells: Sequence[Any], width: int) -> bool:
    """Too many cells, or a lone one such as a footer, which could pass for an id."""
    if len(cells) == width:
        return False
    return any(str(cell).strip() for cell in (cells if len(cells) == 1 else cells[width:]))


def _split(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str] | Unreadable]]:
    if len(separator) > 1:
        yield from ((n, line.rstrip("\r\n").split(separator)) for n, line in enumerate(lines, 1))
        return
    reader = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True)
    while True:
        line = reader.line_num + 1
        try:
            yield line, next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            span = (
                f" and swallows the lines up to {reader.line_num}" if reader.line_num > line else ""
            )
            yield line, Unreadable(f"has a stray quote{span} ({error})")


def _json_records(text: IO[str]) -> Iterator[tuple[int, Any]]:
    """One for each line, or for each element if the file is one array."""
    lines = ((number, line) for number, line in enumerate(text, 1) if line.strip())
    for count, (number, line) in enumerate(lines):
        is_array = count == 0 and line.lstrip().startswith("[")
        try:
            record = json.loads(line + text.read() if is_array else line)
        except UnicodeError:
            raise
        except (ValueError, RecursionError) as error:
            record, is_array = Unreadable(f"is not JSON ({error})"), False
        yield from enumerate(record, 1) if is_array else [(number, record)]
