"""Reads real logs: a folder for each, with events.csv.gz (Unix seconds) and items.csv.gz."""

import csv
import gzip
from pathlib import Path
from typing import Any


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
