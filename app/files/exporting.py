"""Writes rows to a file in the format that its name asks for."""

import csv
import gzip
import io
import json
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import islice
from pathlib import Path
from typing import IO, Any

from app import times
from app.errors import OperatorError
from app.files.cells import escape
from app.files.columns import COLUMNS, Type
from app.files.sources import file_format

Row = tuple[Any, ...]  # in the order of the kind's COLUMNS; times are microseconds


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


_CELLS: dict[Type, Callable[[Any], Any]] = {
    "text": escape,
    "time": times.to_text,
    "flag": _json,
    "texts": _json,
    "numbers": _json,
    "object": _json,
}


def as_record(kind: str, row: Row) -> dict[str, Any]:
    return {
        name: times.to_text(value) if form == "time" else value
        for (name, form), value in zip(COLUMNS[kind].items(), row, strict=True)
        if value is not None
    }


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """A file that only its owner can read, and that appears at `path` whole or not at all."""
    try:
        with tempfile.TemporaryDirectory(dir=path.absolute().parent, prefix=".system2-") as folder:
            draft = Path(folder) / "draft"
            draft.touch(0o600)
            yield draft
            with draft.open("ab") as written:
                os.fsync(written.fileno())
            draft.replace(path)
    except OSError as error:
        raise OperatorError(f"cannot write {path}: {error.strerror or error}") from None


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    with (
        drafting(path) as draft,
        draft.open("wb") as raw,
        gzip.GzipFile("", "wb", 4, raw) if file_format(path)[1] else nullcontext(raw) as file,
    ):
        yield file  # type: ignore[misc]


def export_rows(path: Path, kind: str, rows: Iterable[Row]) -> None:
    extension = file_format(path)[0]
    if extension not in (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet"):
        raise OperatorError(
            f"{path}: the name must end in .csv, .tsv, .jsonl or .parquet, and maybe .gz"
        )
    with replacing(path) as file:
        if extension == ".parquet":
            return _write_parquet(file, kind, iter(rows))
        text = io.TextIOWrapper(file, "utf-8", newline="")
        if extension in (".csv", ".tsv"):
            _write_delimited(text, kind, rows, "," if extension == ".csv" else "\t")
        else:
            text.writelines(f"{_json(as_record(kind, row))}\n" for row in rows)
        text.detach()


def _write_delimited(text: IO[str], kind: str, rows: Iterable[Row], separator: str) -> None:
    # All text is quoted, or a spreadsheet that splits at semicolons could find a formula inside it.
    csv.writer(text, delimiter=separator).writerow(COLUMNS[kind])
    cells = [_CELLS.get(form, lambda value: value) for form in COLUMNS[kind].values()]
    csv.writer(text, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC).writerows(
        ["" if value is None else cell(value) for cell, value in zip(cells, row, strict=True)]
        for row in rows
    )


def _write_parquet(file: IO[bytes], kind: str, rows: Iterator[Row]) -> None:
    import pyarrow
    import pyarrow.parquet

    types = {
        "text": pyarrow.string(),
        "time": pyarrow.timestamp("us", "UTC"),
        "number": pyarrow.float64(),
        "integer": pyarrow.int64(),
        "flag": pyarrow.bool_(),
        "object": pyarrow.string(),  # JSON, since its keys differ from row to row
        "texts": pyarrow.list_(pyarrow.string()),
        "numbers": pyarrow.list_(pyarrow.float64()),
    }
    schema = pyarrow.schema([(name, types[form]) for name, form in COLUMNS[kind].items()])
    size = 2_000 if kind in ("items", "models") else 100_000  # those hold vectors
    with pyarrow.parquet.ParquetWriter(file, schema) as writer:
        while batch := list(islice(rows, size)):
            columns = [
                [None if cell is None else _json(cell) for cell in cells]
                if form == "object"
                else cells
                for form, cells in zip(
                    COLUMNS[kind].values(), zip(*batch, strict=True), strict=True
                )
            ]
            writer.write_batch(pyarrow.record_batch(columns, schema))
