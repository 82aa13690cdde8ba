"""The report on lists. Single lists are kept for 30 days, and their days' rows for good."""

import time
from functools import partial
from itertools import groupby
from typing import Any

from app import times
from app.analysis.earnings import Earnings
from app.analysis.fatigue import learn_fatigue
from app.data.served import KEPT_FOR
from app.results.keeping import latest, renew
from app.store.database import WRITERS_TURN_SECONDS, Database
from app.store.items import listable_count
from app.store.outcomes import outcomes_naming, outcomes_of_users
from app.store.results import add_list_days, past_report_rows, read_result, store_result
from app.store.served import (
    delete_some_lists,
    first_served_at,
    latest_audience,
    lists_before,
    lists_of_user,
)
from app.store.settings import stored_recipe

FATIGUE_SAMPLE = 3_000  # lists, whose users' records it is learned from


def list_report(
    database: Database, days: int, scenario: str | None = None, for_page: bool = False
) -> dict[str, Any]:
    recent = latest(database, "lists", partial(_of_kept_lists, database), for_page)
    since = (times.now() // times.DAY + 1 - days) * times.DAY
    with database.read() as connection:
        past = past_report_rows(connection, since)
    closed_days, first_day = {row["day"] for row in past}, times.to_text(since)[:10]
    rows = past + [
        row for row in recent["rows"] if row["day"] >= first_day and row["day"] not in closed_days
    ]
    rows = [row for row in rows if scenario in (None, row["scenario"])]
    rows.sort(key=lambda row: row["day"])
    return {"until": recent["until"], "totals": totals_of(rows), "rows": rows}


def totals_of(rows: list[dict[str, Any]]) -> dict[str, Any]:
    """Exported lists are left out, since many of them are never sent."""
    lists, opened = (
        sum(r[name] for r in rows if not r["exported"]) for name in ("lists", "opened")
    )
    return {"lists": lists, "opened": opened, "open_rate": opened / lists if lists else None}


def _of_kept_lists(database: Database, before: int | None = None) -> dict[str, Any]:
    now = times.now()
    with database.read() as connection:
        rules = stored_recipe(connection).visit_rules
        earnings = Earnings(rules.gap, now)
        for batch in lists_before(connection, before or now + times.DAY):
            since = min(one.served_at for one in batch) - times.DAY
            of_users = outcomes_of_users(connection, {one.user_id for one in batch}, since, rules)
            earnings.add(
                batch, of_users, outcomes_naming(connection, [one.list_id for one in batch], rules)
            )
        return {"until": times.to_text(now), "rows": earnings.rows(listable_count(connection, now))}


def tend_lists(database: Database) -> None:
    close_days(database, times.now() - KEPT_FOR + times.DAY)
    renew(database, "lists", partial(_of_kept_lists, database))
    _relearn_fatigue(database)


def _relearn_fatigue(database: Database) -> None:
    """Once a day."""
    started = times.now()
    today = started // times.DAY
    with database.read() as connection:
        if (last := read_result(connection, "fatigue")) and last.computed_at // times.DAY == today:
            return
        if not (user_ids := latest_audience(connection, today * times.DAY, FATIGUE_SAMPLE)):
            return
        rules = stored_recipe(connection).visit_rules
        users = (
            (lists_of_user(connection, u), outcomes_of_users(connection, [u], 0, rules).get(u, ()))
            for u in user_ids
        )
        fatigue = learn_fatigue(users, today)
    database.apply(store_result, ("fatigue", fatigue, started, times.now() - started))


def close_days(database: Database, moment: int) -> None:
    """Keep the rows of the whole days before the moment, and delete their lists."""
    midnight = moment - moment % times.DAY
    with database.read() as connection:
        if (first_served_at(connection) or midnight) >= midnight:
            return
    # The next day's lists are read too, since a visit may run past midnight.
    rows = _of_kept_lists(database, midnight + times.DAY)["rows"]
    days = (
        {"day": times.parse(day), "report": {"rows": list(own)}}
        for day, own in groupby(rows, lambda row: row["day"])
    )
    database.apply(add_list_days, [day for day in days if day["day"] < midnight])  # type: ignore[operator]
    while database.apply(delete_some_lists, midnight):
        time.sleep(WRITERS_TURN_SECONDS)
