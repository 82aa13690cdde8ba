"""What the population says about a user's vectors before their own return times are read.

    vector = gain * taste + shift + sum over their visits of (worth · content) * content / length

Taste is the sum of a user's visits' contents, scaled by its length to 1. So `shift` is what brings
everyone back, and `worth` says which parts of a user's own taste do.
"""

from dataclasses import dataclass

import numpy as np

from app.arrays import Floats, Ints, sum_runs

# With no evidence, both vectors are this much of the taste. Any gain above 0 ranks alike.
TASTE_GAIN = 0.5


@dataclass(frozen=True)
class Effects:
    """Row 0 is impulse and row 1 utility. Columns: gain, then shift and worth by direction."""

    values: Floats  # (2, 1 + 2 * directions)

    @staticmethod
    def of_taste_alone(n_directions: int) -> "Effects":
        return Effects(np.pad(np.full((2, 1), TASTE_GAIN), [(0, 0), (0, 2 * n_directions)]))

    @property
    def gains(self) -> Floats:
        return self.values[:, 0]

    def corrections(
        self,
        contents: Floats,  # (visits, directions)
        offsets: Ints,  # (users + 1,)
        lengths: Floats,  # (users,) of the sum of each user's contents, in all dimensions
    ) -> Floats:  # (users, 2, directions) everything but gain * taste
        shift, worth = np.split(self.values[:, 1:].astype(np.float32), 2, axis=1)
        weighted = [sum_runs(contents * (contents @ own)[:, None], offsets) for own in worth]
        return shift + np.stack(weighted, axis=1) / np.maximum(lengths, 1e-9)[:, None, None]


@dataclass(frozen=True)
class Population:
    effects: Effects
    spread: Floats  # (2, 2) the covariance of a user's own departure, in each direction
    mean_content: Floats  # (directions,) of all visits
    mean_vectors: Floats  # (2, directions) of the average user
    mean_doubt: Floats  # (2 * directions, 2 * directions) their covariance
    split_clarity: float = 0.0  # how far the shared impulse and utility differ, over the doubt
    dispersion: float = 1.0  # how much more scores vary than independent content would make them
    chance: float = 1.0  # of evidence this strong, if content had no effect on returns
    basis_is_returns: bool = False

    @staticmethod
    def unknown(n_directions: int, claimed: bool = False) -> "Population":
        """What is believed before any evidence: vectors of about unit length."""
        spread = np.eye(2) * (1 - TASTE_GAIN**2) / max(n_directions, 1)
        means = np.zeros(n_directions), np.zeros((2, n_directions)), np.eye(2 * n_directions)
        return Population(
            Effects.of_taste_alone(n_directions), spread, *means, basis_is_returns=claimed
        )
