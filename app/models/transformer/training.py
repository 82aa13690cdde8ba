"""Trains the transformer, and stops when the log's latest events stop getting likelier."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from app.arrays import Ints, batches
from app.models.transformer.network import HIDDEN, GroupTransformer, make_batch, moments_of
from app.models.transformer.predict import words_of
from app.models.transformer.tokens import Pack, Tokens

MOST_WORDS = 200_000
RIVALS = 512  # words that each batch's softmax is sampled down to
TOKENS_PER_BATCH = 1_536
LEARNING_RATE, WEIGHT_DECAY = 6e-3, 0.05
# Slower, or the network memorises last week's items instead of learning to follow the group.
ITEM_LEARNING_RATE = 1.2e-3
# A round is an epoch, or a part of one if the log is long.
MOST_ROUNDS, ROUND_TOKENS = 20, 110_000
LEAST_GAIN, SLOWDOWNS = 0.01, 2  # nats an event; rounds that gain less cut the rate, then stop


class Trainer:
    def __init__(self, tokens: Tokens, until: int, device: torch.device) -> None:
        """The vocabulary is the items opened more than once before `until`."""
        torch.manual_seed(0)
        self._tokens, self._device, self._rng = tokens, device, np.random.default_rng(0)
        counts = np.bincount(tokens.items[tokens.times < until], minlength=1)
        commonest = np.argsort(-counts, kind="stable")[:MOST_WORDS]
        self.vocabulary = np.sort(commonest[: max(np.count_nonzero(counts > 1), 1)])
        self._words = words_of(tokens.items, self.vocabulary)
        # Heavy users count for less, as they do when lists are judged.
        self._weights = (np.bincount(tokens.users) + 5.0)[tokens.users] ** -0.5

        shares = (counts[self.vocabulary] + 1) / (counts[self.vocabulary] + 1).sum()
        self._inclusion = np.minimum(RIVALS * shares**0.75 / (shares**0.75).sum(), 1)
        if len(shares) <= RIVALS:
            self._inclusion[:] = 1
        self.network = GroupTransformer(len(self.vocabulary) + 1).to(device)
        with torch.no_grad():
            self.network.appeal.weight[1:, 0] = torch.as_tensor(np.log(shares), device=device)
        named = dict(self.network.named_parameters())
        by_item = [named.pop(name) for name in ("words.weight", "appeal.weight")]
        parameters: list[dict[str, Any]] = [
            {"params": list(named.values())},
            {"params": by_item, "lr": ITEM_LEARNING_RATE},
        ]
        self._optimiser = torch.optim.AdamW(
            parameters, LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True
        )

    def fit(
        self, packs: list[Pack], later: list[Pack], progress: Callable[[int, int], None]
    ) -> int:
        """Leave the network at its best on the later packs. Returns the rounds run."""
        n_tokens, n_later = (sum(len(pack.events) for pack in own) for own in (packs, later))
        rounds_an_epoch = min(-(-n_tokens // ROUND_TOKENS), MOST_ROUNDS // 4)
        later = later[:: 1 + n_later // (ROUND_TOKENS // 5)]
        packs = [packs[number] for number in self._rng.permutation(len(packs))]
        best, best_state, slowdowns = np.inf, self.network.state_dict(), 0
        for number in range(1, MOST_ROUNDS + 1):
            self.learn(packs[number % rounds_an_epoch :: rounds_an_epoch])
            loss = self._loss_on(later)
            progress(number, MOST_ROUNDS)
            slowdowns += not loss < best - LEAST_GAIN
            if not loss < best - LEAST_GAIN:
                for group in self._optimiser.param_groups:
                    group["lr"] /= 4
            if loss < best:
                best, best_state = loss, copy.deepcopy(self.network.state_dict())
            self.network.load_state_dict(best_state)
            if slowdowns == SLOWDOWNS:
                break
        return number

    def learn(self, packs: list[Pack]) -> None:
        self.network.train()
        for events, targets in self._batches(packs, self._rng):
            loss, weight = self._loss(events, targets, self._rng)
            self._optimiser.zero_grad()
            (loss / max(weight, 1e-9)).backward()
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
            self._optimiser.step()

    @torch.no_grad()
    def _loss_on(self, packs: list[Pack]) -> float:
        self.network.eval()
        rng = np.random.default_rng(1)  # the same rivals every time
        sums = [self._loss(*batch, rng) for batch in self._batches(packs, rng)]
        return sum(float(loss) for loss, _ in sums) / max(sum(weight for _, weight in sums), 1e-9)

    def _batches(self, packs: list[Pack], rng: np.random.Generator) -> Iterator[tuple[Ints, Ints]]:
        """Packs of like length, padded with -1, in a random order."""
        lengths = np.array([len(pack.events) for pack in packs], np.int64)
        order = np.argsort(lengths * rng.uniform(1, 1.2, len(packs)))
        # A small log still needs enough steps in an epoch.
        parts = list(
            batches(lengths[order], int(np.clip(lengths.sum() // 40, 64, TOKENS_PER_BATCH)))
        )
        for part in rng.permutation(len(parts)):
            chosen = [packs[number] for number in order[parts[part]]]
            yield (
                _padded([pack.events for pack in chosen]),
                _padded([pack.targets for pack in chosen]),
            )

    def _loss(self, events: Ints, targets: Ints, rng: np.random.Generator) -> tuple[Tensor, float]:
        """The weighted sum of negative log-likelihoods, and the sum of the weights."""

        def tensor(array: np.ndarray) -> Tensor:
            return torch.as_tensor(array, device=self._device)

        network, items = self.network, self._tokens.items
        queries = moments_of(self._tokens, targets, self._device)
        states, pointers = network(make_batch(self._tokens, events, queries, self._words))
        words = tensor(self._words[targets])
        own = (states * network.words(words)).sum(2) + network.appeal(words)[:, :, 0]
        own = own.masked_fill(words == 0, HIDDEN)[:, :, None]

        drawn = np.flatnonzero(rng.random(len(self._inclusion)) < self._inclusion)
        rivals = network.word_logits(states, tensor(drawn + 1)) - tensor(
            np.log(self._inclusion[drawn], dtype="f")
        )
        rivals = rivals.masked_fill(tensor(drawn + 1) == words[:, :, None], HIDDEN)
        misses = tensor(items[targets][:, :, None] != items[events][:, None])
        right = torch.cat([own, pointers.masked_fill(misses, HIDDEN)], 2).logsumexp(2)
        everything = torch.cat([own, pointers, rivals], 2).logsumexp(2)
        # An item that is neither a word nor in sight is the quick model's to predict.
        weights = tensor(self._weights[targets] * (targets >= 0)).float() * (right > HIDDEN / 2)
        return ((everything - right) * weights).sum(), float(weights.sum())


def _padded(rows: list[Ints]) -> Ints:
    table = np.full((len(rows), max(map(len, rows))), -1)
    for row, values in zip(table, rows, strict=True):
        row[: len(values)] = values
    return table
