"""The group transformer, after STUDY (Google Research).

A group's events are one sequence of event tokens, and each prediction is a query token of its own.
Either kind sees its user's earlier events and anyone's strictly earlier ones. With one token for
both jobs, a peer's newest event would be seen a step late, or the future would leak from the second
layer on. A query picks an item either from the vocabulary or by pointing at an event that it sees,
so it can follow a group to an item that came after the training.
"""

from dataclasses import dataclass, fields

import numpy as np
import torch
from torch import Tensor, nn

from app import times
from app.arrays import Ints
from app.models.transformer.tokens import OWN_EVENTS, PEER_EVENTS, Tokens

WIDTH, HEADS, DEPTH, DROPOUT = 64, 2, 2, 0.2
N_TOKEN_FEATURES, N_PAIR_FEATURES = 4, 7
HIDDEN = -1e9


@dataclass(frozen=True)
class Moments:
    """Whose each token is, and when. All are (packs, tokens); padding has user -1."""

    users: Tensor
    places: Tensor
    times: Tensor


@dataclass(frozen=True)
class Batch:
    events: Moments
    queries: Moments
    words: Tensor  # (packs, events) each item's row in the vocabulary; 0 if it has none
    features: Tensor  # (packs, events, N_TOKEN_FEATURES)
    session_lengths: Tensor  # (packs, events)


def moments_of(tokens: Tokens, rows: Ints, device: torch.device) -> Moments:  # row -1 is padding
    parts = np.where(rows < 0, -1, tokens.users[rows]), tokens.places[rows], tokens.times[rows]
    return Moments(*(torch.as_tensor(part, device=device) for part in parts))


def make_batch(tokens: Tokens, events: Ints, queries: Moments, words: Ints) -> Batch:
    """`events` is (packs, events) rows of the tokens, and `words` has one for each token."""
    device, lengths = queries.users.device, tokens.session_lengths[events]
    waits = np.log1p(tokens.waits[events] / times.MINUTE) / 5
    features = np.stack(
        [waits, np.log(lengths) / 2, lengths == 1, tokens.is_first[events]], axis=-1
    )
    parts = words[events], features.astype(np.float32), lengths
    return Batch(
        moments_of(tokens, events, device),
        queries,
        *(torch.as_tensor(p, device=device) for p in parts),
    )


@dataclass(frozen=True)
class _Sight:
    mask: Tensor  # (packs, viewers, events) 0 where the viewer sees the event, else HIDDEN
    features: Tensor  # (features, packs, viewers, events)
    newest_own: Tensor  # (packs, viewers, events) 1 at the newest event of their own that they see


def _sight(viewers: Moments, events: Moments, session_lengths: Tensor, sees_itself: bool) -> _Sight:
    users, places, moments = (getattr(viewers, field.name)[:, :, None] for field in fields(Moments))
    real = events.users[:, None] >= 0
    # 1 for the newest own event
    lags = (places + sees_itself).float() - events.places[:, None].float()
    is_own = users == events.users[:, None]
    own = is_own & real & (lags >= 1) & (lags <= OWN_EVENTS)
    earlier = real & (events.times[:, None] < moments)
    order = torch.arange(real.shape[2], device=real.device, dtype=torch.float32)
    ranks = (earlier | own).float().sum(2, keepdim=True) - order
    peer = earlier & ~is_own & (ranks <= PEER_EVENTS)
    seen = (own | peer).float()

    features = lags.new_empty(N_PAIR_FEATURES, *lags.shape)
    own_share, newest_own, own_lags, in_session, own_ages, ages, peer_ranks = features
    own_share.copy_(own)
    torch.mul(own_share, lags == 1, out=newest_own)
    torch.mul(own_share, lags <= newest_own @ session_lengths[:, :, None].float(), out=in_session)
    torch.mul(own_share, lags.clamp_(min=1).log_().div_(2), out=own_lags)
    torch.mul(seen - own_share, ranks.clamp_(min=1).log_().div_(3), out=peer_ranks)
    # Ages count from the newest event seen: when the next one will come is not known in advance.
    minutes = (events.times - events.times[:, :1]).clamp(min=0)[:, None] / times.MINUTE
    torch.sub((minutes * seen).amax(2, keepdim=True) + 1, minutes, out=ages).clamp_(
        min=1
    ).log_().div_(5)
    torch.mul(own_share, ages, out=own_ages)
    return _Sight((1 - seen) * HIDDEN, features, newest_own)


