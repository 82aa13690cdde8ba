"""Items' titles, categories and attributes as sparse features."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from app.arrays import Bools, Floats, Ints
from app.data.attributes import Column, term_pairs

CATEGORY_WEIGHT = 2.0  # against one word of the title
ATTRIBUTES_WEIGHT = 2.0  # of all together at most, so that many cannot drown out the rest
# Chinese, Japanese and Thai put no spaces between words, so pairs of characters stand in for them.
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]+")
_WORD = re.compile(r"[\w\u0900-\u0dff]{2,}")  # \w alone would split Indic words at their vowels


def folded(text: str) -> str:
    """The same whatever its case, and however its accents are encoded."""
    return unicodedata.normalize("NFKC", text).casefold()


def words(title: str) -> list[str]:
    text = folded(title)
    runs = _UNSPACED.findall(text)
    pairs = [run[start : start + 2] for run in runs for start in range(max(len(run) - 1, 1))]
    return _WORD.findall(_UNSPACED.sub(" ", text)) + pairs


def _no_pairs() -> Ints:
    return np.zeros(0, np.int32)


@dataclass(frozen=True)
class Terms:
    """Pairs of an item and a term. Words have even numbers, and categories odd ones."""

    items: Ints = field(default_factory=_no_pairs)
    terms: Ints = field(default_factory=_no_pairs)
    _word_numbers: dict[str, int] = field(default_factory=dict)  # later versions share it
    attributes: Mapping[str, Column] = field(default_factory=dict)

    def updated(
        self,
        keys: Ints,
        titles: Sequence[str | None],
        labels: Ints,
        attributes: Mapping[str, Column],
    ) -> Self:
        """With all that these items now have. `labels` are pairs of item and category code."""
        numbers, items, terms = self._word_numbers, [], []
        for key, title in zip(keys.tolist(), titles, strict=True):
            for word in dict.fromkeys(words(title) if title else ()):
                items.append(key)
                terms.append(2 * numbers.setdefault(word, len(numbers)))
        is_kept = ~np.isin(self.items, keys)
        if is_kept.all() and not items and not len(labels) and attributes is self.attributes:
            return self
        return replace(
            self,
            attributes=attributes,
            items=np.concatenate([self.items[is_kept], items, labels[:, 0]]).astype(np.int32),
            terms=np.concatenate([self.terms[is_kept], terms, 2 * labels[:, 1] + 1]).astype(
                np.int32
            ),
        )

    @cached_property
    def _all(self) -> tuple[Ints, Ints, Floats]:
        """Items, terms and weights, with the attributes' terms after the others."""
        of_attributes = list(term_pairs(self.attributes))
        pairs = np.concatenate([np.zeros((0, 2), np.int32), *of_attributes], dtype=np.int32)
        attribute_weight = min(ATTRIBUTES_WEIGHT / np.sqrt(len(of_attributes) or 1), 1)
        weights = (
            np.where(self.terms % 2, CATEGORY_WEIGHT, 1),
            np.full(len(pairs), attribute_weight),
        )
        return (
            np.append(self.items, pairs[:, 0]),
            np.append(self.terms, self.terms.max(initial=-1) + 1 + pairs[:, 1]),
            np.concatenate(weights, dtype=np.float32),
        )

    def has_any(self, n_items: int) -> Bools:
        return np.bincount(self._all[0], minlength=n_items) > 0

    def features(self, keys: Ints) -> sparse.csr_array:  # (keys, terms), rows unit length or empty
        """TF-IDF among these items, whose keys ascend. A term that only one has says nothing."""
        items, terms, weights = self._all
        is_chosen = np.isin(items, keys)
        rows, terms, weights = (
            np.searchsorted(keys, items[is_chosen]),
            terms[is_chosen],
            weights[is_chosen],
        )
        holders = np.bincount(terms)
        is_shared = holders[terms] > 1
        rows, terms = rows[is_shared], terms[is_shared]
        weights = np.log1p(len(keys) / holders[terms]) * weights[is_shared]
        weights /= np.sqrt(np.bincount(rows, weights**2))[rows]
        columns = np.cumsum(holders > 1)[terms] - 1
        shape = len(keys), np.count_nonzero(holders > 1)
        return sparse.csr_array((weights.astype(np.float32), (rows, columns)), shape)

    @cached_property
    def by_key(self) -> sparse.csr_array:
        """The features of every item up to the last that has a term."""
        return self.features(np.arange(self._all[0].max(initial=-1) + 1))
