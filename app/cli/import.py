"""system2 import"""

import codecs
from collections.abc import Collection
from pathlib import Path
from typing import Any, get_args

from app.cli.start import start, unwind_on_sigterm
from app.data.attributes import Kind
from app.errors import OperatorError
from app.files.attributes import PREFIX
from app.files.checking import Spelling
from app.files.columns import COLUMNS, REQUIRED
from app.files.dates import Style
from app.files.ids import IdStyle
from app.files.importing import Summary, import_file
from app.files.matching import Matcher
from app.files.sources import Reading
from app.serving.problems import catalogue_warnings
from app.store.items import catalogue_state
from app.store.marks import has_marks

MOST_TYPES_LISTED = 20


def run(
    kind: str,
    file: Path,
    column: list[str],
    attributes: list[str],
    header: str | None,
    separator: str | None,
    encoding: str,
    sheet: str | None,
    dates: Style | None,
    ids: IdStyle | None,
    list_separators: str | None,
    skip_bad_rows: bool,
    replace_vectors: bool,
) -> None:
    kinds = _attribute_kinds(kind, attributes)
    of_attributes = {PREFIX + name: [name] for name in kinds}
    matcher = Matcher(kind, of_attributes | _chosen_names(kind, column, of_attributes))
    if replace_vectors and kind != "items":
        raise OperatorError("--replace-vectors is for `import items`")
    if not file.is_file():
        raise OperatorError(f"{file} is not a file")
    try:
        encoding = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    except LookupError:
        raise OperatorError(f"unknown encoding {encoding}") from None
    separator = {"tab": "\t", "\\t": "\t"}.get(separator or "", separator)
    reading = Reading(matcher, encoding, separator, header.split(",") if header else None, sheet)
    spelling = Spelling(dates, ids, list_separators, kinds)

    unwind_on_sigterm(exit_code=143)
    settings, database = start()
    with database.read() as connection:
        was_curated = catalogue_state(connection).curated
    summary = import_file(database, file, reading, spelling, skip_bad_rows, replace_vectors)
    with database.read() as connection:
        weights = settings.recipe(connection).visit_rules.event_weights
        _report(kind, summary, weights, has_marks(connection))
        if kind in ("events", "arrivals") or (kind == "items" and not was_curated):
            summary.warnings += catalogue_warnings(connection)
    for warning in summary.warnings:
        print(f"Warning: {warning}")


def _attribute_kinds(kind: str, options: list[str]) -> dict[str, Kind | None]:
    if options and "attributes" not in COLUMNS[kind]:
        raise OperatorError("--attributes is for items and users")
    kinds: dict[str, Any] = {}
    for entry in filter(None, map(str.strip, ",".join(options).split(","))):
        name, _, named_kind = entry.rpartition(":")
        kinds |= {name: named_kind} if named_kind in get_args(Kind) else {entry: None}
    return kinds


def _chosen_names(
    kind: str, options: list[str], attributes: Collection[str]
) -> dict[str, list[str]]:
    chosen: dict[str, list[str]] = {}
    for field, equals, name in (option.partition("=") for option in options):
        if not equals:
            raise OperatorError("--column takes FIELD=NAME, or FIELD= to leave a field out")
        if field not in (*COLUMNS[kind], *attributes) or (not name and field in REQUIRED[kind]):
            raise OperatorError(
                f"--column takes FIELD=NAME, with a field from: {', '.join(COLUMNS[kind])}"
            )
        chosen.setdefault(field, []).extend([name] if name else [])
    return chosen


def _report(kind: str, summary: Summary, weights: dict[str, float], has_erasures: bool) -> None:
    stored = summary.stored.total()
    left_out = f"{summary.rows - stored:,} duplicates, {summary.skipped:,} bad rows skipped"
    print(f"Stored {stored:,} {kind}; {left_out}.")
    if summary.rows_without_item:
        print(f"Passed over {summary.rows_without_item:,} rows that name no item.")
    if stored < summary.rows and has_erasures and kind in ("events", "arrivals", "users"):
        print("Rows from before their user's erasure count as duplicates.")
    if stored < summary.rows and summary.has_ratings:
        print("Duplicates that were stored with no rating now have the file's.")
    if kind == "events":
        for event_type, count in summary.stored.most_common(MOST_TYPES_LISTED):
            weight = weights.get(event_type, 1)
            print(f"  {event_type or '(no type)'}: {count:,}, default weight {weight:g}")
        if len(summary.stored) > MOST_TYPES_LISTED:
            print(f"  and {len(summary.stored) - MOST_TYPES_LISTED:,} more types")
    if summary.erased_users:
        print(f"Erased {summary.erased_users:,} users who were still here.")
    if summary.attributes:
        read_as = (f"{name} ({held or 'empty'})" for name, held in summary.attributes.items())
        print(f"Attributes: {', '.join(read_as)}")
    print(f"Ignored columns: {', '.join(summary.ignored_columns) or 'none'}")
