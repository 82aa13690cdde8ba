"""Imports a file: checks all of it, then stores it in short transactions."""

import tempfile
import time
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sqlalchemy import Connection
from tqdm import tqdm

from app.data.attributes import Kind
from app.data.records import MAX_BATCH, InvalidRow
from app.errors import OperatorError
from app.files.checking import Checker, Record, Spelling
from app.files.columns import REQUIRED
from app.files.sources import Reading
from app.files.spool import Spool, weight_of
from app.progress import progress_bar
from app.store.attributes import known_attributes
from app.store.database import WRITERS_TURN_SECONDS, Database
from app.store.erasure import redo_erasures
from app.store.ingest import record_arrivals, record_events
from app.store.items import clear_vectors, supplied_dimensions, upsert_items
from app.store.marks import add_marks
from app.store.merges import merge_users
from app.store.results import add_experiments, add_list_days
from app.store.scenarios import store_scenarios
from app.store.served import import_lists
from app.store.users import import_users


@dataclass
class Summary:
    rows: int = 0
    skipped: int = 0
    rows_without_item: int = 0
    stored: Counter[str] = field(default_factory=Counter)  # by event type, or under ""
    has_ratings: bool = False
    ignored_columns: list[str] = field(default_factory=list)
    attributes: dict[str, Kind | None] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    erased_users: int = 0


def import_file(
    database: Database,
    path: Path,
    reading: Reading,
    spelling: Spelling,
    skip_bad_rows: bool = False,
    replace_vectors: bool = False,
) -> Summary:
    kind, summary = reading.matcher.kind, Summary()

    def reject(line: int, problem: str) -> None:
        if not skip_bad_rows:
            raise OperatorError(f"line {line}: {problem}. --skip-bad-rows imports the other rows")
        summary.skipped += 1
        tqdm.write(f"skipped line {line}: {problem}")

    with database.read() as connection:
        dimensions = (
            supplied_dimensions(connection) if kind == "items" and not replace_vectors else 0
        )
        checker = Checker(path, reading, spelling, dimensions, known_attributes(connection))
    with tempfile.TemporaryFile() as scratch:
        spool = Spool(scratch, None if kind == "merges" else REQUIRED[kind][0])
        has_vectors = False
        try:
            with progress_bar(
                "checking", total=path.stat().st_size, unit="B", unit_scale=True
            ) as bar:
                for batch in checker.batches(reject):
                    spool.add(batch)
                    summary.rows += len(batch)
                    summary.has_ratings |= any(row.get("rating") is not None for row in batch)
                    has_vectors |= replace_vectors and any(row.get("vector") for row in batch)
                    bar.update(checker.source.bytes_read - bar.n)
            summary.rows_without_item = checker.source.rows_without_item
            if summary.rows_without_item and not summary.rows + summary.skipped:
                raise OperatorError(f"every row's item_id is missing{checker.hint('item_id')}")
            if replace_vectors and not has_vectors:
                raise OperatorError("--replace-vectors was given, but no row has a vector")
        except (OperatorError, OSError, EOFError, zlib.error) as error:
            place = Path(path, checker.source.member)
            raise OperatorError(f"{place}: {error}. Nothing was stored.") from None
        summary.ignored_columns = list(checker.source.ignored)
        summary.attributes = {name: reader.kind for name, reader in checker.attributes.items()}
        summary.warnings = checker.warnings()

        batches = _batches(progress_bar("storing", spool.rows(), total=summary.rows, unit=" rows"))
        if replace_vectors:
            with database.write() as connection:
                clear_vectors(connection)
                for batch in batches:
                    summary.stored += _store(connection, kind, batch)
        for batch in batches:
            if kind == "erasures":
                summary.erased_users += redo_erasures(database, batch)
            with database.write() as connection:
                summary.stored += _store(connection, kind, batch)
            time.sleep(WRITERS_TURN_SECONDS)
    return summary


def _batches(rows: Iterable[Record]) -> Iterator[list[Record]]:
    batch, weight = [], 0
    for row in rows:
        batch.append(row)
        if (weight := weight + weight_of(row)) >= MAX_BATCH:
            yield batch
            batch, weight = [], 0
    if batch:
        yield batch


def _store(connection: Connection, kind: str, batch: list[Any]) -> Counter[str]:
    if kind == "events":
        stored = zip(batch, record_events(connection, batch), strict=True)
        return Counter(row.get("event_type") or "" for row, is_new in stored if is_new)
    if kind == "arrivals":
        return Counter({"": sum(record_arrivals(connection, batch))})
    verbs: dict[str, Any] = {
        "items": upsert_items,
        "users": import_users,
        "merges": merge_users,
        "scenarios": store_scenarios,
        "experiments": add_experiments,
        "lists": import_lists,
        "list_days": add_list_days,
        "erasures": add_marks,
    }
    try:
        return Counter({"": verbs[kind](connection, batch)})
    except InvalidRow as error:  # a conflict with what is stored, which no check could foresee
        name = batch[error.row][REQUIRED[kind][0]]
        raise OperatorError(
            f"{name!r}: {error.field}: {error}. Mend it, and import the file again."
        ) from None
