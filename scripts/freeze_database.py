"""Saves a small database of this release's schema, which every later release must open whole.

Run it once for each release that changes the schema, and commit the file that it writes.
"""

import gzip
import json
import tempfile
from contextlib import closing
from pathlib import Path

from sqlalchemy import select

from app.cli.local import local_service
from app.simulation.client import call
from app.store.migrate import HEAD, open_database
from app.store.tables import metadata

FOLDER = Path(__file__).parents[1] / "tests/releases"
START = 1_767_225_600
WRITES = {
    "/items": [
        {
            "item_id": i,
            "vector": [1, i],
            "title": f"Part {i}",
            "categories": ["a"],
            "attributes": {"year": 1990 + i},
        }
        for i in range(4)
    ],
    "/users": [
        {
            "user_id": "ada",
            "group_id": "7b",
            "attributes": {"from": 1991},
            "filter": 'year >= user."from"',
        }
    ],
    "/merges": [{"user_id": "cookie", "into": "ada"}],
    "/events": [
        {"user_id": user, "item_id": day % 5, "timestamp": START + day * 86_400, "duration": 9}
        for user in ("ada", "用户甲", "erased")
        for day in range(6)
    ]
    + [
        {"user_id": "erased", "item_id": 0, "event_id": "order-1"},
        {"user_id": "bob", "item_id": 2, "timestamp": START, "event_id": "order-2"},
        {"user_id": "bob", "item_id": 0, "timestamp": START, "rating": 4.5},
        {"user_id": "bob", "item_id": 1, "timestamp": START, "event_type": "dislike"},
        {"user_id": "bob", "item_id": "shown", "timestamp": START, "event_type": "impression"},
    ],
    "/arrivals": [{"user_id": "ada", "items": [1, 2], "weights": [1, 2], "timestamp": START - 9}],
}
READS = [
    "/users/ada",
    "/users/用户甲",
    "/users/cookie",
    "/items/1",
    "/scenarios/home",
    "/sessions/ada",
    "/recommend/ada?objective=balanced",
    "/recommend/bob?objective=next",
    "/experiments/e",
    "/status",
]


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        url = f"sqlite:///{scratch}/frozen.db"
        with local_service(url) as service:
            for path, rows in WRITES.items():
                call(service.client, "POST", path, json=rows)
            call(service.client, "PUT", "/scenarios/home", json={"filter": "year > 1990"})
            for path in ("/users/erased", "/items/3"):
                call(service.client, "DELETE", path)
            call(
                service.client,
                "POST",
                "/experiments",
                json={"name": "e", "arms": {"a": {}, "b": {"n": 1}}},
            )
            call(service.client, "GET", "/recommend/bob")
            call(service.client, "POST", "/experiments/e/end")
            for model in ("returns", "next"):
                call(service.client, "POST", f"/refit?wait=true&model={model}")
            replies = {path: call(service.client, "GET", path) for path in READS}
            del replies["/status"]["problems"]  # they depend on the moment
        with closing(open_database(url)) as database, database.read() as connection:
            tables = {
                name: [
                    row._asdict()
                    for row in connection.execute(select(*(c for c in table.c if not c.computed)))
                ]
                for name, table in metadata.tables.items()
            }
    frozen = {"writes": WRITES, "replies": replies, "tables": tables}
    text = json.dumps(frozen, default=lambda data: {"hex": data.hex()})
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / f"{HEAD}.json.gz").write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    main()
