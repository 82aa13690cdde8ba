"""What fitted models say about each single visit."""

from dataclasses import dataclass

import numpy as np
import torch

from app.arrays import Bools, Floats, owners_of
from app.models.returns.histories import Histories, ReturnModels
from app.models.returns.tiles import faded_sums


@dataclass(frozen=True)
class Rates:
    is_return: Bools  # (visits,) later than the user's first visit
    strengths: Floats  # (visits, 2)
    unspent: Floats  # (visits, 2) visits that earlier ones have yet to cause, just before each
    unspent_at_horizon: Floats  # (users, 2)
    rates: Floats  # (visits,) just before each visit


def rates_of(
    histories: Histories,
    base_rates: Floats,
    decays: Floats,
    strengths: Floats,
    device: torch.device,
) -> Rates:
    """No visit counts as less than nothing, so rates stay above 0."""
    users, strengths = owners_of(histories.offsets), strengths.clip(min=0)
    unspent, at_horizon = faded_sums(histories, strengths, decays, device)
    rates = base_rates[users] + np.einsum("vc,vc->v", unspent, decays[users])
    is_return = histories.times > histories.times[histories.offsets[:-1]][users]
    return Rates(is_return, strengths, unspent, at_horizon, rates)


def responses(
    histories: Histories, models: ReturnModels, rates: Rates, device: torch.device
) -> Floats:  # (visits, 2)
    """The log-likelihood's slope in each visit's strengths.

    It is above 0 where more returns followed the visit, at that component's pace, than the model
    expected: sum over later returns of decay * exp(-decay * wait) / rate, less its expectation.
    """
    users, starts = owners_of(histories.offsets), histories.offsets[:-1]
    surprise = (rates.is_return / rates.rates)[::-1, None].repeat(2, axis=1)
    backwards = Histories(
        len(users) - histories.offsets[::-1],
        -histories.times[::-1],
        surprise,
        -histories.times[starts][::-1],
    )
    later = faded_sums(backwards, surprise, models.decays[::-1], device)[0][::-1]
    decays, time_left = models.decays[users], histories.horizons[users] - histories.times
    return decays * later + np.expm1(-decays * time_left[:, None])
