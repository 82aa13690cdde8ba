"""What lists earned: each event is credited to at most one, and lists are summed by day."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np

from app import times
from app.data.recipe import IMPRESSION
from app.data.served import NOBODY, UNKNOWN_ITEM, Outcome, ServedList, is_list_id

CLOCK_SLACK = times.SECOND  # for a time that has been cut to the second
POSITIONS, RETURN_DAYS, UNTYPED = 50, 7, "open"

# The day, scenario, experiment and arm, and whether exported.
Group = tuple[int, str | None, str | None, str | None, bool]


@dataclass
class _Tally:
    lists: int = 0
    opened: int = 0
    users: int = 0
    followed: int = 0  # users for whom RETURN_DAYS have passed
    returned: int = 0
    shown_at: Counter[int] = field(default_factory=Counter)  # by position
    opens_at: Counter[int] = field(default_factory=Counter)
    outcomes: Counter[str] = field(default_factory=Counter)
    items: set[int] = field(default_factory=set)


class Earnings:
    def __init__(self, gap: int, now: int) -> None:
        self._gap, self._now = gap, now
        self._tallies: dict[Group, _Tally] = defaultdict(_Tally)

    def add(
        self,
        lists: Sequence[ServedList],
        of_users: Mapping[str, Sequence[Outcome]],
        naming: Sequence[Outcome],
    ) -> None:
        """`lists` are whole users', by user and then time. `naming` are events with their ids."""
        items = {one.list_id: np.frombuffer(one.item_keys, "<i4").tolist() for one in lists}
        credited = defaultdict(list)
        for outcome in naming:
            credited[outcome.list_id].append(outcome)
        for user_id, group in groupby(lists, lambda one: one.user_id):
            if user_id != NOBODY:
                theirs, outcomes = list(group), of_users.get(user_id, ())
                for list_id, outcome in self._inferred(theirs, items, outcomes):
                    credited[list_id].append(outcome)
                self._count_returns(theirs, outcomes)
        for one in lists:
            self._count(one, items[one.list_id], credited.get(one.list_id, ()))

    def _inferred(
        self,
        lists: Sequence[ServedList],
        items: Mapping[str, list[int]],
        outcomes: Sequence[Outcome],
    ) -> Iterator[tuple[str, Outcome]]:
        """An event that names no list goes to the latest that showed its item in that visit."""
        latest_showing: dict[int, ServedList] = {}
        waiting, visit_start, last_time = list(reversed(lists)), 0, 0
        for outcome in outcomes:
            while waiting and waiting[-1].served_at <= outcome.time + CLOCK_SLACK * _is_whole(
                outcome.time
            ):
                served = waiting.pop()
                latest_showing.update(dict.fromkeys(items[served.list_id], served))
            if outcome.time - last_time > self._gap:
                visit_start = outcome.time
            last_time, shown = outcome.time, latest_showing.get(outcome.item_key)
            if (
                shown
                and shown.served_at >= visit_start - self._gap
                and not is_list_id(outcome.list_id)
            ):
                yield shown.list_id, outcome

    def _count_returns(self, lists: Sequence[ServedList], outcomes: Sequence[Outcome]) -> None:
        """A return is a visit that starts after the user's first list of the day."""
        moments = [outcome.time for outcome in outcomes if outcome.weight > 0]
        starts = [
            now for last, now in zip([0, *moments], moments, strict=False) if now - last > self._gap
        ]
        for group, served_at in {_group(one): one.served_at for one in reversed(lists)}.items():
            tally, deadline = self._tallies[group], served_at + RETURN_DAYS * times.DAY
            tally.users += 1
            if deadline <= self._now:
                tally.followed += 1
                tally.returned += bisect_right(starts, deadline) > bisect_right(
                    starts, served_at + self._gap
                )

    def _count(self, served: ServedList, items: list[int], credited: Sequence[Outcome]) -> None:
        tally, first = self._tallies[_group(served)], served.first_place + 1
        earned = [o for o in credited if o.item_key in items and o.event_type != IMPRESSION]
        opened = {outcome.item_key for outcome in earned if outcome.weight > 0}
        tally.lists += 1
        tally.opened += bool(opened)
        tally.items.update(items)
        tally.shown_at.update(range(first, first + len(items)))
        tally.opens_at.update(first + items.index(item) for item in opened)
        tally.outcomes.update(outcome.event_type or UNTYPED for outcome in earned)

    def rows(self, catalogue_size: int) -> list[dict[str, Any]]:
        in_order = sorted(
            self._tallies, key=lambda group: (group[0], *(str(part or "") for part in group[1:]))
        )
        return [_row(group, self._tallies[group], catalogue_size) for group in in_order]


def _is_whole(moment: int) -> bool:
    return moment % times.SECOND == 0


def _group(one: ServedList) -> Group:
    return one.served_at // times.DAY, one.scenario, one.experiment, one.arm, bool(one.exported)


def _row(group: Group, tally: _Tally, catalogue_size: int) -> dict[str, Any]:
    day, scenario, experiment, arm, exported = group
    n_items = len(tally.items - {UNKNOWN_ITEM})
    positions = range(1, min(max(tally.shown_at, default=0), POSITIONS) + 1)
    return {
        "day": times.to_text(day * times.DAY)[:10],
        "scenario": scenario,
        "experiment": experiment,
        "arm": arm,
        "exported": exported,
        "lists": tally.lists,
        "opened": tally.opened,
        "opens": tally.opens_at.total(),
        "open_rate": tally.opened / tally.lists,
        "open_rate_by_position": [
            tally.opens_at[at] / tally.shown_at[at] if tally.shown_at[at] else None
            for at in positions
        ],
        "outcomes": dict(tally.outcomes.most_common()),
        "items_shown": n_items,
        "catalogue_share": n_items / max(catalogue_size, n_items, 1),
        "users": tally.users,
        "back_within_7_days": tally.returned / tally.followed if tally.followed else None,
    }
