"""TD's mean update, w += eta (b - A w), and where it leads."""

from functools import cached_property, partial

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

from tdray.arrays import Floats, Matrix
from tdray.tasks.base import Process
from tdray.theory.lyapunov import Schur
from tdray.theory.span import NEGLIGIBLE_POWER, dense, learnable_features, scale_rows


class Dynamics:
    """One task, feature set and discount. Weights are coordinates in `features`, not the user's."""

    def __init__(self, process: Process, features: Matrix, discount: float) -> None:
        flow = process.flow
        self.process = process
        self.discount = discount
        self.true_value = process.true_value(discount)
        self.features = psi = learnable_features(features, flow.occupancy)
        self.size: int = psi.shape[1]

        visited = scale_rows(flow.occupancy, psi)
        self.drift: Matrix = psi.T @ (visited - discount * (flow.moves @ psi))  # A
        self.pull: Floats = psi.T @ flow.reward  # b
        self.power: Matrix = psi.T @ visited / flow.occupancy.sum()  # Sigma, by share of visits
        self.initial_error = float(process.visits @ self.true_value**2)

    @cached_property
    def schur(self) -> Schur:
        return Schur(dense(self.drift))

    @cached_property
    def fixed_point(self) -> Floats | None:
        """w_TD, or None in the rare case that A w = b has no solution."""
        weights = self._solve(self.drift, self.pull)
        missed = np.linalg.norm(self.drift @ weights - self.pull)
        return weights if missed <= 1e-4 * np.linalg.norm(self.pull) else None

    @property
    def floor_error(self) -> float | None:
        return None if self.fixed_point is None else self._error_at(self.fixed_point)

    @property
    def best_fit_error(self) -> float:
        """The least `value_error` of any weights."""
        target = self.features.T @ (self.process.visits * self.true_value)
        return self._error_at(self._solve(self.power, target))

    def error(self, weights: Floats) -> Floats:
        """`value_error` of each row of [learner, feature] weights."""
        features, target = self._weighted
        return np.asarray(np.square(features @ weights.T - target[:, None]).sum(axis=0))

    def spread(self, covariance: Floats) -> Floats:
        """What a [..., feature, feature] covariance of the weights adds to `value_error`."""
        return np.asarray(np.tensordot(covariance, dense(self.power), 2))

    @cached_property
    def _weighted(self) -> tuple[Matrix, Floats]:
        """F and y with `value_error` = |F w - y|^2, in few rows. Sigma would lose small errors."""
        root = np.sqrt(self.process.visits)
        features, target = scale_rows(root, self.features), root * self.true_value
        if sparse.issparse(features) or len(target) < 4 * self.size:
            return features, target
        triangle = np.asarray(np.linalg.qr(np.column_stack([features, target]), mode="r"))
        return triangle[:, :-1], triangle[:, -1]

    def _error_at(self, weights: Floats) -> float:
        return float(self.process.visits @ (self.features @ weights - self.true_value) ** 2)

    def _solve(self, matrix: Matrix, target: Floats) -> Floats:
        """A tiny ridge copes with twins among many sparse features; refinement undoes its bias."""
        if not self.size:
            return np.zeros(0)
        ridge = 0.01 * NEGLIGIBLE_POWER * self.power.diagonal().max()
        if sparse.issparse(matrix):
            solve = splu(sparse.csc_array(matrix + ridge * sparse.eye_array(self.size))).solve
        else:
            solve = partial(linalg.lu_solve, linalg.lu_factor(matrix + ridge * np.eye(self.size)))
        solution = np.zeros(self.size)
        for _ in range(3):
            solution += solve(target - matrix @ solution)
        return solution
