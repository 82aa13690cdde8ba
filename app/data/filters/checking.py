"""Finds the mistakes that would make a filter match nothing."""

import math
from dataclasses import dataclass
from typing import Any

from app.data.attributes import Known, Owner, as_seconds
from app.data.filters.syntax import FilterError, Node, literal_value, owner_and_name, parse
from app.data.items import BUILT_IN
from app.errors import suggestion

FUNCTIONS = {"distance_km": 4, "age_days": 1, "abs": 1}  # and how many arguments each takes
_ANYTHING = {"number", "text", "flag", "list", "time"}
_LITERALS = {"NUMBER": {"number"}, "TEXT": {"text"}, "FLAG": {"flag"}, "NULL": _ANYTHING}
_CONDITIONS = ("any_of", "all_of", "not", "comparison", "in", "between", "is_null")
_COMPARABLE = {"flag": "number", "time": "number"}
_IN_WORDS = {"number": "a number", "flag": "true or false", "list": "a list", "time": "a time"}


def check_filter(text: str, known: Known | None, has_source: bool = False) -> None:
    """With nothing `known`, any attribute may be named."""
    _Checker(text, known, has_source).condition(parse(text))


def kinds_of(owner: Owner, name: str, known: Known) -> set[str]:
    if owner == "item" and name in BUILT_IN:
        return {BUILT_IN[name]}
    if (owner, name) in known:
        return set(known[owner, name])
    names = [*(BUILT_IN if owner == "item" else ()), *(n for of, n in known if of == owner)]
    hint = suggestion(name, names) or f" There are: {', '.join(names[:15]) or 'none'}."
    raise FilterError(f"no {owner} has ever had the attribute {name!r}.{hint}")


@dataclass(frozen=True)
class _Checker:
    text: str
    known: Known | None
    has_source: bool

    def condition(self, node: Any) -> None:
        parts = [part for part in node.children if hasattr(part, "data")]
        if node.data in ("any_of", "all_of", "not"):
            for part in parts:
                self.condition(part)
        elif node.data in ("comparison", "between"):
            for other in parts[1:]:
                self._comparable(parts[0], other)
        elif node.data == "in":
            self._member(*parts)
        elif node.data == "is_null":
            self._kinds(parts[0])
        else:
            self._needs(node, {"flag"}, "a condition")

    def _comparable(self, one: Node, other: Node) -> None:
        for moment, written in ((one, other), (other, one)):
            is_time = self._kinds(moment) == {"time"}
            if is_time and written.data == "literal" and literal_value(written) is not None:
                self._time(written)
            if is_time and "text" in self._kinds(written):
                return
        left, right = ({_COMPARABLE.get(k, k) for k in self._kinds(part)} for part in (one, other))
        if not (left & right) - {"list"}:
            hint = ": write 'value' IN list" if "list" in left | right else ""
            raise self._error(one, f"{self._said(one)}, but {self._said(other)}{hint}")

    def _time(self, node: Node) -> None:
        seconds = as_seconds(literal_value(node))
        if math.isnan(seconds) or 0 < seconds <= 9_999:  # a year would be taken for Unix time
            raise self._error(node, f"{self._written(node)} is not a time such as '2026-03-01'")

    def _member(self, value: Node, group: Node) -> None:
        if group.data != "entries":
            for part in (value, group):
                self._needs(part, {"text", "list"}, "text or a list")
            return
        kinds = self._kinds(value)
        for entry in group.children:
            if "list" not in kinds or "text" not in self._kinds(entry):
                self._comparable(value, entry)

    def _needs(self, node: Node, kinds: set[str], wanted: str) -> None:
        if not self._kinds(node) & kinds:
            raise self._error(node, f"{self._said(node)}, where {wanted} is needed")

    def _kinds(self, node: Any) -> set[str]:
        if node.data == "literal":
            return _LITERALS[node.children[-1].type]
        if node.data == "name":
            return self._of_name(node)
        if node.data in _CONDITIONS:
            raise self._error(
                node, f"{self._written(node)} is a condition, where a value is needed"
            )
        parts = [part for part in node.children if hasattr(part, "data")]
        function = node.children[0].lower() if node.data == "call" else None
        if function and function not in FUNCTIONS:
            raise self._error(node, f"{function} is not one of {', '.join(FUNCTIONS)}")
        if function and len(parts) != FUNCTIONS[function]:
            raise self._error(node, f"{function} takes {FUNCTIONS[function]} value(s)")
        for part in parts:
            if function == "age_days":
                self._needs(part, {"time", "text", "number"}, "a time")
            else:
                self._needs(part, {"number", "flag", "time"}, "a number")
        return {"number"}

    def _of_name(self, node: Node) -> set[str]:
        owner, name = owner_and_name(node)
        if owner not in ("", "user", "source"):
            raise self._error(node, f"write {name}, user.{name} or, in /similar, source.{name}")
        if owner == "source" and not self.has_source:
            raise self._error(
                node, "source stands for the item in /similar, and there is none here"
            )
        if self.known is None:
            return _ANYTHING
        try:
            return kinds_of("user" if owner == "user" else "item", name, self.known)
        except FilterError as error:
            is_quoted = self._written(node).startswith('"')
            hint = " Text goes between single quotes." if is_quoted else ""
            raise self._error(node, f"{error}{hint}") from None

    def _written(self, node: Node) -> str:
        return self.text[node.meta.start_pos : node.meta.end_pos][:40]

    def _said(self, node: Node) -> str:
        kinds = (_IN_WORDS.get(kind, kind) for kind in sorted(self._kinds(node)))
        return f"{self._written(node)} is {' or '.join(kinds)}"

    def _error(self, node: Node, message: str) -> FilterError:
        return FilterError(message, node.meta.start_pos)
