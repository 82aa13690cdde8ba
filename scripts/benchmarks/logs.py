"""Reads real logs: a folder for each, with events.csv.gz (Unix seconds) and items.csv.gz."""

import csv
import gzip
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from app.arrays import Ints
from app.data.records import Event, Item, User
from app.data.visits import Visits
from app.models.descriptions import Descriptions
from app.settings import Settings
from app.store.fits import active_users
from app.store.ingest import record_events
from app.store.items import upsert_items
from app.store.migrate import open_database
from app.store.users import group_numbers, upsert_users
from app.worker.loading import load_visits, read_descriptions


def log_folders(data: Path) -> list[Path]:
    return sorted(file.parent for file in data.glob("**/events.csv.gz"))


def _rows(file: Path) -> list[dict[str, str]]:
    with gzip.open(file, "rt", encoding="utf-8", newline="") as text:
        return list(csv.DictReader(text))


def event_rows(folder: Path) -> list[dict[str, Any]]:
    return [
        {"user_id": row["user_id"], "item_id": row["item_id"], "timestamp": int(row["timestamp"])}
        for row in _rows(folder / "events.csv.gz")
    ]


def user_rows(folder: Path) -> list[dict[str, Any]]:
    groups = {row["user_id"]: row.get("group_id") for row in _rows(folder / "events.csv.gz")}
    return [{"user_id": user, "group_id": group} for user, group in groups.items() if group]


def item_rows(folder: Path) -> list[dict[str, Any]]:
    return [
        {
            "item_id": row["item_id"],
            "title": row["title"] or None,
            "categories": [category for category in row["categories"].split("|") if category],
        }
        for row in _rows(folder / "items.csv.gz")
    ]


def load_log(folder: Path) -> tuple[Descriptions, Visits, Ints]:
    """The log and its users' groups as the worker would see them, by way of a database."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(open_database(f"sqlite:///{scratch}/log.db")) as database,
        database.write() as connection,
    ):
        upsert_items(connection, TypeAdapter(list[Item]).validate_python(item_rows(folder)))
        record_events(connection, TypeAdapter(list[Event]).validate_python(event_rows(folder)))
        upsert_users(connection, TypeAdapter(list[User]).validate_python(user_rows(folder)))
        visits = load_visits(connection, active_users(connection), Settings().visit_rules)
        return read_descriptions(connection), visits, group_numbers(connection, visits.user_keys)
