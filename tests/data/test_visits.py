from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from app.arrays import owners_of
from app.data.events import Arrivals, Events
from app.data.visits import cut_visits, join

GAP = 5
spans = st.tuples(st.integers(1, 3), st.integers(0, 60), st.sampled_from([0, 0, 2, 12]))


def cut(event_spans, arrival_spans):
    """Each row's item is its number: events from 0, arrivals from 100."""
    users, starts, lengths = np.array(event_spans, np.int64).reshape(-1, 3).T
    numbers = np.arange(len(users))
    events = Events(
        users=users,
        identities=numbers,
        starts=starts,
        ends=starts + lengths,
        items=numbers,
        types=numbers,
        weights=np.ones(len(users)),
        opinions=np.full(len(users), np.nan),
    )
    users, starts, lengths = np.array(arrival_spans, np.int64).reshape(-1, 3).T
    numbers = np.arange(len(users))
    arrivals = Arrivals(
        users=users,
        identities=numbers,
        starts=starts,
        ends=starts + lengths,
        item_offsets=np.arange(len(users) + 1),
        items=100 + numbers,
        weights=np.ones(len(users)),
    )
    return cut_visits(events, arrivals, GAP)


def listed(visits):
    users = visits.user_keys[owners_of(visits.offsets)]
    items = [sorted(visits.items[a:b]) for a, b in pairwise(visits.item_offsets)]
    return list(zip(users, visits.starts, visits.ends, items, strict=True))


def by_loop(event_spans, arrival_spans):
    posted = [
        [u, start, start + length, [100 + i]] for i, (u, start, length) in enumerate(arrival_spans)
    ]
    derived = []
    for item, (user, start, length) in sorted(enumerate(event_spans), key=lambda e: e[1][:2]):
        around = [visit for visit in posted if visit[0] == user and visit[1] <= start <= visit[2]]
        if around:
            max(around, key=lambda visit: (visit[2], visit[1], visit[3][0]))[3].append(item)
        elif derived and derived[-1][0] == user and start - derived[-1][2] <= GAP:
            derived[-1][2] = max(derived[-1][2], start + length)
            derived[-1][3].append(item)
        else:
            derived.append([user, start, start + length, [item]])
    return sorted((*visit[:3], sorted(visit[3])) for visit in posted + derived)


@given(st.lists(spans, max_size=30), st.lists(spans, max_size=6))
def test_visits_equal_those_of_a_plain_loop(event_spans, arrival_spans):
    visits = listed(cut(event_spans, arrival_spans))
    assert sorted(visits) == by_loop(event_spans, arrival_spans)
    assert [visit[:2] for visit in visits] == sorted(visit[:2] for visit in visits)


@given(st.lists(spans, min_size=1, max_size=30))
def test_taking_users_apart_and_joining_them_changes_nothing(event_spans):
    visits = cut(event_spans, [])
    parts = [visits.take(np.array([user])) for user in range(len(visits))]
    assert listed(join(parts)) == listed(visits)
    assert join(parts).types.tolist() == visits.items.tolist()
