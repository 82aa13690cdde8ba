from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.data.sessions import session_starts
from tests.samples import DAY, event


def cut(text):
    starts = np.unique(session_starts([ord(letter) for letter in text]))
    return " ".join(text[a:b] for a, b in pairwise([*starts, len(text)]))


@pytest.mark.parametrize(
    "sessions",
    [
        *["AAAA BBB CCC", "AABACBA BCBB", "AAA CDBBB", "ABABA BABAB", "AAABBA B", "BBAAA BCCC"],
        *["AAA BBB AAA", "AABBCCDD", "AAABB", ""],
    ],
)
def test_worked_examples(sessions):
    assert cut(sessions.replace(" ", "")) == sessions


@given(st.lists(st.integers(-1, 3), max_size=40), st.integers(0, 40))
def test_the_current_session_uses_no_hindsight(labels, length):
    assert session_starts(labels[:length]).tolist() == session_starts(labels)[:length].tolist()


def content_sessions(service):
    return [session["items"] for session in service.get("/sessions/ada", by="content")["sessions"]]


def test_the_first_category_counts_and_a_break_cuts_nothing(service):
    categories = {"a": ["x", "y"], "b": ["x"], "c": ["y", "x"], "plain": None}
    service.post("/items", [{"item_id": i, "categories": names} for i, names in categories.items()])
    opened = ["a", "b", "a", "plain", "c", "c", "c"]
    service.post("/events", [event("ada", item, 30 * DAY * n) for n, item in enumerate(opened)])
    assert content_sessions(service) == [opened[:3], opened[3:]]


def test_items_without_categories_are_cut_by_topic(service):
    rng = np.random.default_rng(0)
    vectors = np.eye(3).repeat(20, axis=0) + rng.normal(0, 0.1, (60, 3))
    service.post("/items", [{"item_id": i, "vector": v} for i, v in enumerate(vectors.tolist())])
    runs = [[str(i) for i in range(start, start + 6)] for start in (0, 20, 40)]
    service.post("/events", [event("ada", i, n) for n, i in enumerate(np.ravel(runs).tolist())])
    service.work()
    assert content_sessions(service) == runs
