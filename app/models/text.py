"""Titles and categories as sparse features."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from app.arrays import offsets_of

CATEGORY_WEIGHT = 2.0  # against one word of the title
# Chinese, Japanese and Thai put no spaces between words, so pairs of characters stand in for them.
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]+")
_WORD = re.compile(r"[\w\u0900-\u0dff]{2,}")  # \w alone would split Indic words at their vowels


def words(title: str) -> list[str]:
    text = unicodedata.normalize("NFKC", title).casefold()
    runs = _UNSPACED.findall(text)
    pairs = [run[start : start + 2] for run in runs for start in range(max(len(run) - 1, 1))]
    return _WORD.findall(_UNSPACED.sub(" ", text)) + pairs


def text_features(
    titles: Sequence[str | None], categories: Sequence[Sequence[int]]
) -> sparse.csr_array:  # (items, terms), each row unit length or empty
    terms: dict[str | int, int] = {}  # words, and the codes of categories
    columns: list[int] = []
    counts = []
    for title, labels in zip(titles, categories, strict=True):
        title_words = words(title) if title else []
        item_terms: list[str | int] = [*title_words, *labels]
        found = {terms.setdefault(term, len(terms)) for term in item_terms}
        columns += found
        counts.append(len(found))

    indices, offsets = np.array(columns, np.int64), offsets_of(np.array(counts, np.int64))
    holders = np.bincount(indices, minlength=len(terms))
    weights = np.log1p(len(counts) / np.maximum(holders, 1)) * (holders > 1)
    weights[np.array([isinstance(term, int) for term in terms], bool)] *= CATEGORY_WEIGHT
    features = sparse.csr_array((weights[indices], indices, offsets), (len(counts), len(terms)))
    lengths = np.sqrt(features.power(2).sum(axis=1))
    return sparse.csr_array(sparse.diags_array(1 / np.maximum(lengths, 1e-12)) @ features)
