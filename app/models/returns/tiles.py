"""Histories of any lengths as one dense block, so that a recursion runs on all of them at once.

A slot is the wait from one visit time to the next (or to the horizon). Each user's slots are cut
into tiles of equal length. Tiles lie on the last axis, so every step of a recursion is one
operation on contiguous memory.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from app.arrays import Floats, Ints, offsets_of, owners_of, take_runs
from app.models.returns.histories import CONTENT_SCALE, Histories

# Excitation that has decayed below this share changes no float32 sum.
NEGLIGIBLE = 1e-14
# exp() is slow far below this exponent.
LOWEST_EXPONENT = -40.0


@dataclass(frozen=True)
class Tiles:
    waits: Tensor  # (slots, tiles) days; 0 in padding
    elapsed: Tensor  # (slots, tiles) days from the tile's start to the slot's end
    returns: Tensor  # (slots, tiles) visits at the slot's end; 0 at the horizon and in padding
    features: Tensor  # (slots, features, tiles) [1, content / 4] of the visits at the slot's start
    feature_totals: Tensor  # (users, features) float64
    spans: Tensor  # (users,) float64 days
    offsets: Tensor  # (users + 1,) where each user's tiles start
    owners: Tensor  # (tiles,) each tile's user

    def take(self, users: Tensor) -> "Tiles":
        tiles, offsets = take_runs(self.offsets.cpu().numpy(), users.cpu().numpy())
        chosen = torch.as_tensor(tiles, device=users.device)
        by_tile = (self.waits, self.elapsed, self.returns, self.features)
        waits, elapsed, returns, features = (
            block.flatten(0, -2).index_select(1, chosen).view(*block.shape[:-1], -1)
            for block in by_tile
        )
        tile_offsets, owners = _layout(offsets, users)
        return Tiles(
            waits=waits,
            elapsed=elapsed,
            returns=returns,
            features=features,
            feature_totals=self.feature_totals[users],
            spans=self.spans[users],
            offsets=tile_offsets,
            owners=owners,
        )

    def fading(self, decay: Tensor) -> tuple[Tensor, Tensor, Tensor]:  # decay: (2, tiles)
        """The exponents, then `kept` and `carried` for accumulate(); all (slots, 2, tiles)."""
        exponents = (self.waits[:, None] * -decay).clamp_(min=LOWEST_EXPONENT)
        carried = (self.elapsed[:, None] * -decay).clamp_(min=LOWEST_EXPONENT).exp_()
        return exponents, exponents.exp(), carried.index_fill_(2, self.offsets[:-1], 0)

    def sum_by_user(self, values: Tensor) -> Tensor:  # (tiles, columns) -> (users, columns)
        return _sum_runs(values, self.offsets)


def _sum_runs(values: Tensor, offsets: Tensor) -> Tensor:
    # Several times faster than index_add, which dispatches once for each row.
    rows = torch.arange(len(values), device=values.device)
    return embedding_bag(rows, values.contiguous(), offsets[:-1], mode="sum")


def _layout(offsets: Ints, like: Tensor) -> tuple[Tensor, Tensor]:
    owners = owners_of(offsets)
    return torch.as_tensor(offsets, device=like.device), torch.as_tensor(owners, device=like.device)


def tile(histories: Histories, device: torch.device) -> Tiles:
    return _tile(histories, device)[0]


def faded_sums(
    histories: Histories,
    amounts: Floats,  # (visits, 2)
    decays: Floats,  # (users, 2)
    device: torch.device,
) -> tuple[Floats, Floats]:  # at each visit (visits, 2), and at each horizon (users, 2)
    """The sum over strictly earlier visits of amount * exp(-decay * age)."""
    tiles, places = _tile(replace(histories, contents=amounts / CONTENT_SCALE), device)
    decay = torch.as_tensor(decays.astype(np.float32), device=device)[tiles.owners].T.contiguous()
    _, kept, carried = tiles.fading(decay)
    sums = tiles.features[:, 1:] * kept
    accumulate(sums, kept, carried)
    by_place = sums.permute(2, 0, 1).reshape(-1, 2).cpu().numpy()
    ends = tiles.offsets.cpu().numpy()[1:] * len(sums) - 1
    at_horizons = by_place[ends].astype(np.float64)
    by_place[ends] = 0  # a user's first slot follows the previous user's last
    return by_place.take(places - 1, axis=0).astype(np.float64), at_horizons


def _tile(histories: Histories, device: torch.device) -> tuple[Tiles, Ints]:
    """The tiles, and each visit's place: its tile times the tile length, plus its slot."""
    times, starts = histories.times, histories.offsets[:-1]
    if not all(np.isfinite(part).all() for part in (times, histories.contents, histories.horizons)):
        raise ValueError("a visit's time or content is not finite")

    # Visits at one instant share a slot, so that none of them excites another.
    opens_slot = np.diff(times, prepend=np.nan) != 0
    opens_slot[starts] = True
    slot_of_visit = np.cumsum(opens_slot) - 1
    slot_offsets = np.append(slot_of_visit[starts], slot_of_visit[-1] + 1)
    slot_counts, last_slots = np.diff(slot_offsets), slot_offsets[1:] - 1

    slot_times = times[opens_slot]
    slot_ends = np.roll(slot_times, -1)
    slot_ends[last_slots] = histories.horizons
    returns = np.roll(np.bincount(slot_of_visit), -1)
    returns[last_slots] = 0

    # Longer tiles mean fewer per-tile matrices but more padding.
    length = int(np.clip(2 ** np.round(np.log2(slot_counts.mean()) / 2 + 1), 4, 64))
    tile_offsets = offsets_of(-(-slot_counts // length))
    n_places = int(tile_offsets[-1]) * length
    shifts = np.repeat(tile_offsets[:-1] * length - slot_offsets[:-1], slot_counts)
    places = shifts + np.arange(len(slot_times))

    padded = np.zeros((2, n_places), np.float32)
    padded[0, places], padded[1, places] = slot_ends - slot_times, returns
    waits, padded_returns = torch.as_tensor(padded, device=device).view(2, -1, length)

    visit_features = torch.ones(len(times), 1 + histories.contents.shape[1], device=device)
    visit_features[:, 1:] = torch.as_tensor(histories.contents, device=device) * CONTENT_SCALE
    visits_by_place = offsets_of(np.bincount(places[slot_of_visit], minlength=n_places))
    features = _sum_runs(visit_features, torch.as_tensor(visits_by_place, device=device))
    features = features.view(len(waits), length, -1)

    offsets, owners = _layout(tile_offsets, waits)
    tiles = Tiles(
        waits=waits.T.contiguous(),
        elapsed=waits.cumsum(1).T.contiguous(),
        returns=padded_returns.T.contiguous(),
        features=features.flatten(1).T.contiguous().view(length, -1, len(waits)),
        feature_totals=_sum_runs(features.sum(1).double(), offsets),
        spans=torch.as_tensor(histories.spans, device=device),
        offsets=offsets,
        owners=owners,
    )
    return tiles, places[slot_of_visit]


def accumulate(
    values: Tensor,  # (slots, ..., tiles), overwritten with the result
    kept: Tensor,  # broadcasts to values: the share of the previous slot's total that survives
    carried: Tensor,  # likewise for the previous tile's total; 0 in a user's first tile
) -> None:
    """total[slot] = kept[slot] * total[slot - 1] + values[slot], along each user's slots."""
    totals = values.unbind()
    for previous, total, share in zip(totals, totals[1:], kept.unbind()[1:], strict=False):
        total.addcmul_(previous, share)

    # Across tiles the same recursion doubles its reach at each step.
    ends, links, reach = totals[-1].clone(), carried[-1].clone(), 1
    while reach < values.shape[-1] and links.max() > NEGLIGIBLE:
        ends[..., reach:] += links[..., reach:] * ends[..., :-reach]
        links[..., reach:] *= links[..., :-reach].clone()
        reach *= 2
    values[..., 1:].addcmul_(carried[..., 1:], ends[..., :-1])
