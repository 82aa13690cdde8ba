"""What callers say of items and users under names of their own, and items' values as columns."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from app import times
from app.arrays import Bools, Floats, Ints, padded

Owner = Literal["item", "user"]
Kind = Literal["number", "text", "flag", "list"]
Attributes = Mapping[str, Any]
Known = Mapping[tuple[Owner, str], set[Kind]]  # every name ever used, and what it has held

NUMBER_BANDS = 8  # to the models, a number says which of so many equally full bands it is in


def kind_of(value: object) -> Kind:
    kinds: dict[type, Kind] = {bool: "flag", str: "text", list: "list"}
    return kinds.get(type(value), "number")


def merged(stored: Attributes | None, sent: Attributes | None) -> dict[str, Any] | None:
    """Null clears one value, or all of them."""
    both = {} if sent is None else {**(stored or {}), **sent}
    return {name: value for name, value in both.items() if value is not None} or None


def as_seconds(value: object) -> float:
    """Unix seconds, or NaN for what is no time."""
    with suppress(ValueError):
        return times.parse(value) / times.SECOND
    return math.nan


def _no_keys() -> Ints:
    return np.zeros(0, np.int64)


@dataclass(frozen=True)
class Column:
    """One attribute, for the items that have it. A word is a text, or an entry in a list."""

    number_keys: Ints = field(default_factory=_no_keys)
    number_values: Floats = field(default_factory=lambda: np.zeros(0))  # flags are 0 and 1
    word_keys: Ints = field(default_factory=_no_keys)
    word_codes: Ints = field(default_factory=_no_keys)
    list_keys: Ints = field(default_factory=_no_keys)  # a list may be empty
    codes: dict[str, int] = field(default_factory=dict)  # it only grows; later versions share it

    def updated(self, is_changed: Bools, values: Sequence[tuple[int, Any]]) -> Self:
        """`values` are the keys and values of those among the changed items that have one."""
        parts = self.number_keys, self.word_keys, self.list_keys
        old_numbers, old_words, old_lists = (~is_changed[keys] for keys in parts)
        if not values and old_numbers.all() and old_words.all() and old_lists.all():
            return self
        numbers = [pair for pair in values if not isinstance(pair[1], str | list)]
        words = [
            (key, self.codes.setdefault(word, len(self.codes)))
            for key, value in values
            if isinstance(value, str | list)
            for word in (dict.fromkeys(value) if isinstance(value, list) else [value])
        ]

        def joined(old: NDArray[Any], new: list[Any]) -> NDArray[Any]:
            return np.append(old, np.array(new, old.dtype))

        return replace(
            self,
            number_keys=joined(self.number_keys[old_numbers], [key for key, _ in numbers]),
            number_values=joined(self.number_values[old_numbers], [value for _, value in numbers]),
            word_keys=joined(self.word_keys[old_words], [key for key, _ in words]),
            word_codes=joined(self.word_codes[old_words], [code for _, code in words]),
            list_keys=joined(self.list_keys[old_lists], [k for k, v in values if type(v) is list]),
        )

    def numbers(self, n_items: int) -> Floats:
        """NaN for an item that has none."""
        return _filled_out(self._numbers, n_items, np.nan)

    def is_text(self, n_items: int) -> Bools:
        return _filled_out(self._is_text, n_items, False)

    def is_list(self, n_items: int) -> Bools:
        return _filled_out(self._is_list, n_items, False)

    def holding(self, is_chosen: Bools, n_items: int) -> Bools:
        """The items with any of the words that are chosen, which go as `word_codes` does."""
        holds = np.zeros(n_items, bool)
        holds[self.word_keys[np.flatnonzero(is_chosen)]] = True
        return holds

    def value_of(self, key: int) -> Any:
        if len(number := self.number_values[self.number_keys == key]):
            return float(number[0])
        words = self.words[self.word_codes[self.word_keys == key]].tolist()
        return words if key in self.list_keys else next(iter(words), None)

    @cached_property
    def words(self) -> NDArray[Any]:  # by code
        return np.array(list(self.codes), np.dtypes.StringDType())

    @cached_property
    def as_times(self) -> "Column":
        """With every value as a number of Unix seconds."""
        values, places = np.unique(self.number_values, return_inverse=True)
        of_numbers, of_words = (
            np.array(list(map(as_seconds, part.tolist())), float) for part in (values, self.words)
        )
        seconds = np.append(of_numbers[places], of_words[self.word_codes])
        return Column(np.append(self.number_keys, self.word_keys), seconds)

    @cached_property
    def labels(self) -> Ints:  # (pairs, 2) by item
        """Each item with a code for each of its values."""
        _, number_codes = np.unique(self.number_values, return_inverse=True)
        pairs = self._pairs(number_codes)
        return pairs[np.argsort(pairs[:, 0], kind="stable")]

    @cached_property
    def terms(self) -> Ints:
        """Likewise, in no order, and with near numbers under one code."""
        places = np.searchsorted(np.sort(self.number_values), self.number_values)
        _, counts = np.unique(places, return_counts=True)
        is_fine = len(counts) > NUMBER_BANDS
        bands = places * NUMBER_BANDS // max(len(places), 1) if is_fine else places
        return self._pairs(np.unique(bands, return_inverse=True)[1])

    def _pairs(self, number_codes: Ints) -> Ints:
        after_words = self.word_codes.max(initial=-1) + 1
        keys = np.append(self.word_keys, self.number_keys)
        return np.column_stack([keys, np.append(self.word_codes, after_words + number_codes)])

    @cached_property
    def _numbers(self) -> Floats:
        return _spread(self.number_keys, self.number_values, np.nan)

    @cached_property
    def _is_list(self) -> Bools:
        return _spread(self.list_keys, True, False)

    @cached_property
    def _is_text(self) -> Bools:
        has_word = _spread(self.word_keys, True, False)
        has_word[self.list_keys[self.list_keys < len(has_word)]] = False
        return has_word


def _spread(keys: Ints, values: Any, blank: Any) -> NDArray[Any]:
    spread = np.full(keys.max(initial=-1) + 1, blank)
    spread[keys] = values
    return spread


def _filled_out(values: NDArray[Any], length: int, blank: Any) -> NDArray[Any]:
    return values if len(values) == length else padded(values, length, blank)


def updated_columns(
    columns: Mapping[str, Column], keys: Ints, rows: Sequence[Attributes | None], n_items: int
) -> Mapping[str, Column]:
    """With all that these items now have. The same object if that changes nothing."""
    values = defaultdict(list)
    for key, row in zip(keys.tolist(), rows, strict=True):
        for name, value in (row or {}).items():
            values[name].append((key, value))
    is_changed = np.zeros(n_items, bool)
    is_changed[keys] = True
    new = {
        name: columns.get(name, Column()).updated(is_changed, values[name])
        for name in sorted({*columns, *values})
    }
    return columns if all(column is columns.get(name) for name, column in new.items()) else new


def term_pairs(columns: Mapping[str, Column]) -> Iterator[Ints]:
    """Each column's pairs of item and term, numbered on from the last column's."""
    first = 0
    for column in columns.values():
        if len(column.terms):
            yield column.terms + np.array([0, first])
            first += int(column.terms[:, 1].max()) + 1
