"""A list as a page shows it: made by the pipeline that serves, and not recorded."""

from collections import Counter
from dataclasses import dataclass, replace

from app.errors import InvalidParameter
from app.serving import lists
from app.serving.lookups import latest_categories
from app.serving.replies import Recommendation
from app.serving.reports import Entry, item_entries
from app.serving.requests import Asked
from app.serving.service import Service
from app.web.dashboard.wording import count, label

MOST_SHOWN, LATEST_OPENS, USUAL_SHARE = 50, 50, 0.15


@dataclass(frozen=True)
class Line:
    item: Entry
    reason: str
    because: Entry | None


@dataclass(frozen=True)
class Preview:
    lines: list[Line]
    warnings: list[str]
    length: int = 0
    objective: str | None = None
    arm: str | None = None


def preview(service: Service, user_id: str, asked: Asked, explain: bool = True) -> Preview:
    asked = replace(asked, parameters={**asked.parameters, "explain": explain})
    try:
        reply = lists.preview(service, user_id, asked)
    except InvalidParameter as error:
        return Preview([], [f"No list can be made: {error}"])
    items = reply["items"][:MOST_SHOWN]
    named = [i for item in items for i in (item["item_id"], item.get("because")) if i is not None]
    entries, lines = item_entries(service, named), []
    explain = explain and "similar_to" not in asked.parameters
    tastes = latest_categories(service, user_id, LATEST_OPENS) if explain else None
    for item in items:
        entry, because = entries[item["item_id"]], entries.get(item.get("because") or "")
        reason = _reason(reply, entry, because, *tastes) if tastes else ""
        lines.append(Line(entry, reason, None if because is entry else because))
    warnings = reply.get("warnings", [])
    return Preview(lines, warnings, len(reply["items"]), reply["objective"], reply["arm"])


def _reason(
    reply: Recommendation, item: Entry, because: Entry | None, opened: Counter[str], n_opens: int
) -> str:
    if because:
        return "They have opened it before" if because is item else "Because they opened"
    if reply["objective"] in ("trending", "newest"):
        return "Trending" if reply["objective"] == "trending" else "Among the newest"
    if reply["source"] == "popular":
        return "Among the most opened"
    usual = max(item["categories"], key=opened.__getitem__, default="")
    if opened[usual] >= max(USUAL_SHARE * n_opens, 3):
        return f"{opened[usual]} of their last {n_opens} opens were {label(usual, 40)}"
    return f"Opened by {count(item['opened'], 'person', 'people')}" if item["opened"] else "Untried"
