"""The exact log-likelihood of return times and its derivatives, in time linear in visits.

A user's parameters are one row:

    [log base_rate, log impulse decay, log utility decay, impulse weights, utility weights]

where a component's weights are [level, vector], so that strength = weights · [1, content / 4].
The row holds each level as its logarithm.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from app.arrays import Floats
from app.models.returns.histories import Histories, ReturnModels
from app.models.returns.tiles import Tiles, accumulate, tile

BASE_RATE, DECAYS, WEIGHTS = 0, slice(1, 3), slice(3, None)


def logarithms(n_parameters: int) -> list[int]:
    """The columns that hold logarithms: the base rate, the decays and the levels."""
    return [0, 1, 2, 3, 3 + (n_parameters - 3) // 2]


def to_rows(models: ReturnModels) -> Floats:
    weights = np.concatenate([np.log(models.levels)[:, :, None], models.vectors], axis=2)
    logs = np.log(np.column_stack([models.base_rates, models.decays]))
    return np.column_stack([logs, weights.reshape(len(logs), -1)])


def from_rows(rows: Floats) -> ReturnModels:
    weights = rows[:, WEIGHTS].reshape(len(rows), 2, -1)
    base_rates, decays = np.exp(rows[:, BASE_RATE]), np.exp(rows[:, DECAYS])
    return ReturnModels(base_rates, decays, np.exp(weights[:, :, 0]), weights[:, :, 1:])


@dataclass(frozen=True)
class Evaluation:
    value: Tensor  # (users,) nats; -inf or NaN where a rate is not positive
    gradient: Tensor  # (users, parameters)
    information: Tensor  # (users, parameters, parameters) sum of outer products of d log rate


def evaluate(
    tiles: Tiles,
    rows: Tensor,  # (users, parameters) float64
    slots_per_parameter: float = np.inf,  # a long history's information is estimated from this many
) -> Evaluation:
    """Each user's log-likelihood, given their first visit.

    value = sum over returns of log rate - expected visits
    rate = base_rate + sum over components of decay * weights · excitation
    excitation = sum over earlier visits of features * exp(-decay * age)
    expected visits = base_rate * span + weights · (feature totals - excitation at the horizon)
    """
    n_parameters = rows.shape[1]
    n_slots, n_features, n_tiles = tiles.features.shape
    logs, plain = logarithms(n_parameters), rows.clone()
    plain[:, logs] = rows[:, logs].exp()
    by_tile = plain.float()[tiles.owners].T.contiguous()  # (parameters, tiles)
    base_rate, decay = by_tile[BASE_RATE], by_tile[DECAYS]
    weights = by_tile[WEIGHTS].view(2, n_features, n_tiles)

    exponents, kept, carried = tiles.fading(decay)

    # One row for each parameter's d log rate, and a last row that sums them into the gradient.
    slopes = by_tile.new_empty(n_slots, n_parameters + 1, n_tiles)
    excitation = slopes[:, 3:-1].view(n_slots, 2, n_features, n_tiles)
    torch.mul(tiles.features[:, None], kept[:, :, None], out=excitation)
    accumulate(excitation, kept[:, :, None], carried[:, :, None])

    pull = torch.zeros_like(kept)  # weights · excitation
    for feature, weight in zip(excitation.unbind(2), weights.unbind(1), strict=True):
        pull.addcmul_(feature, weight)
    pull_slope = exponents.mul_(pull)  # becomes d pull / d log decay
    accumulate(pull_slope, kept, carried)

    last = tiles.offsets[1:] - 1
    spent = tiles.feature_totals[:, None] - excitation[-1][..., last].permute(2, 0, 1)
    base_visits = plain[:, BASE_RATE] * tiles.spans
    expected_visits = base_visits + (spent.flatten(1) * plain[:, WEIGHTS]).sum(1)
    spent[:, :, 0] *= plain[:, logs[3:]]
    expected_slopes = torch.cat(
        [base_visits[:, None], -pull_slope[-1][:, last].T, spent.flatten(1)], 1
    )

    rate = torch.addcmul(base_rate, pull[:, 0], decay[0]).addcmul_(pull[:, 1], decay[1])
    rate.masked_fill_(tiles.returns == 0, 1)
    log_rates = rate.log().mul_(tiles.returns).sum(0)

    # Square roots, so that an outer product counts tied visits once each.
    share = torch.sqrt(tiles.returns, out=slopes[:, -1]) / rate
    component_share = share[:, None] * decay
    torch.mul(share, base_rate, out=slopes[:, BASE_RATE])
    torch.mul(pull.add_(pull_slope), component_share, out=slopes[:, DECAYS])
    excitation.mul_(component_share[:, :, None])
    excitation[:, :, 0].mul_(weights[:, 0])

    gradients, information = _add_up(tiles, slopes, slots_per_parameter)
    # Value and gradient are differences of long sums, so their tiles are added in float64.
    sums = tiles.sum_by_user(torch.cat([log_rates[:, None], gradients], 1).double())
    return Evaluation(sums[:, 0] - expected_visits, sums[:, 1:] - expected_slopes, information)


def _add_up(tiles: Tiles, slopes: Tensor, slots_per_parameter: float) -> tuple[Tensor, Tensor]:
    """Each tile's gradient, and each user's information from a sample of their slots."""
    n_slots, n_rows, n_tiles = slopes.shape
    shortest = int(tiles.offsets.diff().min()) * n_slots
    # An odd step, so that no habit of alternating falls in with it.
    step = int(shortest / (slots_per_parameter * n_rows)) | 1
    sample = slopes[::step]
    by_slot = sample.reshape(-1, n_tiles).T.contiguous().view(n_tiles, -1, n_rows)
    products = torch.bmm(by_slot.mT, by_slot)
    information = tiles.sum_by_user(products.flatten(1)).view(-1, n_rows, n_rows)[:, :-1, :-1]
    gradients = products[:, -1, :-1]
    if step > 1:
        others = slopes.new_zeros(n_rows - 1, n_tiles)
        for slot, slope in enumerate(slopes.unbind()):
            if slot % step:
                others.addcmul_(slope[:-1], slope[-1])
        gradients = gradients + others.T
    return gradients, information.double().mul_(n_slots / len(sample))


def log_likelihood(histories: Histories, models: ReturnModels) -> Floats:  # (users,) nats
    tiles = tile(histories, torch.device("cpu"))
    return evaluate(tiles, torch.as_tensor(to_rows(models))).value.numpy()
