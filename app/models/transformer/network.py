"""The group transformer, after STUDY (Google Research).

Each prediction is a query token, which attends to the events of its context through several layers.
Events do not attend to each other: a prediction would then depend on events outside its context,
which training has and a request has not. A query picks an item either from the vocabulary or by
pointing at an event, so it can follow a group to an item that came after the training.
"""

import numpy as np
import torch
from torch import Tensor, nn

from app.arrays import Floats, Ints
from app.models.transformer.context import N_PAIR_FEATURES, NO_EVENT, Context
from app.models.transformer.tokens import N_TOKEN_FEATURES

WIDTH, HEADS, DEPTH, DROPOUT = 64, 2, 2, 0.2
MASKED = -1e9
NO_WORD = 0  # for an item outside the vocabulary
POINTER_START = -4.0  # a logit at which each event starts about as likely as a popular word
RECENCY_START = (0.5, 0.2, -0.5, 0.1, 0, -0.1, -0.3)  # by pair feature
BIAS_SPEED = 3  # lets those few weights move faster than Adam's step would allow


class _AttentionBias(nn.Module):
    """A lean towards or away from each event, by whose it is and how old."""

    def __init__(self, heads: int) -> None:
        super().__init__()
        noise = 0.1 * torch.randn(heads, N_PAIR_FEATURES)
        self.weight = nn.Parameter(torch.tensor(RECENCY_START) + noise)

    def forward(self, features: Tensor, is_seen: Tensor) -> Tensor:  # (queries, heads, events)
        biases = features @ (BIAS_SPEED * self.weight).T
        return biases.mT + MASKED * ~is_seen[:, None]


class _Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.bias = nn.LayerNorm(WIDTH), _AttentionBias(HEADS)
        self.query, self.output = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.key = nn.Linear(WIDTH, WIDTH, bias=False)
        self.value = nn.Linear(WIDTH, WIDTH, bias=False)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 2 * WIDTH), nn.ReLU(), nn.Linear(2 * WIDTH, WIDTH)
        )
        self.dropout = nn.Dropout(DROPOUT)

    def forward(
        self,
        states: Tensor,  # (queries, WIDTH)
        events: Tensor,  # (queries, events, WIDTH)
        features: Tensor,  # (queries, events, N_PAIR_FEATURES)
        is_seen: Tensor,  # (queries, events)
    ) -> Tensor:
        """attention = softmax(query · key / √head width + bias) · value

        A query has many events, so the key and value projections are applied on its side.
        """
        to_key, to_value = (part.weight.view(HEADS, -1, WIDTH) for part in (self.key, self.value))
        query = self.query(self.norm(states)).unflatten(1, (HEADS, -1))
        query = torch.einsum("qhd,hdw->qhw", query / query.shape[2] ** 0.5, to_key)
        weights = (query @ events.mT + self.bias(features, is_seen)).softmax(2)
        attended = torch.einsum("qhw,hdw->qhd", weights @ events, to_value)
        states = states + self.dropout(self.output(attended.flatten(1)))
        return states + self.dropout(self.feed_forward(states))


class GroupTransformer(nn.Module):
    def __init__(self, vocabulary: Ints) -> None:  # the item keys of words 1, 2, …, ascending
        super().__init__()
        self.vocabulary = vocabulary
        n_words = len(vocabulary) + 1
        self.words, self.word_bias = nn.Embedding(n_words, WIDTH), nn.Embedding(n_words, 1)
        nn.init.normal_(self.words.weight, std=0.03)
        self.previous_word = nn.Linear(WIDTH, WIDTH, bias=False)
        self.token_features = nn.Linear(N_TOKEN_FEATURES, WIDTH)
        self.start = nn.Parameter(0.1 * torch.randn(WIDTH))
        self.layers = nn.ModuleList(_Layer() for _ in range(DEPTH))
        self.event_norm, self.norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.pointer_query, self.pointer_bias = nn.Linear(WIDTH, WIDTH + 1), _AttentionBias(1)
        self.dropout = nn.Dropout(DROPOUT)

    @classmethod
    def with_weights(cls, vocabulary: Ints, weights: Floats) -> "GroupTransformer":
        network = cls(vocabulary).eval()
        nn.utils.vector_to_parameters(torch.tensor(weights), network.parameters())
        return network

    def flat_weights(self) -> Floats:
        return nn.utils.parameters_to_vector(self.parameters()).detach().cpu().numpy()

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.start.device)

    def words_of(self, items: Ints) -> Tensor:
        places = np.searchsorted(self.vocabulary, items).clip(max=len(self.vocabulary) - 1)
        return self.tensor(np.where(self.vocabulary[places] == items, places + 1, NO_WORD))

    def forward(self, context: Context) -> tuple[Tensor, Tensor]:
        """Each query's state (queries, WIDTH), and its logits for pointing at each event."""
        tokens = context.tokens
        current = self.words(self.words_of(tokens.items))
        previous = self.previous_word(self.words(self.words_of(tokens.previous_items)))
        embedded = self.dropout(WIDTH**0.5 * (current + previous))
        embedded = embedded + self.token_features(self.tensor(tokens.features()))

        rows, is_seen = self.tensor(context.rows.clip(min=0)), self.tensor(context.rows != NO_EVENT)
        events = nn.functional.embedding(rows, self.event_norm(embedded))
        features = self.tensor(context.features)
        states = self.start + embedded[rows[:, 0]] * is_seen[:, :1]  # their newest event
        for layer in self.layers:
            states = layer(states, events, features, is_seen)
        states = self.norm(states)

        query, eagerness = self.pointer_query(states).split(WIDTH, dim=1)
        pointers = query[:, None] @ events.mT / WIDTH**0.5 + self.pointer_bias(features, is_seen)
        return states, pointers[:, 0] + eagerness + POINTER_START

    def word_logits(self, states: Tensor, words: Tensor | slice) -> Tensor:  # (queries, words)
        return states @ self.words.weight[words].T + self.word_bias.weight[words, 0]

    @torch.inference_mode()
    def probabilities(self, context: Context) -> tuple[Floats, Floats]:
        """For each query: of each word, and of pointing at each column."""
        states, pointers = self(context)
        logits = torch.cat([self.word_logits(states, slice(1, None)), pointers], dim=1)
        by_word, by_event = np.hsplit(logits.softmax(1).cpu().numpy(), [len(self.vocabulary)])
        return by_word, by_event
