"""system2 export"""

import json
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import count
from operator import itemgetter
from pathlib import Path
from typing import Any, get_args

from app import times
from app.cli.start import collect_garbage_seldom, start, unwind_on_sigterm
from app.errors import OperatorError
from app.files.columns import COLUMNS
from app.files.exporting import Row, as_record, export_rows, replacing
from app.files.user_ids import read_user_ids
from app.models.device import use_one_blas_thread
from app.progress import progress_bar
from app.recommend.request import Objective
from app.results.experiments import follow_setting
from app.serving import lists
from app.serving.audience import user_list
from app.serving.lookups import model_replies
from app.serving.recorder import FLUSH_SECONDS
from app.serving.replies import Recommendation
from app.serving.requests import Asked
from app.serving.service import Service
from app.store import dump
from app.store.aliases import standing_id
from app.store.users import user_ids_after

PERSONAL = ("users", "merges", "events", "arrivals", "lists", "models", "recommendations")
USERS_AT_ONCE = 512
# Someone who has stayed away from the hits of the day needs more than those to come back.
FOR_THE_DRIFTING = {"n": 5, "exclude_seen": True, "popularity_discount": 1}


def run(
    kind: str | None,
    file: Path | None,
    user: str | None,
    users: Path | None,
    drifting: int | None,
    **parameters: Any,
) -> None:
    if parameters["objective"] not in (None, *get_args(Objective)):
        raise OperatorError(f"--objective takes one of {', '.join(get_args(Objective))}")
    if user is not None and file is None and kind not in COLUMNS:  # export --user ID [FILE]
        kind, file = None, Path(kind) if kind else None
    elif kind not in COLUMNS or file is None:
        raise OperatorError(f"export takes one of {', '.join(COLUMNS)} and a file, or --user ID")
    elif user is not None and kind not in PERSONAL:
        raise OperatorError(f"{kind} do not belong to a user")
    if (users or drifting) and kind != "recommendations":
        raise OperatorError("--users and --drifting are for `export recommendations`")
    unwind_on_sigterm(exit_code=143)
    use_one_blas_thread()
    collect_garbage_seldom()
    settings, database = start()
    named = {name: value for name, value in parameters.items() if value is not None}
    asked = Asked(named, base=FOR_THE_DRIFTING if drifting else None)
    if kind in (None, "lists"):
        time.sleep(2 * FLUSH_SECONDS)  # for the lists that an API process still holds
    with database.read() as connection:
        service = Service(database, settings.served_list_defaults(connection))
        user = user and standing_id(connection, user)
        if user is not None and not dump.holds_anything(connection, user):
            raise OperatorError(f"nothing is held on the user {user!r}")
        starts_experiment = (
            kind == "recommendations" and settings.experiment and "objective" not in named
        )
        if starts_experiment:
            settings.check_experiment(connection)
    if starts_experiment:
        follow_setting(database, settings.experiment)

    if kind == "recommendations" and file:
        batches = _user_batches(service, _chosen(service, user, users, drifting))
        _write(file, kind, _recommendations(service, batches, asked))
    elif kind and file:
        _write(file, kind, _rows(service, kind, user))
    elif user is not None:
        _write_personal(file, service, user, asked)


def _write(file: Path, kind: str, rows: Iterator[Row]) -> None:
    with closing(rows):  # type: ignore[type-var]
        numbers = count()
        counted = (row for row, _ in zip(rows, numbers, strict=False))
        export_rows(file, kind, progress_bar("writing", counted, unit=" rows"))
    print(f"Wrote {next(numbers):,} {kind} to {file}.")


def _write_personal(file: Path | None, service: Service, user: str, asked: Asked) -> None:
    rows = {kind: _rows(service, kind, user) for kind in PERSONAL}
    rows["recommendations"] = _list_rows(lists.preview(service, user, asked))
    held = {kind: [as_record(kind, row) for row in rows[kind]] for kind in PERSONAL}
    text = json.dumps(held, indent=1)
    if file is None:
        print(text)
    else:
        with replacing(file) as out:
            out.write(text.encode())


def _rows(service: Service, kind: str, user: str | None) -> Iterator[Row]:
    if kind != "models":
        with service.database.read() as connection:
            yield from getattr(dump, f"dump_{kind}")(connection, user)
        return
    for user_ids in _user_batches(service, None if user is None else [user]):
        for user_id, model in model_replies(service, user_ids).items():
            moments = {name: times.parse(model[name]) for name in ("fitted_at", "forecast_from")}
            row = {**model, **moments, "user_id": user_id}
            yield tuple(row[name] for name in COLUMNS["models"])


def _chosen(
    service: Service, user: str | None, users: Path | None, drifting: int | None
) -> list[str] | None:
    if drifting:
        found = user_list(service, "drifting", "", drifting, 0)
        if "warnings" in found:
            raise OperatorError(*found["warnings"])
        return [row["user_id"] for row in found["users"]]
    if users:
        return read_user_ids(users)
    return None if user is None else [user]


def _user_batches(service: Service, chosen: list[str] | None) -> Iterator[list[str]]:
    if chosen is not None:
        yield from (chosen[at : at + USERS_AT_ONCE] for at in range(0, len(chosen), USERS_AT_ONCE))
        return
    last = ""
    while True:
        with service.database.read() as connection:
            user_ids = list(user_ids_after(connection, last, USERS_AT_ONCE))
        if not user_ids:
            return
        yield user_ids
        last = user_ids[-1]


def _recommendations(service: Service, batches: Iterable[list[str]], asked: Asked) -> Iterator[Row]:
    lists.recommend_in_bulk(service, [], asked)  # so that a mistake shows even with no users
    for user_ids in batches:
        for reply in lists.recommend_in_bulk(service, user_ids, asked):
            yield from _list_rows(reply)
    service.recorder.flush()


def _list_rows(reply: Recommendation) -> Iterator[Row]:
    row, cells = dict(reply), itemgetter(*COLUMNS["recommendations"])
    for rank, item in enumerate(reply["items"], 1):
        row.update(item, rank=rank)
        yield cells(row)
