import csv
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.files.cells import escape, unescape
from tests.conftest import Harness
from tests.samples import DAY, START, arrival, event, shop

KINDS = ("items", "users", "events", "arrivals", "merges", "scenarios", "erasures")
TEXTS = [
    "=1+1",
    "-7",
    "+x",
    "@a",
    "'=q",
    " padded ",
    "'tis",
    "a,b",
    'a"b',
    "a;=b",
    "007",
    "用户甲",
    "[x]",
    "a|b",
    "NULL",
    "100.0",
    "9.78014E+12",
]


@given(st.text("'=-+@ \ta\n", min_size=1, max_size=6))
def test_the_escape_is_undone(text):
    assert unescape(escape(text)) == text
    assert escape(text)[0] not in "=-+@ \t\n"


def fill(service):
    described = {"vector": [0.1, 0.2, 0.3], "published_at": "1908-07-14", "expires_at": START + 0.5}
    service.post(
        "/items",
        [{"item_id": t, "title": f"{t}\r\n\t", "categories": [t, "b"]} | described for t in TEXTS],
    )
    service.post("/items", {"item_id": "hidden", "available": False})
    service.post("/users", [{"user_id": t, "group_id": t} for t in TEXTS] + [{"user_id": "idle"}])
    details = {"weight": 0.1, "duration": 1e-3}
    service.post(
        "/events", [event(t, t, 0.000001, event_type=t, event_id=t, **details) for t in TEXTS]
    )
    service.post(
        "/events", [{"user_id": "now", "item_id": "unposted"}, event("gone", "007", event_id="e")]
    )
    service.post("/arrivals", arrival("007", TEXTS, weights=[0.5] * len(TEXTS), ended_at=START + 9))
    service.post("/arrivals", [arrival("007", [], DAY), arrival("007", ["-7"], 2 * DAY)])
    attributes = {"year": 1999, "price": 0.1, "new": True, "=name": "007", "tags": TEXTS}
    service.post("/items", {"item_id": "-7", "attributes": attributes | {"gone": 1}})
    service.post(
        "/users", {"user_id": "idle", "attributes": attributes, "filter": "-gone < user.year"}
    )
    service.put(
        "/scenarios/=home", {"filter": "gone = 1", "boosts": [{"filter": "new", "factor": 2}]}
    )
    service.post("/items", {"item_id": "-7", "attributes": {"gone": None}})
    service.post("/merges", {"user_id": "None", "into": "-7"})
    service.client.delete("/events", params={"user_id": "idle", "event_id": "withdrawn"})
    service.client.delete("/items/007")
    service.client.delete("/users/gone")


@pytest.mark.parametrize("extension", ["csv", "tsv.gz", "jsonl", "parquet", "parquet.gz"])
def test_export_then_import_moves_everything_from_sqlite(shell, service, tmp_path, extension):
    target, shell.url = shell.url, f"sqlite:///{tmp_path}/old.db"
    old = Harness(shell.url)
    fill(old)
    before = {kind: shell.stored(kind) for kind in KINDS}
    assert [len(rows) for rows in before.values()] == [18, 19, 18, 3, 1, 1, 4]
    for kind in KINDS:
        shell.run("export", kind, tmp_path / f"{kind}.{extension}")
    shell.url = target
    for kind in KINDS:
        shell.run("import", kind, tmp_path / f"{kind}.{extension}")
    assert {kind: shell.stored(kind) for kind in KINDS} == before
    assert service.get("/status") == old.get("/status")
    retries = [event("gone", "007"), event("idle", "007", event_id="withdrawn")]
    assert service.post("/events", retries)["stored"] == 0


def test_no_cell_of_an_export_starts_a_formula(shell, service, tmp_path):
    fill(service)
    for kind in KINDS:
        shell.run("export", kind, tmp_path / "out.csv")
        with (tmp_path / "out.csv").open(newline="", encoding="utf-8") as file:
            assert not [
                cell for row in csv.reader(file) for cell in row if cell[:1] in tuple("=+-@\t\r")
            ]


def test_models_lists_and_one_persons_data(shell, service):
    shop(service)
    service.work()
    assert shell.stored("models")[0] == {"user_id": "ada"} | service.get("/users/ada")["model"]
    listed = [row["item_id"] for row in shell.stored("recommendations") if row["user_id"] == "bob"]
    assert listed == service.ids("/recommend/bob")
    held = json.loads(shell.run("export", "--user", "bob"))
    assert [row["exported"] for row in held.pop("lists")] == [True, False]
    assert {kind: len(rows) for kind, rows in held.items()} == {
        **{"users": 1, "merges": 0, "events": 0, "arrivals": 30, "models": 1, "recommendations": 10}
    }
    assert {row["user_id"] for rows in held.values() for row in rows} == {"bob"}


def test_erased_events_stay_erased_but_the_person_may_return(shell, service):
    content = f"user_id,item_id,timestamp\nada,a,{START}\nbob,a,{START}\n"
    shell.load("events", content)
    retried = {"user_id": "ada", "items": ["a"], "event_id": "e1"}
    service.post("/arrivals", retried)
    service.client.delete("/users/ada")
    assert "Stored 0" in shell.load("events", content)
    assert service.post("/arrivals", retried) == {"stored": 0, "duplicates": 1}
    assert service.client.get("/users/ada").status_code == 404
    assert (
        service.post("/events", [event("ada", "b"), {"user_id": "ada", "item_id": "a"}])["stored"]
        == 1
    )
    assert service.get("/users/ada")["events"] == 1


def test_prune_removes_old_rows_and_what_was_fitted_on_them(shell, service):
    service.post("/events", [event("old", "a"), event("both", "a"), event("both", "b", 9 * DAY)])
    service.post("/arrivals", [arrival("both", ["a", "b"]), arrival("both", ["a", "b"], 8 * DAY)])
    service.work()
    with pytest.raises(SystemExit, match="in the future"):
        shell.run("prune", "--before", "2999-01-01")
    assert "Deleted 3" in shell.run("prune", "--before", "2026-01-05")
    service.work()
    user, status = service.get("/users/both"), service.get("/status")
    assert (user["events"], user["visits"], user["model"]["visits"]) == (3, 2, 2)
    assert (status["users"], status["events"], status["pending_users"]) == (1, 3, 0)


@pytest.mark.parametrize("vector", ["1|2", "4|3|2|1"], ids=["another dimension", "the same"])
def test_replacing_vectors_mixes_no_spaces(shell, service, vector):
    shop(service)
    service.work()
    before, content = service.get("/recommend/ada"), "item_id,vector\n"
    content += "".join(f"i{n:02},{vector}\n" for n in range(15))
    if vector == "1|2":
        with pytest.raises(SystemExit, match="--replace-vectors"):
            shell.load("items", content)
    shell.load("items", content, "--replace-vectors")
    assert service.get("/recommend/ada") == before
    assert service.work()
    assert len(service.get("/users/ada")["model"]["utility"]) == len(vector.split("|"))
    assert service.get("/items/i19")["vector_source"] != "supplied"
