"""system2 export"""

import json
from collections.abc import Iterator
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import get_args

from app.cli.start import start, unwind_on_sigterm
from app.errors import OperatorError
from app.files.columns import COLUMNS
from app.files.exporting import Row, as_record, export_rows, replacing
from app.models.device import use_one_blas_thread
from app.models.returns.model import ReturnsModel
from app.models.returns.user_model import UserModel
from app.progress import progress_bar
from app.recommend.request import Objective
from app.serving import lists
from app.serving.lookups import model_reply
from app.serving.replies import Recommendation
from app.serving.requests import Asked, resolved
from app.serving.service import Service
from app.store import dump
from app.store.aliases import standing_id
from app.store.jobs import request_generation
from app.store.users import read_user, user_ids_after

PERSONAL = ("users", "merges", "events", "arrivals", "models", "recommendations")
USERS_AT_ONCE = 200


def run(
    kind: str | None,
    file: Path | None,
    user: str | None,
    n: int | None,
    objective: Objective | None,
    scenario: str | None,
) -> None:
    if objective not in (None, *get_args(Objective)):
        raise OperatorError(f"--objective takes one of {', '.join(get_args(Objective))}")
    if user is not None and file is None and kind not in COLUMNS:  # export --user ID [FILE]
        kind, file = None, Path(kind) if kind else None
    elif kind not in COLUMNS or file is None:
        raise OperatorError(f"export takes one of {', '.join(COLUMNS)} and a file, or --user ID")
    elif user is not None and kind not in PERSONAL:
        raise OperatorError(f"{kind} do not belong to a user")
    unwind_on_sigterm(exit_code=143)
    use_one_blas_thread()
    settings, database = start()
    named = {"n": n, "objective": objective, "scenario": scenario}
    request = Asked({name: value for name, value in named.items() if value is not None})
    with database.read() as connection:
        service = Service(database, settings.served_list_defaults(connection))
        deals_arms = (
            resolved(service, connection, request).objective is None and kind == "recommendations"
        )
        user = user and standing_id(connection, user)
        if deals_arms:
            settings.check_experiment(connection)
        if user is not None and read_user(connection, user) is None:
            raise OperatorError(f"nothing is held on the user {user!r}")
    if kind and file:
        _write(file, kind, _rows(service, kind, user, request))
        if deals_arms and user is None and service.defaults.experiment:
            request_generation(database, "returns")  # a large comparison is made with each one
    elif user is not None:
        _write_personal(file, service, user, request)


def _write(file: Path, kind: str, rows: Iterator[Row]) -> None:
    with closing(rows):  # type: ignore[type-var]
        numbers = count()
        counted = (row for row, _ in zip(rows, numbers, strict=False))
        export_rows(file, kind, progress_bar("writing", counted, unit=" rows"))
    print(f"Wrote {next(numbers):,} {kind} to {file}.")


def _write_personal(file: Path | None, service: Service, user: str, request: Asked) -> None:
    rows = {kind: _rows(service, kind, user, request) for kind in PERSONAL}
    rows["recommendations"] = _list_rows(lists.preview(service, user, request))
    held = {kind: [as_record(kind, row) for row in rows[kind]] for kind in PERSONAL}
    text = json.dumps(held, indent=1)
    if file is None:
        print(text)
    else:
        with replacing(file) as out:
            out.write(text.encode())


def _rows(service: Service, kind: str, user: str | None, request: Asked) -> Iterator[Row]:
    if kind == "models":
        yield from _models(service, user)
    elif kind == "recommendations":
        for user_ids in _user_batches(service) if user is None else [[user]]:
            for reply in lists.recommend_in_bulk(service, user_ids, request):
                yield from _list_rows(reply)
    else:
        with service.database.read() as connection:
            yield from getattr(dump, f"dump_{kind}")(connection, user)


def _models(service: Service, user: str | None) -> Iterator[Row]:
    with service.reading() as (snapshot, connection):
        if (returns := snapshot.models.get(ReturnsModel)) is None:
            return
        for user_id, fit, fitted_at in dump.dump_fits(
            connection, snapshot.versions.generation, user
        ):
            model = model_reply(UserModel.from_bytes(fit, returns.dimensions), fitted_at)
            row = {**model, "user_id": user_id, "fitted_at": fitted_at}
            yield tuple(row[name] for name in COLUMNS["models"])


def _user_batches(service: Service) -> Iterator[list[str]]:
    last = ""
    while True:
        with service.database.read() as connection:
            user_ids = list(user_ids_after(connection, last, USERS_AT_ONCE))
        if not user_ids:
            return
        yield user_ids
        last = user_ids[-1]


def _list_rows(reply: Recommendation) -> Iterator[Row]:
    for rank, item in enumerate(reply["items"], 1):
        row = {**reply, **item, "rank": rank}
        yield tuple(row[name] for name in COLUMNS["recommendations"])
