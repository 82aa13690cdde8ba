"""A list as a page shows it: made by the pipeline that serves, and not recorded."""

from dataclasses import dataclass, replace

from app.data.served import NOBODY
from app.errors import InvalidParameter
from app.serving import lists
from app.serving.lookups import latest_categories
from app.serving.replies import Recommendation
from app.serving.reports import Entry, item_entries
from app.serving.requests import Asked
from app.serving.service import Service
from app.web.dashboard.forms import warning_in_words
from app.web.dashboard.wording import count, label

MOST_SHOWN, LATEST_OPENS, USUAL_SHARE, HITS = 50, 50, 0.15, 20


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
    reasons = None
    if explain and "similar_to" not in asked.parameters:
        reasons = _Reasons(service, user_id, asked, reply)
    for item in items:
        entry, because = entries[item["item_id"]], entries.get(item.get("because") or "")
        reason = reasons.of(entry, because) if reasons else ""
        lines.append(Line(entry, reason, None if because is entry else because))
    warnings = list(map(warning_in_words, reply.get("warnings", [])))
    return Preview(lines, warnings, len(reply["items"]), reply["objective"], reply["arm"])


class _Reasons:
    """Where no single item of the history explains a place, the next plainest fact is given."""

    def __init__(self, service: Service, user_id: str, asked: Asked, reply: Recommendation) -> None:
        self._objective = reply["objective"]
        self._opened, self._n_opens = latest_categories(service, user_id, LATEST_OPENS)
        as_stranger = replace(asked, parameters={**asked.parameters, "n": HITS}, arm=reply["arm"])
        self._hits = {
            item["item_id"] for item in lists.preview(service, NOBODY, as_stranger)["items"]
        }

    def of(self, item: Entry, because: Entry | None) -> str:
        if because:
            return "They have opened it before" if because is item else "Because they opened"
        if self._objective in ("trending", "newest"):
            return "Trending" if self._objective == "trending" else "Among the newest"
        if item["item_id"] in self._hits:
            return "Near the top for everyone"
        usual = max(item["categories"], key=self._opened.__getitem__, default="")
        if (opens := self._opened[usual]) >= max(USUAL_SHARE * self._n_opens, 3):
            return f"{opens} of their last {self._n_opens} opens were {label(usual, 40)}"
        people = item["opened"]
        return f"Opened by {count(people, 'person', 'people')}" if people else "Not yet tried"
