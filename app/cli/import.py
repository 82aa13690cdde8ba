"""system2 import"""

import codecs
from pathlib import Path

from app.cli.start import start, unwind_on_sigterm
from app.errors import OperatorError
from app.files.columns import COLUMNS, REQUIRED, Matcher
from app.files.dates import Style
from app.files.importing import import_file
from app.files.sources import Reading

MOST_TYPES_LISTED = 20


def run(
    kind: str,
    file: Path,
    column: list[str],
    header: str | None,
    separator: str | None,
    encoding: str,
    sheet: str | None,
    dates: Style | None,
    skip_bad_rows: bool,
    replace_vectors: bool,
) -> None:
    if any("=" not in pair for pair in column):
        raise OperatorError("--column takes FIELD=NAME, or FIELD= to leave a field out")
    chosen = {field: name for field, _, name in (pair.partition("=") for pair in column)}
    for field, name in chosen.items():
        if field not in COLUMNS[kind] or (not name and field in REQUIRED[kind]):
            raise OperatorError(
                f"--column takes FIELD=NAME, with a field from: {', '.join(COLUMNS[kind])}"
            )
    if replace_vectors and kind != "items":
        raise OperatorError("--replace-vectors is for `import items`")
    if not file.is_file():
        raise OperatorError(f"{file} is not a file")
    try:
        encoding = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    except LookupError:
        raise OperatorError(f"unknown encoding {encoding}") from None
    separator = {"tab": "\t", "\\t": "\t"}.get(separator or "", separator)
    reading = Reading(
        Matcher(kind, chosen), encoding, separator, header.split(",") if header else None, sheet
    )

    unwind_on_sigterm(exit_code=143)
    settings, database = start()
    summary = import_file(database, file, reading, dates, skip_bad_rows, replace_vectors)
    with database.read() as connection:
        weights = settings.recipe(connection).visit_rules.event_weights
    stored = summary.stored.total()
    left_out = f"{summary.rows - stored:,} duplicates, {summary.skipped:,} bad rows skipped"
    print(f"Stored {stored:,} {kind}; {left_out}.")
    if summary.has_ratings and stored < summary.rows:
        print("Duplicates that were stored with no rating now have the file's.")
    if kind == "events":
        for event_type, count in summary.stored.most_common(MOST_TYPES_LISTED):
            weight = weights.get(event_type, 1)
            print(f"  {event_type or '(no type)'}: {count:,}, default weight {weight:g}")
        if len(summary.stored) > MOST_TYPES_LISTED:
            print(f"  and {len(summary.stored) - MOST_TYPES_LISTED:,} more types")
    print(f"Ignored columns: {', '.join(summary.ignored_columns) or 'none'}")
