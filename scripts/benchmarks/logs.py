"""Reads real logs: a folder for each, with events.csv.gz (Unix seconds) and items.csv.gz."""

import csv
import gzip
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from app.data.items import PostedItem
from app.data.recipe import Recipe
from app.data.records import Event, User
from app.models.corpus import Corpus
from app.store.corpus import read_corpus
from app.store.fits import active_users
from app.store.ingest import record_events
from app.store.items import upsert_items
from app.store.migrate import open_database
from app.store.snapshot import read_catalogue
from app.store.users import upsert_users
from benchmarks.memory import run_measured


def log_folders(data: Path) -> list[Path]:
    folders = sorted(file.parent for file in data.glob("**/events.csv.gz"))
    assert folders, f"no folder in {data} holds an events.csv.gz"
    return folders


def _rows(file: Path) -> list[dict[str, str]]:
    with gzip.open(file, "rt", encoding="utf-8", newline="") as text:
        return list(csv.DictReader(text))


def _is_rating(row: dict[str, str]) -> bool:
    return bool(row.get("value")) and row.get("event_type", "rating") == "rating"


def event_rows(folder: Path) -> list[dict[str, Any]]:
    return [
        {
            "user_id": row["user_id"],
            "item_id": row["item_id"],
            "timestamp": float(row["timestamp"]),
            "event_type": row.get("event_type") or None,
            "rating": float(row["value"]) if _is_rating(row) else None,
        }
        for row in _rows(folder / "events.csv.gz")
    ]


def user_rows(folder: Path) -> list[dict[str, Any]]:
    groups = {row["user_id"]: row.get("group_id") for row in _rows(folder / "events.csv.gz")}
    return [{"user_id": user, "group_id": group} for user, group in groups.items() if group]


def item_rows(folder: Path) -> list[dict[str, Any]]:
    return [
        {
            "item_id": row["item_id"],
            "title": row.get("title") or None,
            "categories": [name for name in row.get("categories", "").split("|") if name],
        }
        for row in _rows(folder / "items.csv.gz")
    ]


def import_log(url: str, folder: Path) -> None:
    for kind in ("items", "events"):
        run_measured(url, "import", kind, folder / f"{kind}.csv.gz")


def load_log(folder: Path, events: list[dict[str, Any]] | None = None) -> Corpus:
    """The log, or these events in its place, as the worker would see it by way of a database."""
    events = events or event_rows(folder)
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(open_database(f"sqlite:///{scratch}/log.db")) as database,
        database.write() as connection,
    ):
        upsert_items(connection, TypeAdapter(list[PostedItem]).validate_python(item_rows(folder)))
        record_events(connection, TypeAdapter(list[Event]).validate_python(events))
        upsert_users(connection, TypeAdapter(list[User]).validate_python(user_rows(folder)))
        catalogue, users = read_catalogue(connection), active_users(connection)
        return read_corpus(connection, catalogue, Recipe(), users=users, device="cpu")