class _Bias(nn.Module):
    """A lean towards or away from each event, by whose it is and how old."""

    def __init__(self, heads: int) -> None:
        super().__init__()
        recency = torch.tensor([0.5, 0.2, -0.5, 0.1, 0, -0.1, -0.3]).repeat(heads, 1)
        self.weight = nn.Parameter(recency + 0.1 * torch.randn(heads, N_PAIR_FEATURES))

    def forward(self, sight: _Sight) -> Tensor:  # (packs, heads, viewers, events)
        # The factor lets these few weights move faster than Adam's step would allow.
        leans = (3 * self.weight @ sight.features.flatten(1)).view(-1, *sight.mask.shape)
        return (leans + sight.mask).transpose(0, 1)


class _Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.bias = nn.LayerNorm(WIDTH), _Bias(HEADS)
        self.ask, self.offer = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, 2 * WIDTH)
        self.merge, self.drop = nn.Linear(WIDTH, WIDTH), nn.Dropout(DROPOUT)
        self.think = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 2 * WIDTH), nn.ReLU(), nn.Linear(2 * WIDTH, WIDTH)
        )

    def forward(self, viewers: Tensor, events: Tensor, sight: _Sight) -> Tensor:
        parts = self.ask(self.norm(viewers)), *self.offer(self.norm(events)).chunk(2, dim=2)
        asks, keys, values = (part.unflatten(2, (HEADS, -1)).transpose(1, 2) for part in parts)
        # Written out, because the fused kernel has no fast path for a bias that is learned.
        read = ((asks / asks.shape[3] ** 0.5) @ keys.mT + self.bias(sight)).softmax(3) @ values
        # With nothing to see, softmax would spread evenly over what is hidden.
        read = read.transpose(1, 2).flatten(2) * (sight.mask.amax(2, keepdim=True) == 0)
        viewers = viewers + self.drop(self.merge(read))
        return viewers + self.drop(self.think(viewers))


class GroupTransformer(nn.Module):
    def __init__(self, n_words: int, depth: int = DEPTH) -> None:
        super().__init__()
        self.words, self.appeal = nn.Embedding(n_words, WIDTH), nn.Embedding(n_words, 1)
        nn.init.normal_(self.words.weight, std=0.03)
        self.describe, self.drop = nn.Linear(N_TOKEN_FEATURES, WIDTH), nn.Dropout(DROPOUT)
        self.query = nn.Parameter(0.1 * torch.randn(WIDTH))
        self.layers = nn.ModuleList(_Layer() for _ in range(depth))
        self.norm, self.pointer_bias = nn.LayerNorm(WIDTH), _Bias(1)
        self.point, self.pointed_at = nn.Linear(WIDTH, WIDTH + 1), nn.Linear(WIDTH, WIDTH)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Each query's state (packs, queries, WIDTH), and its logits for pointing at each event."""
        events = self.drop(8 * self.words(batch.words)) + self.describe(batch.features)
        among_events = _sight(batch.events, batch.events, batch.session_lengths, sees_itself=True)
        from_queries = _sight(batch.queries, batch.events, batch.session_lengths, sees_itself=False)
        queries = self.query + from_queries.newest_own @ events
        for number, layer in enumerate(self.layers, 1):
            queries = layer(queries, events, from_queries)
            if number < len(self.layers):  # nothing reads the events after the last layer
                events = layer(events, events, among_events)
        states = self.norm(queries)
        aims, eagerness = self.point(states).split(WIDTH, dim=2)
        pointers = aims @ self.pointed_at(self.norm(events)).mT / WIDTH**0.5 + eagerness - 4
        return states, pointers + self.pointer_bias(from_queries)[:, 0]

    def word_logits(self, states: Tensor, words: Tensor | slice) -> Tensor:  # (..., words)
        return states @ self.words.weight[words].T + self.appeal.weight[words, 0]
