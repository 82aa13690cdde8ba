"""What each model stores, and what it gets from the store."""

import pytest

from app import times
from app.data.events import UNTYPED, type_code
from app.data.openings import Openings
from app.models.quick.model import QuickModel
from app.worker.schedule import generation_is_due
from tests.samples import DAY, arrival, event, shop


def test_a_model_gets_every_event_with_its_type_and_weight(start_service, monkeypatch):
    service = start_service(event_weights='{"买": 5}')
    kinds = (
        {"event_type": "买"},
        {"event_type": "view", "weight": 2},
        {"event_type": "impression"},
        {},
    )
    service.post("/events", [event("ada", n, n, **kind) for n, kind in enumerate(kinds)])
    service.post("/arrivals", arrival("ada", [0], DAY, weights=[3]))
    logs, fit = [], QuickModel.fit
    monkeypatch.setattr(QuickModel, "fit", lambda c, m: logs.append(c.log) or fit(c, m))
    service.work()

    [log] = logs
    openings = Openings.of(log.visits)
    assert openings.types.tolist() == [type_code("买"), type_code("view"), UNTYPED, UNTYPED]
    assert openings.weights.tolist() == [5, 2, 1, 3]
    assert (log.weightless.items, log.weightless.types) == ([2], [type_code("impression")])


@pytest.mark.parametrize(
    ("name", "sources"),
    [("quick", ["personal", "popular"]), ("returns", ["popular", "personal"])],
)
def test_one_in_another_format_is_rebuilt_while_the_others_serve(
    service, start_service, name, sources
):
    def served_by(api):
        return [api.get("/recommend/ada", objective=o)["source"] for o in ("utility", "next")]

    shop(service)
    service.work()
    service.sql(f"UPDATE artefacts SET format = 0 WHERE name = '{name}'")
    upgraded = start_service()
    assert served_by(upgraded) == sources
    assert upgraded.client.get("/dashboard/user?id=ada").status_code == 200
    assert upgraded.work()
    assert served_by(upgraded) == ["personal", "personal"]


def test_a_described_item_that_comes_back_is_placed_again(service):
    rows = [{"item_id": name, "categories": ["c"]} for name in "ab"]
    service.post("/items", [*rows, {"item_id": "hidden", "categories": ["c"], "available": False}])
    service.work()
    service.post("/items", {"item_id": "hidden", "available": True})
    with service.database.read() as connection:
        assert generation_is_due(connection, times.now() + times.HOUR)
    service.refit()
    assert service.ids("/similar/hidden") == ["a", "b"]


@pytest.mark.parametrize("by_file", [False, True], ids=["over HTTP", "--replace-vectors"])
def test_a_process_that_starts_before_the_refit_keeps_to_the_replaced_vectors(
    service, start_service, shell, by_file
):
    item_ids = shop(service)
    service.work()
    before = service.get("/recommend/ada")
    if by_file:
        content = "item_id,vector\n" + "".join(f"{item},1|2|3|4\n" for item in item_ids)
        shell.load("items", content, "--replace-vectors")
    else:
        service.post("/items", [{"item_id": item, "vector": [1, 2]} for item in item_ids])
    assert start_service().get("/recommend/ada") == before
    assert service.work()
    assert service.sql("SELECT count(*) FROM replaced_vectors") == 0
    after = service.get("/recommend/ada", objective="utility")
    assert len({item["score"] for item in after["items"]}) == 1


def test_a_deleted_item_that_was_opened_still_teaches_the_models(service):
    users = [f"u{number}" for number in range(30)]
    pairs = [("gone", "sequel") if n % 2 else ("other", "another") for n in range(30)]
    for step in (0, 1):
        rows = zip(users, pairs, strict=True)
        service.post("/events", [event(user, pair[step], step) for user, pair in rows])
    service.post("/events", event("fan", "gone"))
    service.client.delete("/items/gone")
    service.work()
    for objective in ("utility", "next"):
        reply = service.get("/recommend/fan", objective=objective, n=1)
        assert (reply["source"], reply["items"][0]["item_id"]) == ("personal", "sequel")
