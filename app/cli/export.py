"""system2 export"""

import json
from collections.abc import Iterator
from contextlib import closing
from itertools import count
from pathlib import Path

from sqlalchemy import Connection
from tqdm import tqdm

from app.cli.start import start, unwind_on_sigterm
from app.data.catalogue import Filters
from app.errors import OperatorError
from app.files.columns import COLUMNS
from app.files.exporting import Row, as_record, export_rows, replacing
from app.serving import lists
from app.serving.lookups import model_reply
from app.serving.memory import Memory
from app.serving.scores import Ask
from app.serving.snapshot import Snapshot
from app.settings import Settings
from app.store import dump
from app.store.users import read_user

PERSONAL = ("users", "events", "arrivals", "models", "recommendations")


def run(kind: str | None, file: Path | None, user: str | None, n: int) -> None:
    if user is not None and file is None and kind not in COLUMNS:  # export --user ID [FILE]
        kind, file = None, Path(kind) if kind else None
    elif kind not in COLUMNS or file is None:
        raise OperatorError(f"export takes one of {', '.join(COLUMNS)} and a file, or --user ID")
    elif user is not None and kind not in PERSONAL:
        raise OperatorError(f"{kind} do not belong to a user")
    unwind_on_sigterm(exit_code=143)
    settings, database = start()
    memory = Memory(database, settings.visit_rules)
    with memory.reading() as (snapshot, connection):
        if user is not None and read_user(connection, user) is None:
            raise OperatorError(f"nothing is held on the user {user!r}")

        def rows(kind: str) -> Iterator[Row]:
            if kind == "models":
                yield from _models(connection, snapshot, user)
            elif kind == "recommendations":
                yield from _recommendations(connection, memory, settings, user, n)
            else:
                yield from getattr(dump, f"dump_{kind}")(connection, user)

        if kind and file:
            with closing(rows(kind)) as own:  # type: ignore[type-var]
                numbers = count()
                counted = (row for row, _ in zip(own, numbers, strict=False))
                export_rows(file, kind, tqdm(counted, "writing", unit=" rows", leave=False))
            print(f"Wrote {next(numbers):,} {kind} to {file}.")
            return
        held = {own: [as_record(own, row) for row in rows(own)] for own in PERSONAL}
    text = json.dumps(held, indent=1)
    if file is None:
        print(text)
    else:
        with replacing(file) as out:
            out.write(text.encode())


def _models(connection: Connection, snapshot: Snapshot, user: str | None) -> Iterator[Row]:
    if snapshot.generation is None:
        return
    for user_id, stored, fitted_at in dump.dump_fits(connection, snapshot.generation_id, user):
        model = model_reply(snapshot.generation.user_model(stored), fitted_at)
        row = {**model, "user_id": user_id, "fitted_at": fitted_at}
        yield tuple(row[name] for name in COLUMNS["models"])


def _recommendations(
    connection: Connection, memory: Memory, settings: Settings, user: str | None, n: int
) -> Iterator[Row]:
    for user_id, *_ in dump.dump_users(connection, user):
        ask = Ask(user_id, settings.objective, settings.utility_weight)
        reply = lists.recommend(memory, ask, lists.Page(n), Filters(), settings.exclude_seen)
        for rank, item in enumerate(reply["items"], 1):
            yield user_id, rank, item["item_id"], item["score"], reply["objective"], reply["source"]
