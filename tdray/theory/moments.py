"""What the noise models need to know of one episode's update.

An episode moves the weights by eta G u, where u = (w, 1), G is the mean over its T steps of
psi_t d_t^T, and d_t = (gamma psi_t+1 - psi_t, r_t). Here w is counted from `Dynamics.origin`, so
that r_t stands for the TD error under those weights.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tdray.core.arrays import Floats, Ints, Matrix
from tdray.theory.dynamics import Dynamics

MOVE_BLOCK = 128  # moves at a time, so that a block stays in cache


class Moves(NamedTuple):
    """The distinct steps that episodes take. The state after the last is the terminal one."""

    sources: Ints
    targets: Ints
    rewards: Floats

    def under(self, values: Floats, discount: float) -> "Moves":
        """Return the same moves, each with its TD error under `values` for a reward."""
        return self._replace(rewards=self.differences(values[:, None], discount).sum(axis=1))

    def differences(self, features: Matrix, discount: float) -> Matrix:
        """Return d [move, feature + 1]."""
        stack = sparse if sparse.issparse(features) else np
        padded = stack.vstack([features, 0 * features[:1]])
        change = discount * padded[self.targets] - padded[self.sources]
        if stack is np:
            return np.column_stack([change, self.rewards])
        return sparse.hstack([change, sparse.csr_array(self.rewards[:, None])], format="csr")


class Pairs(NamedTuple):
    """The noise is H + H^T, where H sums weight (d_e^T W d_f) psi_e psi_f^T over moves e and
    their partners f, and `alone` (d_e^T W d_e) psi_e psi_e^T over moves."""

    features: Matrix  # [partner, feature]
    differences: Matrix  # [partner, feature + 1]
    weights: list[Floats]  # [partner, move] for successive blocks of moves, less leading zero rows
    alone: Floats  # [move]
    reward_noise: Floats | float = 0.0  # [feature, feature]: what noisy rewards add, times W's last


class Moments(ABC):
    """The second moments of G, in the forms that the noise models read."""

    moves: Moves
    partners: int

    def __init__(self, dynamics: Dynamics) -> None:
        self.features = dynamics.features
        self.origin_values = dynamics.origin_values
        self.discount = dynamics.discount
        self.size = dynamics.size
        self.length = dynamics.process.episode_length

    @abstractmethod
    def update_covariance(self, weights: Floats) -> Floats:
        """Return Cov(G u) [feature, feature] at fixed weights, counted from the origin."""

    @abstractmethod
    def move_pairs(self) -> Pairs:
        """Return the exact noise in a form whose size does not depend on the features."""

    @abstractmethod
    def table(self) -> Floats:
        """Return Cov(G_ia, G_jb), as [packed ij, packed ab]."""

    @abstractmethod
    def wick_terms(self) -> Iterator[tuple[Floats, Floats]]:
        """Yield L, R whose L^T R sum to that of <psi_t psi_t'^T>_ij <d_t d_t'^T>_ab / T^2."""
