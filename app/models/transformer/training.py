"""Trains the network, and stops when the log's latest events stop getting likelier."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.swa_utils import AveragedModel

from app.arrays import Ints
from app.models.transformer.context import NO_EVENT, Sequences
from app.models.transformer.network import MASKED, NO_WORD, GroupTransformer

MOST_WORDS = 200_000
NEGATIVES = 512  # words that each batch's softmax is sampled down to
NEGATIVE_EXPONENT = 0.75  # they are drawn by popularity to this power, as in word2vec
# Neighbouring targets see much the same events, so batches made of runs embed far fewer.
BATCH_TARGETS, RUN_TARGETS, LEAST_BATCHES = 256, 32, 40
LEARNING_RATE, WEIGHT_DECAY = 6e-3, 0.05
# Slower, or the network memorises last week's items instead of learning to follow the group.
ITEM_LEARNING_RATE = 1.2e-3
# A round is an epoch, or a part of one if the log is long.
MOST_ROUNDS, ROUND_TARGETS = 20, 35_000
LEAST_GAIN, SLOWDOWNS = 0.01, 2  # nats an event; rounds that gain less cut the rate, then stop
SLOWDOWN_FACTOR = 4
USER_PRIOR_EVENTS = 5.0  # so that the users with fewest events do not decide everything


class Trainer:
    def __init__(self, sequences: Sequences, until: int, device: torch.device) -> None:
        """It learns from the events before `until`, and checks itself on the rest."""
        torch.manual_seed(0)
        self._sequences, self._rng = sequences, np.random.default_rng(0)
        tokens, order = sequences.tokens, sequences.in_reading_order()
        is_earlier = tokens.times[order] < until
        self._earlier, self._later = order[is_earlier], order[~is_earlier]
        # Heavy users count for less, as they do when lists are judged.
        _, users, events_of_user = np.unique(tokens.users, return_inverse=True, return_counts=True)
        self._weights = (events_of_user[users] + USER_PRIOR_EVENTS) ** -0.5

        counts = np.bincount(tokens.items[self._earlier], minlength=1)
        commonest = np.argsort(-counts, kind="stable")[:MOST_WORDS]
        vocabulary = np.sort(commonest[: max(np.count_nonzero(counts > 1), 1)])
        shares = (counts[vocabulary] + 1) / (counts[vocabulary] + 1).sum()
        odds = shares**NEGATIVE_EXPONENT
        self._inclusion = np.minimum(NEGATIVES * odds / odds.sum(), 1)
        if len(shares) <= NEGATIVES:
            self._inclusion[:] = 1

        self.network = GroupTransformer(vocabulary).to(device)
        with torch.no_grad():
            self.network.word_bias.weight[1:, 0] = self.network.tensor(np.log(shares))
        named = dict(self.network.named_parameters())
        by_item = [named.pop(name) for name in ("words.weight", "word_bias.weight")]
        parameters: list[dict[str, Any]] = [
            {"params": list(named.values())},
            {"params": by_item, "lr": ITEM_LEARNING_RATE},
        ]
        self._optimiser = torch.optim.AdamW(
            parameters, LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True
        )

    def fit(self, progress: Callable[[int, int], None] | None) -> int:
        """Leave the network at its best on the later events. Returns the rounds run."""
        runs = _runs(self._earlier)
        runs = [runs[number] for number in self._rng.permutation(len(runs))]
        rounds_an_epoch = min(-(-len(self._earlier) // ROUND_TARGETS), MOST_ROUNDS // 4)
        best, best_state, slowdowns = np.inf, self.network.state_dict(), 0
        for number in range(1, MOST_ROUNDS + 1):
            self.learn(runs[number % rounds_an_epoch :: rounds_an_epoch])
            loss = self._later_loss()
            if progress:
                progress(number, MOST_ROUNDS)
            if not loss < best - LEAST_GAIN:
                slowdowns += 1
                for group in self._optimiser.param_groups:
                    group["lr"] /= SLOWDOWN_FACTOR
            if loss < best:
                best, best_state = loss, copy.deepcopy(self.network.state_dict())
            self.network.load_state_dict(best_state)
            if slowdowns == SLOWDOWNS:
                break
        return number

    def learn(self, runs: list[Ints]) -> None:
        """Ends on the mean of the weights that it went through, which is steadier than the last."""
        self.network.train()
        mean = AveragedModel(self.network, avg_fn=_towards_later)
        for targets in _batches(runs, self._rng):
            loss, weight = self._loss(targets, self._rng)
            if weight > 0:
                self._optimiser.zero_grad()
                (loss / weight).backward()
                torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
                self._optimiser.step()
                mean.update_parameters(self.network)
        self.network.load_state_dict(mean.module.state_dict())

    @torch.no_grad()
    def _later_loss(self) -> float:
        self.network.eval()
        rng = np.random.default_rng(1)  # the same negatives every time
        sums = [self._loss(targets, rng) for targets in _batches(_runs(self._later), rng)]
        return sum(float(loss) for loss, _ in sums) / max(sum(weight for _, weight in sums), 1e-9)

    def _loss(self, targets: Ints, rng: np.random.Generator) -> tuple[Tensor, float]:
        """The weighted sum of negative log-likelihoods, and the sum of the weights.

        An item's probability is that of its word plus that of every event on it.
        """
        network, tensor = self.network, self.network.tensor
        items = self._sequences.tokens.items[targets]
        context = self._sequences.context(self._sequences.just_before(targets))
        if len(context.tokens) == 0:
            return torch.zeros(()), 0
        states, pointers = network(context)
        words = network.words_of(items)
        positives = (states * network.words(words)).sum(1, keepdim=True) + network.word_bias(words)
        positives = positives.masked_fill(words[:, None] == NO_WORD, MASKED)

        drawn = np.flatnonzero(rng.random(len(self._inclusion)) < self._inclusion)
        drawn_words = tensor(drawn + 1)
        negatives = network.word_logits(states, drawn_words)
        negatives = negatives - tensor(np.log(self._inclusion[drawn], dtype=np.float32))
        negatives = negatives.masked_fill(drawn_words == words[:, None], MASKED)

        misses = tensor(context.items != items[:, None])
        right = torch.cat([positives, pointers.masked_fill(misses, MASKED)], 1).logsumexp(1)
        everything = torch.cat([positives, pointers, negatives], 1).logsumexp(1)
        # With nothing in sight, or an item that is neither a word nor in sight, it is the quick
        # model's to predict.
        sees_any = (context.rows != NO_EVENT).any(axis=1)
        weights = tensor(self._weights[targets] * sees_any).float() * (right > MASKED / 2)
        return ((everything - right) * weights).sum(), float(weights.sum())


def _towards_later(mean: Tensor, latest: Tensor, n_averaged: Tensor | int) -> Tensor:
    """The running mean in which step k has weight k."""
    return mean.lerp(latest, 2 / (int(n_averaged) + 2))


def _runs(targets: Ints) -> list[Ints]:
    return np.array_split(targets, -(-len(targets) // RUN_TARGETS))


def _batches(runs: list[Ints], rng: np.random.Generator) -> Iterator[Ints]:
    """In a random order. A small log still needs enough steps in a round."""
    n_batches = max(len(runs) * RUN_TARGETS // BATCH_TARGETS, min(LEAST_BATCHES, len(runs)))
    for chosen in np.array_split(rng.permutation(len(runs)), n_batches):
        yield np.concatenate([runs[number] for number in chosen])
