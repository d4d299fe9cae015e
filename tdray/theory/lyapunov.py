"""Shifted linear and Lyapunov equations in one matrix, from one Schur decomposition.

Eigenvectors would not do: those of a task with a direction, like MountainCar, are near parallel.
"""

import numpy as np
from scipy import linalg

from tdray.core.arrays import Floats

LEAF = 48  # LAPACK's solver is unblocked, so larger problems are split into matrix products


def _middle(triangle: Floats) -> int:
    """Where to halve a real Schur form without cutting a conjugate pair."""
    half = len(triangle) // 2
    return half + 1 if triangle[half, half - 1] else half


def _sylvester(left: Floats, right: Floats, target: Floats) -> Floats:
    """X with left X + X right^T = target, for Schur forms `left` and `right`."""
    if max(target.shape) <= LEAF:
        solution, scale, _ = linalg.lapack.dtrsyl(left, right, target, tranb="T")
        return np.asarray(solution / scale)
    if len(left) < len(right):
        return _sylvester(right, left, target.T).T
    cut = _middle(left)
    low = _sylvester(left[cut:, cut:], right, target[cut:])
    high = _sylvester(left[:cut, :cut], right, target[:cut] - left[:cut, cut:] @ low)
    return np.vstack([high, low])


def _lyapunov(triangle: Floats, target: Floats) -> Floats:
    """As `_sylvester`, in half the time, since the solution is symmetric."""
    if len(triangle) <= LEAF:
        return _sylvester(triangle, triangle, target)
    cut = _middle(triangle)
    first, link, last = triangle[:cut, :cut], triangle[:cut, cut:], triangle[cut:, cut:]
    low = _lyapunov(last, target[cut:, cut:])
    corner = _sylvester(first, last, target[:cut, cut:] - link @ low)
    coupling = link @ corner.T
    high = _lyapunov(first, target[:cut, :cut] - coupling - coupling.T)
    return np.block([[high, corner], [corner.T, low]])


class Schur:
    """A matrix A, decomposed once for any number of shifts."""

    def __init__(self, matrix: Floats) -> None:
        self._triangle, self._basis = linalg.schur(matrix)

    @property
    def eigenvalues(self) -> Floats:
        """Return the eigenvalues as [mode, (real, |imaginary|)]."""
        pairs = np.sqrt(-np.diag(self._triangle, 1) * np.diag(self._triangle, -1))
        imaginary = np.append(pairs, 0) + np.insert(pairs, 0, 0)
        return np.column_stack([np.diag(self._triangle), imaginary])

    def solve(self, target: Floats, shift: float) -> Floats:
        """Return x with (A + shift) x = target."""
        rotated = (target @ self._basis)[:, None]
        return np.asarray(
            self._basis @ _sylvester(self._triangle, np.array([[shift]]), rotated)[:, 0]
        )

    def lyapunov(self, target: Floats, shift: float = 0.0) -> Floats:
        """Return M with A M + M A^T + shift M = target, which is symmetric."""
        shifted = self._triangle + shift / 2 * np.eye(len(target))
        solution = _lyapunov(shifted, self._basis.T @ target @ self._basis)
        solution = self._basis @ solution @ self._basis.T
        return np.asarray((solution + solution.T) / 2)
