"""What the return-time model reads, and what it gives back."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from app.arrays import Floats, Ints, take_runs

# The paper's link: strength = 1/4 + content · u / 4.
PAPER_LEVEL = 0.25
CONTENT_SCALE = 0.25


@dataclass(frozen=True)
class Histories:
    """The visits of several users, one user after another. Each user has at least one."""

    offsets: Ints  # (users + 1,) where each user's visits start
    times: Floats  # (visits,) float64 days, ascending for each user
    contents: Floats  # (visits, dimensions) the mean vector of each visit's items
    horizons: Floats  # (users,) when observation ends, not before the user's last visit

    def __len__(self) -> int:
        return len(self.horizons)

    @property
    def counts(self) -> Ints:
        return np.diff(self.offsets)

    @property
    def spans(self) -> Floats:
        """How long each user was observed, from their first visit on."""
        return self.horizons - self.times[self.offsets[:-1]]

    def take(self, users: Ints) -> "Histories":
        visits, offsets = take_runs(self.offsets, users)
        contents = self.contents.take(visits, axis=0)
        return Histories(offsets, self.times[visits], contents, self.horizons[users])


@dataclass(frozen=True)
class ReturnModels:
    """One Hawkes process for each user. Component 0 is impulse and component 1 is utility.

    rate(t) = base_rate + sum over earlier visits and both components of
              strength * decay * exp(-decay * age)
    strength = level + content · vector / 4

    The paper writes μ for base_rate, β for decay, α for strength and u for vector.
    """

    base_rates: Floats  # (users,) per day
    decays: Floats  # (users, 2) per day
    levels: Floats  # (users, 2)
    vectors: Floats  # (users, 2, dimensions)

    def strengths(self, users: Ints, contents: Floats) -> Floats:
        """(visits, 2): how many further visits each of these visits causes on average."""
        pull = np.vecdot(self.vectors[users], contents[:, None])
        return self.levels[users] + CONTENT_SCALE * pull

    def take(self, users: Ints) -> Self:
        return type(self)(**{name: column[users] for name, column in vars(self).items()})


@dataclass(frozen=True)
class Prior:
    """A normal distribution over the parameter rows that likelihood.py describes."""

    mean: Floats  # (parameters,)
    covariance: Floats  # (parameters, parameters)
