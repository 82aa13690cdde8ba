"""Works a filter out for every item at once, in SQL's logic of true, false and unknown."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from app import times
from app.arrays import Bools, paired
from app.data.attributes import Attributes, Column, as_seconds
from app.data.catalogue import Catalogue
from app.data.filters.syntax import Node, literal_value, owner_and_name
from app.data.terms import folded

EARTH_RADIUS_KM = 6371.0088
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    **{"=": operator.eq, "==": operator.eq, "!=": operator.ne, "<>": operator.ne},
    **{"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    **{"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide},
}
_OPPOSITES: dict[Any, Any] = {operator.lt: operator.ge, operator.le: operator.gt}
_OPPOSITES |= {opposite: compare for compare, opposite in _OPPOSITES.items()}
_TIMES = ("published_at", "expires_at")

Value = Any  # a Column, an array of numbers, or one number, text, list or None for all items


class Truth(NamedTuple):
    """Each is a mask, or one flag for all items."""

    true: Any
    false: Any

    @classmethod
    def where(cls, is_known: Any, holds: Any) -> "Truth":
        return cls(np.logical_and(is_known, holds), np.logical_and(is_known, np.logical_not(holds)))

    def negated(self, if_so: object = True) -> "Truth":
        return Truth(self.false, self.true) if if_so else self

    def and_(self, other: "Truth") -> "Truth":
        return Truth(self.true & other.true, self.false | other.false)

    def or_(self, other: "Truth") -> "Truth":
        return Truth(self.true | other.true, self.false & other.false)

    def or_else(self, other: "Truth") -> "Truth":
        """Of two that are never known for the same item."""
        return self if other is UNKNOWN else Truth(self.true | other.true, self.false | other.false)


UNKNOWN = Truth(np.False_, np.False_)


@dataclass(frozen=True)
class Evaluation:
    catalogue: Catalogue
    now: int
    user: Attributes
    source: int | None = None  # the key of the item in /similar

    def passing(self, tree: Node) -> Bools:
        with np.errstate(all="ignore"):
            return np.broadcast_to(self._truth(tree).true, len(self.catalogue))

    def _truth(self, node: Any) -> Truth:
        parts = node.children
        match node.data:
            case "any_of":
                return reduce(Truth.or_, map(self._truth, parts))
            case "all_of":
                return reduce(Truth.and_, map(self._truth, parts))
            case "not":
                return self._truth(parts[1]).negated()
            case "comparison":
                return self._compared(parts[0], parts[1], parts[2])
            case "between":
                value, is_negated, low, high = parts
                within = self._compared(value, ">=", low).and_(self._compared(value, "<=", high))
                return within.negated(is_negated)
            case "in":
                return self._member(parts[0], parts[2]).negated(parts[1])
            case "is_null":
                return Truth.where(True, self._is_given(self._value(parts[0]))).negated(
                    not parts[1]
                )
        numbers = self._numbers(self._value(node))
        return Truth.where(~np.isnan(numbers), numbers != 0)

    def _value(self, node: Any) -> Value:
        if node.data == "literal":
            return literal_value(node)
        if node.data == "entries":
            return list(map(literal_value, node.children))
        if node.data == "name":
            return self._named(*owner_and_name(node))
        if node.data == "call":
            return self._called(node.children[0].lower(), *map(self._value, node.children[1:]))
        if node.data == "minus":
            return -self._numbers(self._value(node.children[1]))
        left, sign, right = node.children
        result = _OPERATORS[sign](*(self._numbers(self._value(part)) for part in (left, right)))
        return np.where(np.isfinite(result), result, np.nan)  # dividing by zero gives NULL

    def _named(self, owner: str, name: str) -> Value:
        if owner == "user":
            return self.user.get(name)
        if name == "age_days":
            ages = (self.now - self.catalogue.born_at.astype(float)) / times.DAY
            return ages if not owner else None if self.source is None else ages[self.source]
        column = self.catalogue.column(name)
        return (
            column if not owner else None if self.source is None else column.value_of(self.source)
        )

    def _called(self, function: str, *values: Value) -> Value:
        if function == "age_days":
            [value] = values
            is_one = not isinstance(value, Column | np.ndarray)
            seconds = as_seconds(value) if is_one else getattr(value, "as_times", value)
            return (self.now / times.SECOND - self._numbers(seconds)) * times.SECOND / times.DAY
        numbers = map(self._numbers, values)
        return np.abs(*numbers) if function == "abs" else _distance_km(*numbers)

    def _numbers(self, value: Value) -> Any:
        if isinstance(value, Column):
            return value.numbers(len(self.catalogue))
        return np.asarray(
            math.nan if value is None or isinstance(value, str | list) else value, float
        )

    def _is_given(self, value: Value) -> Any:
        if not isinstance(value, Column):
            return isinstance(value, str | list) or ~np.isnan(self._numbers(value))
        if value is self.catalogue.column("categories"):
            return self.catalogue.first_categories >= 0
        return self._has_words(value) | ~np.isnan(self._numbers(value))

    def _has_words(self, column: Column) -> Bools:
        return column.is_text(len(self.catalogue)) | column.is_list(len(self.catalogue))

    def _compared(self, one: Node, sign: str, other: Node) -> Truth:
        """A number and a text do not compare: the outcome is unknown."""
        left, right, compare = self._value(one), self._value(other), _OPERATORS[sign]
        if _is_time(one) or _is_time(other):
            left, right = (as_seconds(v) if isinstance(v, str) else v for v in (left, right))
        if isinstance(left, str) or isinstance(right, str):
            return self._compared_texts(left, compare, right)
        by_number = _compared_numbers(self._numbers(left), compare, self._numbers(right))
        return by_number.or_else(self._compared_texts(left, compare, right))

    def _compared_texts(
        self, left: Value, compare: Callable[[Any, Any], Any], right: Value
    ) -> Truth:
        n_items, columns = len(self.catalogue), [v for v in (left, right) if isinstance(v, Column)]
        if not all(isinstance(value, str | Column) for value in (left, right)):
            return UNKNOWN
        if not columns:
            return Truth.where(True, compare(left, right))
        if not all(len(column.word_keys) for column in columns):
            return UNKNOWN
        is_known = reduce(operator.and_, (column.is_text(n_items) for column in columns))
        if len(columns) == 2:
            return Truth.where(is_known, compare(*(_texts(column, n_items) for column in columns)))
        [column] = columns
        if compare in (operator.eq, operator.ne):
            is_equal = self._holding(column, [right if column is left else left])
            return Truth.where(is_known, is_equal).negated(compare is operator.ne)
        by_code = compare(column.words, right) if column is left else compare(left, column.words)
        return Truth.where(is_known, column.holding(by_code[column.word_codes], n_items))

    def _member(self, value_node: Node, group_node: Node) -> Truth:
        """Where both are lists, whether they share an entry."""
        value, group = self._value(value_node), self._value(group_node)
        if isinstance(value, Column) and isinstance(group, Column):
            is_known = self._has_words(value) & self._has_words(group)
            return Truth.where(is_known, self._sharing(value, group))
        if isinstance(group, Column):
            value, group = group, value
        if not isinstance(group, str | list):
            return UNKNOWN
        entries = [group] if isinstance(group, str) else group
        if _is_time(value_node):
            entries = [as_seconds(entry) if type(entry) is str else entry for entry in entries]
        if not entries and group_node.data == "entries":
            return Truth.where(True, False)
        words = [entry for entry in entries if isinstance(entry, str)]
        truth = self._among_words(value, words) if words or not entries else UNKNOWN
        if numbers := [entry for entry in entries if isinstance(entry, float)]:
            own = self._numbers(value)
            truth = Truth.where(~np.isnan(own), np.isin(own, numbers)).or_else(truth)
        return Truth(truth.true, np.False_) if None in entries else truth

    def _among_words(self, value: Value, words: list[str]) -> Truth:
        if isinstance(value, Column):
            return Truth.where(self._has_words(value), self._holding(value, words))
        if not isinstance(value, str | list):
            return UNKNOWN
        return Truth.where(True, not {*words}.isdisjoint([value] if type(value) is str else value))

    def _holding(self, column: Column, words: list[str]) -> Bools:
        if column is self.catalogue.column("categories"):
            words = list(map(folded, words))
        codes = [column.codes.get(word, -1) for word in words]
        is_chosen = (
            column.word_codes == codes[0] if len(codes) == 1 else np.isin(column.word_codes, codes)
        )
        return column.holding(is_chosen, len(self.catalogue))

    def _sharing(self, one: Column, other: Column) -> Bools:
        if one is self.catalogue.column("categories"):
            one, other = other, one
        words = one.words.tolist()
        if other is self.catalogue.column("categories"):
            words = map(folded, words)
        codes = np.array([other.codes.get(word, -1) for word in words], np.int64)[one.word_codes]
        is_shared = np.isin(paired(one.word_keys, codes), paired(other.word_keys, other.word_codes))
        return one.holding(is_shared, len(self.catalogue))


def _compared_numbers(x: Any, compare: Callable[[Any, Any], Any], y: Any) -> Truth:
    """Both a comparison and its opposite fail on NaN."""
    if compare in _OPPOSITES:
        return Truth(compare(x, y), _OPPOSITES[compare](x, y))
    return Truth(x == y, (x < y) | (x > y)).negated(compare is operator.ne)


def _is_time(node: Node) -> bool:
    return node.data == "name" and owner_and_name(node)[1] in _TIMES


def _texts(column: Column, n_items: int) -> Any:
    texts = np.zeros(n_items, column.words.dtype)
    texts[column.word_keys] = column.words[column.word_codes]
    return texts


def _distance_km(latitude: Any, longitude: Any, other_latitude: Any, other_longitude: Any) -> Any:
    """The haversine formula. Single precision is several times faster, and good to six digits."""

    def radians(degrees: Any) -> Any:
        return np.float32(math.pi / 180) * np.asarray(degrees, np.float32)

    north, east = radians(latitude - other_latitude), radians(longitude - other_longitude)
    narrowing = np.cos(radians(latitude)) * np.cos(radians(other_latitude))
    haversine = np.sin(north / 2) ** 2 + narrowing * np.sin(east / 2) ** 2
    return 2 * EARTH_RADIUS_KM * np.arcsin(np.sqrt(haversine.clip(0, 1)))
