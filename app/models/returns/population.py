"""What the population says about a user's vectors before their own return times are read.

    vector = gain * taste + shift + sum over their visits of (worth · content) * content / length

Taste is the sum of a user's visits' contents, scaled by its length to 1. So `shift` is what brings
everyone back, and `worth` says which parts of a user's own taste do.
"""

from dataclasses import dataclass

import numpy as np

from app.arrays import Floats, Ints, sum_runs, unit
from app.data.clock import Clock
from app.models.returns.histories import Prior

# With no evidence, both vectors are this much of the taste. Any gain above 0 ranks alike.
TASTE_GAIN = 0.5
# The paper's vectors are at most 1 long. Far longer ones come of times that break the model.
LONGEST_VECTOR = 1.5


@dataclass(frozen=True)
class Effects:
    """Row 0 is impulse and row 1 utility. Columns: gain, then shift and worth by direction."""

    values: Floats  # (2, 1 + 2 * directions)

    @staticmethod
    def of_taste_alone(n_directions: int) -> "Effects":
        return Effects(np.pad(np.full((2, 1), TASTE_GAIN), [(0, 0), (0, 2 * n_directions)]))

    def expected(
        self,
        sums: Floats,  # (users, dimensions) of each user's contents
        contents: Floats,  # (visits, directions)
        offsets: Ints,  # (users + 1,)
        directions: Floats,  # (dimensions, directions)
    ) -> Floats:  # (users, 2, dimensions)
        """The equation above."""
        values = self.values.astype(np.float32)
        gains, (shift, worth) = values[:, :1], np.split(values[:, 1:], 2, axis=1)
        weighted = [sum_runs(contents * (contents @ row)[:, None], offsets) for row in worth]
        lengths = np.maximum(np.linalg.norm(sums, axis=1), 1e-9)[:, None, None]
        corrections = shift + np.stack(weighted, axis=1) / lengths
        return gains * unit(sums)[:, None] + corrections @ directions.T


@dataclass(frozen=True)
class Population:
    effects: Effects
    spread: Floats  # (2, 2) the covariance of a user's own departure, in each direction
    mean_content: Floats  # (directions,) of all visits
    mean_vectors: Floats  # (2, directions) of the average user
    mean_covariance: Floats  # (2 * directions, 2 * directions) of those
    split_clarity: float = 0.0  # how far the shared impulse and utility differ, over its variance
    dispersion: float = 1.0  # how much more scores vary than independent content would make them
    p_value: float = 1.0  # of the hypothesis that content has no effect on returns
    basis_is_returns: bool = False

    @staticmethod
    def unknown(n_directions: int, claimed: bool = False) -> "Population":
        """What is believed before any evidence: vectors of about unit length."""
        return Population(
            effects=Effects.of_taste_alone(n_directions),
            spread=np.eye(2) * (1 - TASTE_GAIN**2) / max(n_directions, 1),
            mean_content=np.zeros(n_directions),
            mean_vectors=np.zeros((2, n_directions)),
            mean_covariance=np.eye(2 * n_directions),
            basis_is_returns=claimed,
        )


@dataclass(frozen=True)
class Estimator:
    """All that fitting a user needs, besides their visits and the item vectors."""

    pooled: bool
    directions: Floats  # (dimensions, directions) orthonormal; returns move vectors along these
    clock: Clock
    timing: Prior
    population: Population

    @property
    def basis_message(self) -> str:
        """The one sentence that every reply, report and page gives."""
        if not self.pooled:
            return "The paper estimator assumes, with no test, that content brings people back."
        if self.population.basis_is_returns:
            return "Content predicts when people return, so lists can favour what brings them back."
        return "Content is not shown to bring people back, so lists go by what they would open."


def shortened(vectors: Floats) -> Floats:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    longest = LONGEST_VECTOR - 1e-5  # so that rounding cannot take one past it
    return vectors * (longest / lengths.clip(min=longest))


def vectors_of_taste(sums: Floats) -> Floats:  # (users, dimensions) -> (users, 2, dimensions)
    """What is served while the log shows no effect of content."""
    return TASTE_GAIN * unit(sums)[:, None].repeat(2, axis=1)
