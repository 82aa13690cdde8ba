"""Reads real logs: a folder for each, with events.csv.gz (Unix seconds) and items.csv.gz."""

import csv
import gzip
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from app.records import Event, Item
from app.refit.shared import ITEM_COLUMNS, Descriptions
from app.sessions.visits import Visits
from app.settings import Settings
from app.store.fits import active_users
from app.store.ingest import record_events
from app.store.items import items_since, upsert_items
from app.store.log import read_visits
from app.store.migrate import open_database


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


def item_rows(folder: Path) -> list[dict[str, Any]]:
    return [
        {
            "item_id": row["item_id"],
            "title": row["title"] or None,
            "categories": [category for category in row["categories"].split("|") if category],
        }
        for row in _rows(folder / "items.csv.gz")
    ]


def load_log(folder: Path) -> tuple[Descriptions, Visits]:
    """The log as the worker would see it, by way of a throw-away database."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(open_database(f"sqlite:///{scratch}/log.db")) as database,
        database.write() as connection,
    ):
        upsert_items(connection, TypeAdapter(list[Item]).validate_python(item_rows(folder)))
        record_events(connection, TypeAdapter(list[Event]).validate_python(event_rows(folder)))
        visits = read_visits(connection, active_users(connection).keys, Settings().visit_rules)
        return Descriptions.of(items_since(connection, 0, *ITEM_COLUMNS)), visits
