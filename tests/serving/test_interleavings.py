"""Each test runs a second party at one chosen point of the first's work, so none relies on luck."""

import asyncio
import threading

import pytest

from app import times
from app.serving import histories, lists
from app.serving import service as service_module
from app.serving.batcher import Batcher
from app.serving.queues import Queues, appender_of
from app.serving.requests import Asked
from app.store.erasure import prune
from app.store.ingest import record_events
from tests.samples import DAY, HOUR, START, event, shop


@pytest.fixture
def fitted(service):
    shop(service)
    service.work()
    return service


@pytest.fixture
def once_after(monkeypatch):
    """Runs an action when a function next returns, and checks that it came to that."""
    waiting = []

    def arrange(module, name, action):
        function = getattr(module, name)
        waiting.append(action)

        def interrupted(*arguments):
            result = function(*arguments)
            monkeypatch.setattr(module, name, function)
            waiting.remove(action)
            action()
            return result

        monkeypatch.setattr(module, name, interrupted)

    yield arrange
    assert not waiting


def unseen(service, user="ada"):
    return set(service.ids(f"/recommend/{user}", exclude_seen=True, n=99))


@pytest.mark.parametrize("overtaken", [False, True], ids=["alone", "overtaken by a later request"])
def test_a_history_read_before_a_write_is_not_served_after_it(fitted, once_after, overtaken):
    def write():
        fitted.post("/events", event("ada", "i15"))
        assert not overtaken or "i15" not in unseen(fitted)

    once_after(histories, "read_log", write)
    assert "i15" in unseen(fitted)
    assert "i15" not in unseen(fitted)


def test_a_user_erased_during_a_read_is_a_stranger_after_it(fitted, once_after):
    once_after(histories, "read_log", lambda: fitted.client.delete("/users/ada"))
    assert fitted.get("/recommend/ada", objective="next")["source"] == "personal"
    assert fitted.get("/recommend/ada", objective="next")["source"] == "population"
    fitted.post("/events", {"user_id": "ada", "item_id": "i15"})
    assert len(unseen(fitted)) == 19


def test_a_request_overtaken_by_a_new_generation_mixes_nothing(fitted, once_after):
    def publish():
        fitted.post("/items", [{"item_id": f"i{i:02}", "vector": [1, i]} for i in range(20)])
        fitted.refit()
        fitted.get("/status")

    once_after(service_module, "read_versions", publish)
    assert fitted.get("/recommend/ada") == fitted.get("/recommend/ada")


def test_a_slow_request_does_not_turn_the_catalogue_back(fitted, once_after):
    def hide():
        fitted.post("/items", [{"item_id": "i15", "available": False}, {"item_id": "new"}])
        fitted.get("/status")

    once_after(service_module, "read_versions", hide)
    assert unseen(fitted) & {"i15", "new"} == {"new"}


def test_a_snapshot_in_use_is_not_changed_by_the_next(fitted):
    catalogue = fitted.snapshot().catalogue
    before = catalogue.vectors.take(catalogue.id_order).copy()
    fitted.post("/items", [{"item_id": name, "vector": [1, 2, 3, 4]} for name in ("i03", "new")])
    assert fitted.snapshot().catalogue.key_of("new") == 20
    assert catalogue.key_of("new") is None
    assert (catalogue.vectors.take(catalogue.id_order) == before).all()


def test_a_database_that_went_back_is_read_afresh(fitted):
    fitted.post("/items", {"item_id": "lost", "vector": [1, 1, 1, 1]})
    assert "lost" in unseen(fitted)
    fitted.sql("DELETE FROM items WHERE item_id = 'lost'")
    fitted.sql("UPDATE catalogue SET version = version - 1, item_count = item_count - 1")
    assert "lost" not in unseen(fitted)


def test_an_arm_does_not_bring_back_a_user_erased_during_an_export(start_service, once_after):
    service = start_service(experiment="utility,next")
    shop(service)
    once_after(lists, "make", lambda: service.client.delete("/users/ada"))
    lists.recommend_in_bulk(service.service, ["ada", "bob"], Asked({}))
    assert service.client.get("/users/ada").status_code == 404
    assert service.get("/users/bob")["arm"] is not None


def test_a_prune_is_seen_even_where_new_rows_make_up_the_count(fitted):
    rows = [event("long", "i15", 0)] + [event("long", "i16", HOUR + n) for n in range(1_100)]
    fitted.post("/events", rows)
    assert unseen(fitted, "long") & {"i15", "i17"} == {"i17"}
    sum(prune(fitted.database, (START + 1) * times.SECOND))
    fitted.post("/events", event("long", "i17", DAY))
    assert unseen(fitted, "long") & {"i15", "i17"} == {"i15"}


def append_while_held(service, batches, record=record_events):
    """The first batch is held in its transaction until the others have queued behind it."""
    entered, release, written = threading.Event(), threading.Event(), []

    def held(connection, rows):
        entered.set()
        assert release.wait(10)
        written.append(len(rows))
        return record(connection, rows)

    async def send():
        appender = appender_of(service.database, held)
        requests = [asyncio.create_task(appender.submit(batches[0]))]
        await asyncio.to_thread(entered.wait)
        requests += [asyncio.create_task(appender.submit(batch)) for batch in batches[1:]]
        await asyncio.sleep(0)
        release.set()
        return await asyncio.gather(*requests, return_exceptions=True)

    return asyncio.run(send()), written


def rows(items):
    return [{"user_id": "ada", "item_id": item, "timestamp": 1} for item in items]


def test_requests_that_share_a_transaction_each_get_their_count(service):
    counts, written = append_while_held(
        service, [rows(items) for items in ("a", "abc", "c", "", "cdef")]
    )
    assert (counts, written) == ([1, 2, 0, 0, 3], [1, 8])


def test_a_failed_transaction_stores_nothing_and_its_requests_are_tried_alone(service):
    def fail_second(connection, batch):
        stored = record_events(connection, batch)
        return stored if len(batch) == 1 else 1 / 0

    counts, _ = append_while_held(service, [rows("a"), rows("b"), rows("cd")], fail_second)
    assert [type(count) for count in counts] == [int, int, ZeroDivisionError]
    assert (counts[1], service.get("/status")["events"]) == (1, 2)


def test_lists_asked_for_together_are_each_their_own_and_share_no_mistake(fitted):
    asks = [
        ("ada", {"n": 3}),
        ("bob", {"scenario": "typo"}),
        ("ada", {"n": 4, "exclude_seen": True}),
        ("stranger", {"category": ["odd"]}),
        ("cy", {"objective": "utility"}),
    ]

    async def send(chosen):
        queues = Queues(fitted.service)
        wanted = (lists.Wanted(user, [Asked(parameters)]) for user, parameters in chosen)
        return await asyncio.gather(*map(queues.lists, wanted), return_exceptions=True)

    sound = [asks[0], *asks[2:]]
    alone = [fitted.ids(f"/recommend/{user}", **parameters) for user, parameters in sound]
    first, mistake, *others = asyncio.run(send(asks))
    assert "no scenario" in str(mistake)
    for pages in ([first, *others], asyncio.run(send(sound))):
        assert [[item["item_id"] for item in one.made.items] for [one] in pages] == alone


def test_a_slow_batch_holds_up_no_later_one():
    release = threading.Event()

    def do(jobs):
        return [job == "quick" or release.wait(10) for job in jobs]

    async def send():
        batcher = Batcher(do, len, most=1, patience=0.01)
        slow = asyncio.create_task(batcher.submit("slow"))
        await asyncio.sleep(0)
        await batcher.submit("quick")
        release.set()
        return await slow

    assert asyncio.run(send())
