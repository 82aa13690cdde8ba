"""Databases frozen by scripts/freeze_database.py, opened by this release."""

import gzip
import io
import json
from contextlib import closing
from hashlib import blake2b
from pathlib import Path

import numpy as np
import pytest
from sqlalchemy import MetaData

from app.store.database import Database
from app.store.migrate import HEAD, VERSION_TABLE, upgrade

pytestmark = pytest.mark.empty_database

FROZEN = sorted((Path(__file__).parents[1] / "releases").glob("*.json.gz"))
# These are worked out for each request.
RENEWED = {
    "list_id",
    "message",
    "expected_visits_next_7_days",
    "return_chance_7_days",
    "return_chance_28_days",
    "forecast_from",
}


def assert_holds(new, old):
    """Replies may have gained fields."""
    if isinstance(old, dict):
        for name in old.keys() - RENEWED:
            assert_holds(new[name], old[name])
    elif isinstance(old, list):
        for pair in zip(new, old, strict=True):
            assert_holds(*pair)
    else:
        assert new == pytest.approx(old, abs=1e-4)


def test_this_schema_is_frozen():
    assert FROZEN[-1].name == f"{HEAD}.json.gz"


def read(file):
    def decode(value):
        return bytes.fromhex(value["hex"]) if "hex" in value else value

    return json.loads(gzip.decompress(file.read_bytes()), object_hook=decode)


def restore(database_url, revision, frozen):
    with closing(Database(database_url)) as database, database.write() as connection:
        upgrade(connection, revision)
        schema = MetaData()
        schema.reflect(connection, only=lambda name, _: name != VERSION_TABLE)
        for name, table in schema.tables.items():
            connection.execute(table.delete())
            if rows := frozen["tables"][name]:
                connection.execute(table.insert(), rows)
        if not database.is_sqlite:  # which counts on from the highest key by itself
            for table, key in (("users", "key"), ("generations", "id")):
                sequence = f"pg_get_serial_sequence('{table}', '{key}')"
                connection.exec_driver_sql(f"SELECT setval({sequence}, max({key})) FROM {table}")


@pytest.mark.parametrize("file", FROZEN, ids=lambda file: file.name)
def test_an_older_database_opens_whole(database_url, start_service, file):
    frozen = read(file)
    restore(database_url, file.name.partition(".")[0], frozen)
    service = start_service(**{"utility_weight": 1} if file.name < "0003" else {})  # as it was then
    for path, reply in frozen["replies"].items():
        assert_holds(service.client.get(path).json(), reply)
    # Identities and erasures still match, so a retry stores nothing.
    for path in ("/events", "/arrivals"):
        assert service.post(path, frozen["writes"][path])["stored"] == 0

    assert service.work() == (file.name < "0006")  # to fit the models that came later
    assert not service.work()
    service.post("/events", {"user_id": "ada", "item_id": 4})
    for step in (service.work, service.refit, service.train):
        step()
        assert service.get("/users/ada")["model"]["visits"] == 8
        assert service.get("/recommend/ada")["source"] == "personal"
        assert service.get("/status")["last_error"] is None


def test_the_settings_of_the_first_schemas_models_become_the_stored_ones(
    database_url, start_service
):
    frozen = read(FROZEN[0])
    returns, training = frozen["tables"]["generations"]
    rules = {"event_weights": {"impression": 0.0, "ping": 0.5}, "gap": 90_000_000}
    returns["recipe"], training["recipe"] = json.dumps(["paper", rules]), "time"
    restore(database_url, "0001", frozen)
    service = start_service()
    assert service.snapshot().recipe.model_dump() == {
        "estimator": "paper",
        "visit_gap_minutes": 1.5,
        "event_weights": {"ping": 0.5},
        "sessions": "time",
    }
    assert not service.work_on_transformer()


def test_the_first_schemas_transformer_is_trained_anew_while_the_rest_serve(
    database_url, start_service
):
    frozen = read(FROZEN[0])
    [part] = (row for row in frozen["tables"]["generation_parts"] if row["generation"] == 2)
    arrays, file = dict(np.load(io.BytesIO(part["data"]))), io.BytesIO()
    np.savez(file, **arrays | {".verdict.beats_quick": True})
    part["data"] = file.getvalue()
    restore(database_url, "0001", frozen)
    service = start_service(utility_weight=1)
    path = "/recommend/ada?objective=balanced"
    assert_holds(service.client.get(path).json(), frozen["replies"][path])
    assert service.get("/status")["transformer"] is None
    assert service.work_on_transformer()
    assert service.get("/status")["transformer"] is not None


def test_the_first_schemas_event_ids_and_erasures_still_hold(database_url, start_service):
    def digest(text):
        return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), signed=True)

    frozen = read(FROZEN[0])
    tables = frozen["tables"]
    row = tables["events"][0]
    row.update(event_id="order-1", identity=digest("order-1"))
    [user] = (user["user_id"] for user in tables["users"] if user["key"] == row["user_key"])
    [item] = (item["item_id"] for item in tables["items"] if item["key"] == row["item_key"])
    for erased in ("erased", user):  # the second has come back
        mark = digest(f"{erased}\0events\0{digest('order-0')}")
        tables["erasures"].append({"user_mark": digest(erased), "row_mark": mark})
    restore(database_url, "0001", frozen)
    service = start_service()

    def is_stored(user_id, item_id, **more):
        return service.post("/events", {"user_id": user_id, "item_id": item_id, **more})["stored"]

    assert not is_stored(user, item, event_id="order-1")
    assert is_stored(user, "another line", event_id="order-1")
    assert not is_stored("erased", "a", event_id="order-0")
    assert not is_stored(user, "a", event_id="order-0")
    assert not is_stored("erased", "pruned before", timestamp=1_700_000_000)
    assert is_stored(user, "since they came back", timestamp=1_780_000_000)
    assert is_stored("erased", "a")


def test_stored_impressions_and_dislikes_take_on_their_meaning(database_url, start_service):
    frozen = read(FROZEN[0])
    tables = frozen["tables"]
    unposted = next(item for item in tables["items"] if not item["posted"])
    key, [catalogue], [event, *_] = len(tables["items"]), tables["catalogue"], tables["events"]
    tables["items"].append(unposted | {"key": key, "item_id": "banner"})
    catalogue.update(item_count=key + 1, curated=False)
    later = event | {"time": event["time"] + 10**13}
    tables["events"].append(later | {"identity": 1, "item_key": key, "event_type": "impression"})
    tables["events"].append(later | {"identity": 2, "item_key": 0, "event_type": "dislike"})
    [user_id] = (user["user_id"] for user in tables["users"] if user["key"] == event["user_key"])
    restore(database_url, "0001", frozen)
    service = start_service()
    assert set(service.ids("/recommend/stranger")) == {"0", "1", "2", "4"}
    assert set(service.ids(f"/recommend/{user_id}")) == {"1", "2", "4"}
