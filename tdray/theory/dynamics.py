"""TD's mean update, w += eta (b - A w), and where it leads."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg, sparse

from tdray.core.arrays import Floats, Matrix, Sparse, triangle
from tdray.tasks.base import Process
from tdray.tasks.linear import REFINEMENTS, solve_sparse
from tdray.theory.lyapunov import Schur
from tdray.theory.span import (
    NEGLIGIBLE_POWER,
    dense,
    learnable_features,
    row_blocks,
    scale_rows,
    weighted_gram,
)

ORIGIN_RIDGE = 1e-8  # of the strongest feature's power


class Bellman(NamedTuple):
    """The mean update by state: under values V, the expected credit is reward - operator V."""

    operator: Sparse  # [state, state]
    reward: Floats  # [state]

    @classmethod
    def of(cls, process: Process, discount: float) -> Self:
        """Return TD(0)'s, whose operator is occupancy - discount x moves."""
        occupancy, moves, reward = process.flow
        return cls(sparse.csr_array(sparse.diags_array(occupancy) - discount * moves), reward)

    def project(self, features: Matrix) -> tuple[Matrix, Floats]:
        """Return A = Psi^T operator Psi and b = Psi^T reward, for `features` [state, feature]."""
        if sparse.issparse(features) or len(blocks := [*row_blocks(features)]) == 1:
            return features.T @ (self.operator @ features), features.T @ self.reward
        features = np.ascontiguousarray(features)
        total = sum(features[rows].T @ (self.operator[rows] @ features) for rows in blocks)
        return total, features.T @ self.reward


class Dynamics:
    """One task, feature set and discount. Weights are coordinates in `features`, not the user's."""

    def __init__(self, process: Process, features: Matrix, discount: float) -> None:
        self.process = process
        self.discount = discount
        self.true_value = process.true_value(discount)
        self.features = psi = learnable_features(features, process.flow.occupancy)
        self.size: int = psi.shape[1]

        self.A, self.b = Bellman.of(process, discount).project(psi)
        self.gram: Matrix = weighted_gram(process.visits, psi)  # Sigma
        self.initial_error = float(process.visits @ self.true_value**2)

    @cached_property
    def schur(self) -> Schur:
        """Return the Schur decomposition of A."""
        return Schur(dense(self.A))

    @cached_property
    def fixed_point(self) -> Floats | None:
        """Return w_TD, or None in the rare case that A w = b has no solution."""
        weights = self._solve(self.A, self.b)
        missed = np.linalg.norm(self.A @ weights - self.b)
        return weights if missed <= 1e-4 * np.linalg.norm(self.b) else None

    @cached_property
    def origin(self) -> Floats:
        """Return weights near w_TD, from which second moments are taken.

        From 0, the noise of small TD errors among large values would be a difference of squares,
        and lost. The ridge keeps it moderate where w_TD is huge in directions of little power.
        """
        if not self.size:
            return np.zeros(0)
        identity = sparse.eye_array(self.size) if sparse.issparse(self.A) else np.eye(self.size)
        ridge = ORIGIN_RIDGE * self.gram.diagonal().max()
        weights = self._solve(self.A + ridge * identity, self.b)
        return weights if self._error_at(weights) < self.initial_error else np.zeros(self.size)

    @property
    def floor_error(self) -> float | None:
        """Return the `value_error` of the fixed point, if there is one."""
        return None if self.fixed_point is None else self._error_at(self.fixed_point)

    @cached_property
    def best_fit_error(self) -> float:
        """Return the least `value_error` of any weights."""
        target = self.features.T @ (self.process.visits * self.true_value)
        return self._error_at(self._solve(self.gram, target))

    def error(self, weights: Floats) -> Floats:
        """Return the `value_error` of each row of [learner, feature] weights."""
        features, target = self._weighted
        return np.asarray(np.square(features @ weights.T - target[:, None]).sum(axis=0))

    def spread(self, covariance: Floats) -> Floats:
        """Return what a [..., feature, feature] covariance of the weights adds to `value_error`."""
        return np.asarray(np.tensordot(covariance, dense(self.gram), 2))

    @cached_property
    def _weighted(self) -> tuple[Matrix, Floats]:
        """F and y with `value_error` = |F w - y|^2, in few rows. Sigma would lose small errors."""
        visits = self.process.visits
        if sparse.issparse(self.features) or len(visits) < 4 * self.size:
            return scale_rows(np.sqrt(visits), self.features), np.sqrt(visits) * self.true_value
        rows = triangle(visits, self.features, self.true_value)
        return rows[:, :-1], rows[:, -1]

    def _error_at(self, weights: Floats) -> float:
        return float(self.process.visits @ (self.features @ weights - self.true_value) ** 2)

    def _solve(self, matrix: Matrix, target: Floats) -> Floats:
        """A tiny ridge copes with a singular matrix; refinement undoes its bias."""
        if not self.size:
            return np.zeros(0)
        if sparse.issparse(matrix):
            return solve_sparse(matrix, target)
        ridged = np.array(matrix, order="F")
        ridged[np.diag_indices(self.size)] += 0.01 * NEGLIGIBLE_POWER * self.gram.diagonal().max()
        factors, solution = linalg.lu_factor(ridged, overwrite_a=True), np.zeros(self.size)
        for _ in range(REFINEMENTS):
            solution += linalg.lu_solve(factors, target - matrix @ solution)
        return solution
