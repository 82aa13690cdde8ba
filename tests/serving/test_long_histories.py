"""An id with very many events costs a request no more than any other."""

import time
from types import SimpleNamespace

import numpy as np
import pytest

from app.data.history import WINDOW, histories_of
from app.serving import histories
from app.store import log
from app.store.users import read_user
from app.worker import pending
from tests.samples import HOUR, arrival, event, shop

EVENTS = 5_000


@pytest.fixture
def shared(service):
    """Its first events are its only ones on i00 to i04, and the rest are on i05 to i09."""
    shop(service)
    items = [f"i{n if n < 5 else 5 + n % 5:02}" for n in range(EVENTS)]
    service.post("/events", [event("shared", item, n * HOUR) for n, item in enumerate(items)])
    service.work()
    return service


@pytest.fixture
def rows_read(monkeypatch):
    counts, split = [], log.split_numbers

    def counting(*arguments):
        counts.append(len(numbers := split(*arguments)))
        return numbers

    monkeypatch.setattr(log, "split_numbers", counting)
    return counts


def unseen(service):
    return set(service.ids("/recommend/shared", objective="next", exclude_seen=True, n=99))


def test_a_list_reads_a_bounded_history_and_then_only_what_is_new(shared, rows_read):
    assert unseen(shared) == {f"i{n}" for n in range(10, 20)}
    assert max(rows_read) <= 1_000

    rows_read.clear()
    late = event("shared", "i11", -HOUR)
    shared.post("/events", [event("shared", "i10", EVENTS * HOUR), late])
    assert unseen(shared) == {f"i{n}" for n in range(12, 20)}
    assert max(rows_read) == 2


@pytest.mark.parametrize("by", ["time", "content"])
def test_sessions_come_in_pages(shared, by):
    whole = shared.get("/sessions/ada", by=by)["sessions"]
    pages = [shared.get("/sessions/ada", by=by, n=2, offset=start) for start in range(0, 40, 2)]
    assert [session for page in pages for session in page["sessions"]] == whole
    assert (len(pages[0]["sessions"]), pages[0]["total"]) == (2, len(whole))


def held_history(service, user):
    with service.service.reading() as (snapshot, connection):
        row, rules = read_user(connection, user), snapshot.recipe.visit_rules
        [history] = service.service.histories.read(connection, [row], rules).values()
        keys = np.array([row.key])
        return history, histories_of(log.read_log(connection, keys, rules), keys)[0]


def test_a_history_kept_up_to_date_equals_one_cut_from_the_whole_log(service):
    """Rows come in any order, with ties, retries, impressions and arrivals among them."""
    rng = np.random.default_rng(0)

    def some_events(count):
        drawn = rng.integers([3_000, 900, 6], size=(count, 3)).tolist()
        kinds = ("impression", "impression", "view", "like", "dislike", "rate")
        return [
            event("ada", item, hour * HOUR, event_type=kinds[k], rating=hour if k == 5 else None)
            for item, hour, k in drawn
        ]

    sent = some_events(900)
    for count in (0, 50, 100, 2_000, 1, 30, 1_500):
        sent += some_events(count)
        service.post("/events", sent)  # all but the last few are retries
        visit = arrival("ada", rng.integers(3_000, size=40).tolist(), rng.uniform(0, 900 * HOUR))
        service.post("/arrivals", visit | {"weights": [0, 2] * 20})
        held, whole = held_history(service, "ada")
        for part in ("items", "times", "types", "weights"):
            assert getattr(held.openings, part).tolist() == getattr(whole.openings, part).tolist()
        assert held.openings.is_first[50:].tolist() == whole.openings.is_first[50:].tolist()
        assert held.seen.tolist() == whole.seen.tolist()
        for part in ("items", "ratings"):
            assert getattr(held.opinions, part).tolist() == getattr(whole.opinions, part).tolist()
        assert held.weightless.items.tolist() == whole.weightless.items.tolist()
    assert len(held) == len(held.weightless) == WINDOW < len(held.seen)


def test_other_weights_are_applied_to_a_history_in_memory(shared, start_service):
    shared.post("/events", event("shared", "i10", event_type="ping"))
    assert "i10" not in unseen(shared)
    start_service(event_weights='{"ping": 0}')
    assert "i10" in unseen(shared)


def test_histories_in_memory_are_bounded_in_bytes(start_service, monkeypatch, rows_read):
    monkeypatch.setattr(histories, "MOST_BYTES", 60_000)
    service = start_service()
    lengths = {"short": 5, "brief": 5, "long": 900, "lengthy": 900}
    service.post(
        "/events", [event(u, n % 9, n) for u, count in lengths.items() for n in range(count)]
    )
    service.work()

    def is_read_again(user, after):
        for asked in (user, after):
            service.get(f"/recommend/{asked}")
        rows_read.clear()
        service.get(f"/recommend/{user}")
        return bool(rows_read)

    assert not is_read_again("short", after="brief")
    assert is_read_again("long", after="lengthy")


def test_its_refits_take_turns_with_rests_and_hold_up_nobody(shared, monkeypatch):
    monkeypatch.setattr(pending, "RESTING_ROWS", EVENTS)
    monkeypatch.setattr(pending, "REST_SECONDS_A_ROW", 1)
    for hour, expected in ((EVENTS, 0), (EVENTS + 1, 1)):
        shared.post("/events", [event(user, "i05", hour * HOUR) for user in ("shared", "ada")])
        assert shared.work()
        assert shared.get("/status")["pending_users"] == expected
    assert not shared.work()
    later = time.monotonic() + 2 * EVENTS
    monkeypatch.setattr(pending, "time", SimpleNamespace(monotonic=lambda: later))
    assert shared.work()
    assert shared.get("/status")["pending_users"] == 0
