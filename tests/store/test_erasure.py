import time
from pathlib import Path

import pytest

from app.files import importing
from app.store import sqlite
from tests.cli.test_commands import eventually
from tests.samples import DAY, START, arrival, event

LOG = "user_id,item_id,timestamp\n" + "".join(f"ada,a,{START + n}\n" for n in range(30))
USERS = f"user_id,group_id,arm,assigned_at\nada,7b,old,{START}\nbob,7b,,\n"


def is_known(service, user="ada"):
    return service.client.get(f"/users/{user}").is_success


@pytest.mark.parametrize("batches_before", [0, 1])
def test_an_erasure_during_an_import_holds(shell, service, monkeypatch, batches_before):
    batches = importing._batches

    def interrupted(rows):
        for number, batch in enumerate(batches(rows)):
            if number == batches_before:
                service.client.delete("/users/ada")
            yield batch

    monkeypatch.setattr(importing, "MAX_BATCH", 10)
    monkeypatch.setattr(importing, "_batches", interrupted)
    assert "erasure" in shell.load("events", LOG)
    assert not is_known(service)


def test_a_user_who_was_pruned_and_then_erased_stays_out(shell, service):
    shell.load("events", LOG)
    shell.run("prune", "--before", START + DAY)
    assert service.client.delete("/users/ada").json() == {"deleted": False}
    assert "Stored 0" in shell.load("events", LOG)
    assert service.post("/arrivals", arrival("ada", ["b"]))["stored"] == 0
    assert not is_known(service)


def test_a_row_dated_ahead_stays_out_too(service):
    ahead = {"user_id": "ada", "item_id": "a", "timestamp": time.time() + 3_600}
    service.post("/events", ahead)
    service.client.delete("/users/ada")
    assert service.post("/events", ahead)["stored"] == 0


def test_a_users_file_waits_for_a_newer_event(shell, service):
    shell.load("users", USERS)
    service.client.delete("/users/ada")
    assert "Stored 1" in shell.load("users", USERS)
    assert not is_known(service)
    service.post("/users", {"user_id": "ada"})
    shell.load("users", USERS)
    assert service.get("/users/ada")["group_id"] is None
    service.post("/events", {"user_id": "ada", "item_id": "a"})
    shell.load("users", USERS)
    ada, _ = shell.stored("users")
    assert ada["group_id"] == "7b"
    assert ada["assigned_at"] > ada["erased_at"]


def test_a_user_who_came_back_moves_to_another_database(shell, service, tmp_path):
    service.client.delete("/users/ada")
    service.post("/users", {"user_id": "ada", "group_id": "8c"})
    before = shell.stored("users")
    for kind in ("erasures", "users"):
        shell.run("export", kind, tmp_path / f"{kind}.csv")
        shell.run("import", kind, tmp_path / f"{kind}.csv")
        shell.run("import", kind, tmp_path / f"{kind}.csv", database_url=f"sqlite:///{tmp_path}/n")
    assert shell.stored("users") == shell.stored("users", database_url=f"sqlite:///{tmp_path}/n")
    assert shell.stored("users") == before


def test_imported_erasures_are_carried_out_on_an_older_copy(shell, service, tmp_path):
    copy = {"database_url": f"sqlite:///{tmp_path}/copy.db"}
    service.post("/events", [event(user, "a") for user in ("ada", "bob", "cy")])
    shell.run("export", "events", tmp_path / "events.csv")
    for user in ("ada", "bob"):
        service.client.delete(f"/users/{user}")
    shell.run("export", "erasures", tmp_path / "erasures.csv")
    with (tmp_path / "events.csv").open("a") as file:
        file.write(f"bob,later,{time.time()}\n")
    shell.run("import", "events", tmp_path / "events.csv", **copy)
    assert "Erased 2 users" in shell.run("import", "erasures", tmp_path / "erasures.csv", **copy)
    left = [(row["user_id"], row["item_id"]) for row in shell.stored(**copy)]
    assert left == [("bob", "later"), ("cy", "a")]


def test_an_erased_id_leaves_sqlites_files(sqlite_service, monkeypatch):
    service, path = sqlite_service, sqlite_service.database.backend.path
    monkeypatch.setattr(sqlite, "_RETRY_SECONDS", 0.05)

    def is_on_disk(name):
        return any(name.encode() in Path(f"{path}{end}").read_bytes() for end in ("", "-wal"))

    service.post("/events", [event(user, "a") for user in ("ada@home", "bob@home", "cy@home")])
    service.database.flush_deletions()
    assert is_on_disk("ada@home")
    service.client.delete("/users/ada@home")
    assert not is_on_disk("ada@home")
    with service.service.reading():  # as an export does
        service.client.delete("/users/bob@home")
    eventually(lambda: not is_on_disk("bob@home"))
