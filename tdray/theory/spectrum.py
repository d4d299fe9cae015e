"""The modes of A, and how the fixed point lies among them (eq. 2.11)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from tdray.arrays import Floats
from tdray.theory.dynamics import Dynamics
from tdray.theory.span import dense


class Modes(NamedTuple):
    """Fastest first, with conjugate pairs side by side."""

    eigenvalues: NDArray[np.complex128]
    contraction: Floats  # |1 - eta lambda|
    power: Floats  # the mode's share of the sum of |w_k|^2
    alignment: Floats  # C(k): a pair enters as one, and the last is 1


class Spectrum:
    """Within the span of the visited features, with eigenvectors of length 1."""

    def __init__(self, dynamics: Dynamics) -> None:
        drift = dense(dynamics.drift)
        self.condition = float(np.linalg.cond(drift)) if dynamics.size else 1.0
        # Only `eigh` keeps the eigenvectors of a repeated eigenvalue orthogonal.
        symmetric = np.linalg.norm(drift - drift.T) <= 1e-13 * np.linalg.norm(drift)
        values, vectors = linalg.eigh(drift) if symmetric else linalg.eig(drift)
        self.eigenvalues = values.astype(complex)

        # LAPACK lists a pair with its positive member first. Its real and imaginary parts, times
        # sqrt(2), are a unitary mix of the pair: the same singular values and the same total power.
        first = np.flatnonzero(self.eigenvalues.imag > 0)
        basis = vectors.real.copy()
        basis[:, first] *= np.sqrt(2)
        basis[:, first + 1] = np.sqrt(2) * vectors[:, first].imag
        weights = np.zeros(dynamics.size) if dynamics.fixed_point is None else dynamics.fixed_point
        amplitudes, _, _, singular = np.linalg.lstsq(basis, weights, rcond=np.finfo(float).eps)
        power = amplitudes**2
        power[first] = power[first + 1] = (power[first] + power[first + 1]) / 2
        self.power = power / (power.sum() or 1)
        self.eigenvector_condition = (
            float(singular[0] / max(singular[-1], np.finfo(float).eps)) if dynamics.size else 1.0
        )

    def alignment(self, learning_rate: float) -> Modes:
        # |1 - eta lambda|^2 - 1, over eta, which still orders modes that round to 1.
        speed = learning_rate * np.abs(self.eigenvalues) ** 2 - 2 * self.eigenvalues.real
        leader = np.arange(len(speed)) - (self.eigenvalues.imag < 0)
        order = np.lexsort([leader, speed[leader]])
        eigenvalues, power = self.eigenvalues[order], self.power[order]
        total = np.cumsum(power)
        first = np.flatnonzero(eigenvalues.imag > 0)
        total[first] = total[first + 1]
        alignment = total / total[-1] if power.any() else np.ones(len(power))
        return Modes(eigenvalues, np.abs(1 - learning_rate * eigenvalues), power, alignment)
