"""Trains the transformer on a log, and judges it against the quick model."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from app.arrays import Floats, Ints
from app.data.openings import Openings, sample_events
from app.data.splits import before, split_time
from app.data.visits import Visits
from app.models.quick.mixing import fit_quick
from app.models.quick.model import QuickModel
from app.models.transformer.model import Trained, Verdict
from app.models.transformer.predict import LATEST, Predictor, blend
from app.models.transformer.tokens import Circles, SessionKind, Tokens
from app.models.transformer.training import Trainer

HELD_BACK, MOST_HELD_BACK = 0.1, 20_000
JUDGED_EVENTS, LEAST_JUDGED = 2_000, 30
SHARES = np.linspace(0, 0.95, 20)


@dataclass(frozen=True)
class Replay:
    """A log, from which any event can be predicted as the service would have just before it."""

    openings: Openings
    tokens: Tokens
    circles: Circles

    @staticmethod
    def of(visits: Visits, groups: Ints, labels: Ints, kind: SessionKind, gap: int) -> "Replay":
        openings = Openings.of(visits)
        tokens = Tokens.of(openings, labels[openings.items], kind, gap)
        return Replay(openings, tokens, Circles(tokens, visits.user_keys, groups))

    def history(self, event: int) -> Ints:
        return self.openings.items[event - self.tokens.places[event] : event]

    def chances(self, event: int, quick: QuickModel, predictor: Predictor) -> tuple[Floats, Floats]:
        """The quick model's log-probabilities, and the transformer's probabilities."""
        n_items, context = len(quick.appeal), self.tokens.take(self.circles.context(event))
        by_quick = quick.log_chances(self.history(event), n_items)
        if len(context) == 0:
            return by_quick, np.exp(by_quick)
        return by_quick, predictor.chances(context, self.tokens.users[event], by_quick)


def train_transformer(
    visits: Visits,
    groups: Ints,  # (users,) -1 for none
    labels: Ints,  # (items,)
    contents: Floats,  # (items, dimensions) for the quick model
    kind: SessionKind,
    gap: int,
    device: torch.device,
    progress: Callable[[int, int], None] = lambda *_: None,
) -> Trained:
    replay, n_events = Replay.of(visits, groups, labels, kind, gap), len(visits.items)
    facts = labels, kind, gap, replay.circles.any_shared
    untrained = np.zeros(0, np.float32), np.zeros(0, np.int64), *facts, 0.0
    cut = split_time(visits, 1 - min(HELD_BACK, MOST_HELD_BACK / max(n_events, 1)))
    packs, later = (
        list(replay.circles.training_packs(*span)) for span in ((0, cut), (cut, LATEST))
    )
    # In service the quick model is rebuilt for new items, so they would flatter the transformer.
    is_later, items = replay.openings.times >= cut, replay.openings.items
    judged = sample_events(
        replay.openings, is_later & np.isin(items, items[~is_later]), JUDGED_EVENTS
    )
    if len(judged) < LEAST_JUDGED or not packs or not later:
        return Trained(Verdict(False, 0, 0, 0, 0), *untrained)

    trainer = Trainer(replay.tokens, cut, device)
    rounds = trainer.fit(packs, later, progress)
    quick = fit_quick(Openings.of(before(visits, cut)), contents, np.zeros(0, np.int64))
    verdict, share = _judge(
        replay, judged, quick, Predictor(trainer.network, trainer.vocabulary), rounds
    )
    if not verdict.beats_quick:
        return Trained(verdict, *untrained)
    weights = (
        torch.nn.utils.parameters_to_vector(trainer.network.parameters()).detach().cpu().numpy()
    )
    return Trained(verdict, weights, trainer.vocabulary, *facts, share)


def _judge(
    replay: Replay, events: Ints, quick: QuickModel, predictor: Predictor, rounds: int
) -> tuple[Verdict, float]:
    """Choose the transformer's share on half of the events, and test it on all of them."""
    items = replay.openings.items[events]

    def of_opened(row: int) -> list[float]:
        return [chances[items[row]] for chances in replay.chances(events[row], quick, predictor)]

    by_quick, by_transformer = np.array([of_opened(row) for row in range(0, len(events), 2)]).T
    share = max(SHARES, key=lambda share: blend(by_quick, by_transformer, share).sum())

    results = []
    for event, item in zip(events, items, strict=True):
        alone, chances = replay.chances(event, quick, predictor)
        blended = blend(alone, chances, share)
        hits = [np.count_nonzero(scores >= scores[item]) <= 10 for scores in (blended, alone)]
        results.append((blended[item] - alone[item], *hits))
    gain, hit_rate, quick_hit_rate = np.mean(results, axis=0).tolist()
    doubt = np.std(results, axis=0)[0] / np.sqrt(len(results))
    wins = bool(share > 0 and gain > 2 * doubt and hit_rate >= quick_hit_rate)
    return Verdict(wins, gain, hit_rate, quick_hit_rate, rounds), float(share)
