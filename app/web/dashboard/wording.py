"""The service's terms and values in plain words."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import Any

from markupsafe import Markup, escape

from app import times
from app.analysis.verdict import IN_WORDS
from app.data.attributes import Known
from app.recommend.request import OBJECTIVES
from app.web.dashboard.forms import SCENARIO_FIELDS

MEASURES = IN_WORDS
STANDINGS = {
    "listed": ("", "It can be recommended."),
    "deleted": ("deleted", "It was deleted, so no list holds it."),
    "hidden": ("hidden", "It is hidden. Send it to /items with available: true to bring it back."),
    "expired": (
        "expired",
        "It has expired. Send it to /items with a later expires_at to bring it back.",
    ),
    "unpublished": ("not out yet", "No list holds it until its published_at."),
    "unposted": (
        "not in the catalogue",
        "Only events name it, so no list holds it until you import it.",
    ),
    "only_shown": (
        "only shown",
        "Only impressions name it, so no list holds it until you import it.",
    ),
}
VERDICTS = {
    "lasting": "People who open it keep coming back.",
    "fleeting": "People who open it come back soon, and then that fades.",
    "unclear": "It is not clearly more lasting or more fleeting than the rest.",
}
_DIRECTION_CONTROLS = re.compile("[\u202a-\u202e\u2066-\u2069]")


def label(text: object, most: int = 90) -> str:
    """Short enough for a row, and unable to turn its neighbours round."""
    shown = " ".join(_DIRECTION_CONTROLS.sub("", str(text)).split())
    return shown if len(shown) <= most else f"{shown[: most - 1]}…"


def with_code(text: str) -> Markup:
    """For a message that is also written for terminals."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def count(number: float, one: str, several: str = "") -> str:
    return f"{number:,.0f} {one if round(number) == 1 else several or one + 's'}"


def day(moment: str | int | None) -> str:
    if moment is None:
        return "never"
    date = datetime.fromisoformat(moment if isinstance(moment, str) else times.to_text(moment))
    return f"{date.day} {date:%b %Y}"


def when(moment: str | int | None) -> str:
    text = times.to_text(moment) if isinstance(moment, int) else moment
    return f"{day(text)}, {text[11:16]} UTC" if text else "never"


def percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.1 else f"{share:.0%}"


def chance(share: float) -> str:
    return "over 95%" if share > 0.95 else "under 1%" if share < 0.01 else f"about {share:.0%}"


def value(stored: Any) -> str:
    if isinstance(stored, list):
        return ", ".join(map(value, stored))
    return stored if isinstance(stored, str) else json.dumps(stored)


def rules(parameters: Mapping[str, Any]) -> str:
    """Of a scenario or an arm."""
    said = []
    for name, one in parameters.items():
        if name == "objective" and one:
            said.append(f"Rank by {OBJECTIVES[one]}")
        elif name == "boosts":
            said += [f"Count {boost['filter']} {boost['factor']} times" for boost in one]
        elif one not in (None, []):
            heading = SCENARIO_FIELDS[name].label if name in SCENARIO_FIELDS else name.capitalize()
            said.append(heading if one is True else f"{heading}: {value(one)}")
    return ". ".join(said)


def habit(days_a_week: float) -> str:
    if days_a_week >= 1:
        return f"{count(days_a_week, 'day')} a week"
    return f"every {7 / max(days_a_week, 0.01):.0f} days"


def deed(event_type: str | None, rating: float | None, weight: float | None) -> str:
    parts = [event_type] if event_type else []
    if rating is not None:
        parts.append(f"rated {rating:zg}")
    if weight is not None and weight <= 0:
        parts.append("disliked" if weight else "not counted")
    return ", ".join(parts) or "opened"


def against_trending(ours: float, theirs: float, cases: int) -> str:
    """The cases are taken as unpaired, which errs towards calling the two level."""
    if abs(ours - theirs) <= 2 * ((ours * (1 - ours) + theirs * (1 - theirs)) / cases) ** 0.5:
        return "This small test cannot tell them from a trending list."
    return f"They do {'better' if ours > theirs else 'worse'} than a trending list."


def on_content(basis: str | None, can_tell: bool) -> str:
    if basis is None:
        return "That is not known until the service has learned from the log."
    if can_tell:
        return (
            "Yes: some of it brings people back for good and some only briefly, "
            "and the default list favours what lasts."
        )
    if basis == "returns":
        return (
            "Yes, so the default list favours what brings people back, "
            "though it is not clear which pulls last and which are brief."
        )
    return "Your log does not show that it does, so lists go by what each person is likely to open."


def as_options(names: Iterable[str]) -> list[tuple[str, str]]:
    return [(name, name) for name in names]


def attribute_names(known: Known) -> list[str]:
    return sorted(name if owner == "item" else f"user.{name}" for owner, name in known)


FILTERS: dict[str, Callable[..., str]] = {
    function.__name__: function
    for function in (label, with_code, count, day, when, percent, chance, value)
} | {"number": "{:,.0f}".format}
