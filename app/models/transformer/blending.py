"""Mixes the network's answer with the quick model's."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from app.arrays import Floats, Ints
from app.models.transformer.context import NO_EVENT, Context

if TYPE_CHECKING:
    from app.models.transformer.network import GroupTransformer


@dataclass(frozen=True)
class Verdict:
    """On the log's latest events, which neither model was fitted on."""

    beats_quick: bool = False
    share: float = 0.0  # the network's in the blend; the quick model has the rest
    gain: float = 0.0  # nats an event, of the blend over the quick model
    hits: float = 0.0  # hits@10 of the blend
    quick_hits: float = 0.0
    rounds: int = 0  # of training; 0 if there were too few events


class Prediction(NamedTuple):
    """The network's, for one query."""

    by_word: Floats
    items: Ints  # of the events that it may point at, or NO_EVENT
    by_event: Floats


def predictions(network: "GroupTransformer", context: Context) -> list[Prediction | None]:
    """None for a query that sees nothing."""
    if len(context.tokens) == 0:
        return [None] * len(context.rows)
    by_word, by_event = network.probabilities(context)
    sees_any = (context.rows != NO_EVENT).any(axis=1).tolist()
    made = map(Prediction, by_word, context.items, by_event)
    return [one if sees else None for one, sees in zip(made, sees_any, strict=True)]


def item_probabilities(prediction: Prediction | None, vocabulary: Ints, by_quick: Floats) -> Floats:
    """`by_quick` is the quick model's log-probabilities."""
    quick = np.exp(by_quick)
    if prediction is None:
        return quick
    by_word, items, by_event = prediction
    # The vocabulary goes stale between trainings. The quick model, which is rebuilt often, says
    # how much of what people open still lies in it, and is handed the rest.
    still_current = min(quick[vocabulary].sum(), 1)
    probabilities = quick * (by_word.sum() * (1 - still_current))
    probabilities[vocabulary] += by_word * still_current
    is_known = (items != NO_EVENT) & (items < len(quick))
    np.add.at(probabilities, items[is_known], by_event[is_known])
    return probabilities


def blend(by_quick: Floats, by_network: Floats, share: float) -> Floats:
    """log((1 − share) · exp(by_quick) + share · by_network)"""
    return np.log((1 - share) * np.exp(by_quick) + share * by_network + 1e-30)
