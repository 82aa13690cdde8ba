"""Array types and the few operations that every array package needs."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Number = TypeVar("Number", bound=np.number[Any])


def unit(vectors: Floats) -> Floats:
    """Scale along the last axis to length 1. A zero vector stays zero."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)


def dot(vectors: Floats, direction: Floats) -> Floats:
    """Each row's product with the direction. Unlike BLAS, this rounds equal rows equally."""
    if vectors.size == 0:  # einsum can read stray memory when it sums over nothing
        return np.zeros(len(vectors), vectors.dtype)
    return np.einsum("id,d->i", vectors, direction)


def distinct(values: Ints) -> Ints:
    """Ascending. np.unique hashes, which is 50 times slower on a million different values."""
    ordered = np.sort(values)
    return ordered[np.diff(ordered, prepend=ordered[:1] - 1) != 0]


def _sorted_with_places(values: Ints) -> tuple[Ints, Ints]:
    """With its place in the low bits, a value needs only a plain sort, the fastest kind."""
    bits = len(values).bit_length()
    packed = np.sort((values.astype(np.int64) << bits) + np.arange(len(values)))
    return packed >> bits, packed & (2**bits - 1)


def distinct_with_places(values: Ints) -> tuple[Ints, Ints]:
    """As np.unique with return_inverse, for values of up to 32 bits or so."""
    ordered, order = _sorted_with_places(values)
    is_new, places = np.ones(len(values), bool), np.empty(len(values), np.int64)
    is_new[1:] = ordered[1:] != ordered[:-1]
    places[order] = is_new.cumsum() - 1
    return ordered[is_new], places


def paired(firsts: Ints, seconds: Ints) -> Ints:
    """One number for each pair of keys, so that pairs can be sorted and matched."""
    return (firsts << 32) + seconds


def scattered(keys: Any) -> Any:
    """A hash of integers, arrays or SQL columns, whose remainders are even whatever the keys.

    Users' keys may rise in any steps, so their own remainders would not do for a sample.
    """
    prime = 2**31 - 1
    mixed = keys % prime * 1_103_515_245 % prime
    return mixed * mixed % prime


def padded(values: NDArray[Any], length: int, blank: Any) -> NDArray[Any]:
    """A copy, filled out to the length."""
    return np.append(values, np.full(length - len(values), blank, values.dtype))


def offsets_of(counts: Ints) -> Ints:
    """Where each of a series of runs starts, then where the last one ends."""
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)


def owners_of(offsets: Ints) -> Ints:
    """The run that each element belongs to."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def take_runs(offsets: Ints, runs: Ints) -> tuple[Ints, Ints]:
    """The elements of the chosen runs, and the offsets that those runs then have."""
    counts = offsets[runs + 1] - offsets[runs]
    taken = offsets_of(counts)
    return np.repeat(offsets[runs] - taken[:-1], counts) + np.arange(taken[-1]), taken


def first_times(owners: Ints, values: Ints) -> Bools:
    """Whether each value is new to its owner. Owners come one after another."""
    ordered, places = _sorted_with_places(values)
    by, is_new = owners[places], np.ones(len(values), bool)
    is_new[places[1:]] = (ordered[1:] != ordered[:-1]) | (by[1:] != by[:-1])
    return is_new


def sum_runs(values: NDArray[Number], offsets: Ints) -> NDArray[Number]:
    """The sum of each run along the first axis; zero for an empty run."""
    totals = np.zeros((len(offsets) - 1, *values.shape[1:]), values.dtype)
    filled = np.diff(offsets) > 0
    if filled.any():
        totals[filled] = np.add.reduceat(values, offsets[:-1][filled])
    return totals


def batches(costs: Ints, budget: int) -> Iterator[Ints]:
    """Cut positions into consecutive batches that cost about `budget` each."""
    batch_of = offsets_of(costs)[:-1] // budget
    starts = np.flatnonzero(np.diff(batch_of, prepend=-1))
    for start, stop in pairwise([*starts, len(costs)]):
        yield np.arange(start, stop)
