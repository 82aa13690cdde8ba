"""An id with very many events costs a request no more than any other."""

import pytest

from app.store import log
from tests.samples import HOUR, event, shop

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
