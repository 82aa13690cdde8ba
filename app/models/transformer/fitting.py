"""Trains the network on a log, and judges it against the quick model on the latest events."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from app.arrays import Floats, Ints
from app.data.openings import Openings, sample_events
from app.data.splits import split_time
from app.models.corpus import Corpus
from app.models.device import choose_device
from app.models.interface import LIST_LENGTH, Models
from app.models.quick.model import QuickModel
from app.models.transformer.blending import Verdict, blend, item_probabilities, predictions
from app.models.transformer.context import Sequences
from app.models.transformer.network import GroupTransformer
from app.models.transformer.training import Trainer

HELD_BACK, MOST_HELD_BACK = 0.1, 20_000
JUDGED_EVENTS, LEAST_JUDGED, JUDGED_AT_ONCE = 2_000, 30, 50
SHARES = np.linspace(0, 0.95, 20)
CLEAR_STANDARD_ERRORS = 2


def train_and_judge(
    corpus: Corpus, openings: Openings, sequences: Sequences
) -> tuple[Verdict, GroupTransformer | None]:
    """The network is given only if it beats the quick model."""
    held_back = min(HELD_BACK, MOST_HELD_BACK / max(len(openings), 1))
    cut = split_time(corpus.log.visits, 1 - held_back)
    # In service the quick model is rebuilt for new items, so they would flatter the network.
    is_later = openings.times >= cut
    was_known = np.isin(openings.items, openings.items[~is_later])
    judged = sample_events(openings, is_later & was_known, JUDGED_EVENTS)
    if len(judged) < LEAST_JUDGED:
        return Verdict(), None

    trainer = Trainer(sequences, until=cut, device=choose_device(corpus.device))
    rounds = trainer.fit(corpus.progress)
    network = trainer.network.cpu().eval()
    quick = QuickModel.fit(corpus.before(cut), Models())

    def predict(events: Ints) -> Iterator[tuple[Floats, Floats]]:
        for batch in np.array_split(events, 1 + len(events) // JUDGED_AT_ONCE):
            made = predictions(network, sequences.context(sequences.just_before(batch)))
            for event, prediction in zip(batch.tolist(), made, strict=True):
                by_quick = quick.log_probabilities(
                    openings.items_before(event), len(corpus.catalogue)
                )
                yield by_quick, item_probabilities(prediction, network.vocabulary, by_quick)

    verdict = replace(_judge(predict, judged, openings.items), rounds=rounds)
    return verdict, network if verdict.beats_quick else None


def _judge(
    predict: Callable[[Ints], Iterator[tuple[Floats, Floats]]], events: Ints, items: Ints
) -> Verdict:
    """Choose the network's share on half of the events, and test it on all of them."""
    of_opened = [
        [scores[item] for scores in both]
        for item, both in zip(items[events[::2]], predict(events[::2]), strict=True)
    ]
    by_quick, by_network = np.array(of_opened).T
    share = float(max(SHARES, key=lambda share: blend(by_quick, by_network, share).sum()))

    gains, hits, quick_hits = [], [], []
    for item, (by_quick, by_network) in zip(items[events], predict(events), strict=True):
        blended = blend(by_quick, by_network, share)
        gains.append(blended[item] - by_quick[item])
        hits.append(np.count_nonzero(blended >= blended[item]) <= LIST_LENGTH)
        quick_hits.append(np.count_nonzero(by_quick >= by_quick[item]) <= LIST_LENGTH)
    standard_error = np.std(gains) / np.sqrt(len(gains))
    is_likelier = share > 0 and np.mean(gains) > CLEAR_STANDARD_ERRORS * standard_error
    return Verdict(
        beats_quick=bool(is_likelier and sum(hits) >= sum(quick_hits)),
        share=share,
        gain=float(np.mean(gains)),
        hits=float(np.mean(hits)),
        quick_hits=float(np.mean(quick_hits)),
    )
