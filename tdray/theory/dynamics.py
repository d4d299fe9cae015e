"""TD's mean update, w += eta (b - A w), and where it leads."""

from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from tdray.core.arrays import Floats, Matrix, triangle
from tdray.tasks.base import Process
from tdray.tasks.chain import ChainProcess
from tdray.tasks.linear import REFINEMENTS, solve_sparse
from tdray.td.rules import Trace
from tdray.theory.lyapunov import Schur
from tdray.theory.mean_update import mean_update
from tdray.theory.span import (
    NEGLIGIBLE_POWER,
    dense,
    learnable_features,
    scale_rows,
    weighted_gram,
)

ORIGIN_RIDGE = 1e-8  # of the strongest feature's power


class Dynamics:
    """One task, feature set and rule. Weights are coordinates in `features`, not the user's."""

    def __init__(
        self,
        process: Process,
        features: Matrix,
        discount: float,
        trace: Trace | None = None,
        base: Floats | None = None,
        visited: Floats | None = None,
    ) -> None:
        """Without a `trace` the rule is TD(0). The values are `base` [state] + `features` w.

        The weights span the features of the states that `visited` weighs, by default this task's.
        """
        self.process, self.discount, self.trace = process, discount, trace
        psi = learnable_features(features, process.flow.occupancy if visited is None else visited)
        self.base = np.zeros(psi.shape[0]) if base is None else base
        if isinstance(process, ChainProcess) and process.chain.terminal is not None:
            live = 1.0 * process.chain.live  # a terminal state is worth 0, whatever its features
            psi, self.base = scale_rows(live, psi), live * self.base
        self.features, self.size = psi, int(psi.shape[1])
        self.true_value = process.true_value(discount) - self.base  # what the weights are to give

        self.A, self.b = mean_update(process, psi, discount, trace, self.base)
        self.gram: Matrix = weighted_gram(process.visits, psi)  # Sigma
        self.initial_error = float(process.visits @ self.true_value**2)

    @property
    def origin_values(self) -> Floats:
        """Return the values [state] at the `origin`."""
        return np.asarray(self.base + self.features @ self.origin)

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
