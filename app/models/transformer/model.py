"""A trained transformer as plain arrays. This module needs no torch."""

from dataclasses import dataclass

from app.arrays import Floats, Ints


@dataclass(frozen=True)
class Verdict:
    """On the log's latest events, which neither model was fitted on."""

    beats_quick: bool
    gain: float  # nats an event, of the blend over the quick model
    hits: float  # hits@10 of the blend
    quick_hits: float
    rounds: int


@dataclass(frozen=True)
class Trained:
    verdict: Verdict
    weights: Floats  # every parameter, flat; empty unless it beats the quick model
    vocabulary: Ints  # the item keys of words 1, 2, …
    labels: Ints  # (items,) for cutting content sessions as in training
    session_kind: str
    gap: int
    uses_groups: bool
    share: float  # of the blend; the quick model has the rest
