"""The modes of A, and how the fixed point lies among them (eq. 2.11)."""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from scipy.sparse.csgraph import connected_components

from tdray.core.arrays import Floats, Ints
from tdray.theory.dynamics import Dynamics
from tdray.theory.span import dense

# Eigenvalues this close are one. Features that were saved as float32 split them by about 1e-7.
REPEATED = 1e-6
ROUNDING = 1e-14  # of the largest eigenvalue

Complex: TypeAlias = NDArray[np.complex128]


class Modes(NamedTuple):
    """The modes of A, fastest first, with conjugate pairs side by side."""

    eigenvalues: Complex
    contraction: Floats  # |1 - eta lambda|
    power: Floats  # the mode's share of the sum of |w_k|^2; equal within an eigenspace
    alignment: Floats  # C(k): a pair or an eigenspace enters as one, and the last is 1


def _eigenspaces(eigenvalues: Complex) -> list[Ints]:
    """The modes of each distinct eigenvalue, together with those of its conjugate."""
    upper, sizes = eigenvalues.real + 1j * np.abs(eigenvalues.imag), np.abs(eigenvalues)
    near = np.abs(upper[:, None] - upper) <= REPEATED * sizes + ROUNDING * sizes.max(initial=0)
    count, labels = connected_components(near, directed=False)
    return [np.flatnonzero(labels == label) for label in range(count)]


def _orthonormal(drift: Floats, vectors: Complex, eigenvalue: complex) -> Complex:
    """An orthonormal basis of the eigenspace, or `vectors` themselves if they do not fill one."""
    if vectors.shape[1] == 1:
        return vectors
    basis = np.linalg.qr(vectors).Q
    missed = np.abs(drift @ basis.real + 1j * (drift @ basis.imag) - eigenvalue * basis).max()
    return basis if missed <= 100 * REPEATED * abs(eigenvalue) else vectors


class Spectrum:
    """The eigenvalues of A, and the fixed point's power along eigenvectors of length 1.

    Where an eigenvalue repeats, any basis of its eigenspace would do. So its power is that of the
    fixed point's whole part in the space.
    """

    def __init__(self, dynamics: Dynamics) -> None:
        drift, size = dense(dynamics.A), dynamics.size
        self.condition = float(np.linalg.cond(drift)) if size else 1.0
        symmetric = np.linalg.norm(drift - drift.T) <= 1e-13 * np.linalg.norm(drift)
        values, vectors = linalg.eigh(drift) if symmetric else linalg.eig(drift)
        spaces = _eigenspaces(values)

        # The real and imaginary parts of a complex eigenvector, times sqrt(2), are a unitary mix
        # of it and its conjugate: the same singular values and the same total power.
        self.eigenvalues, basis = values.astype(complex), np.empty((size, size))
        for modes in spaces:
            own = values[modes]
            if (np.abs(own.imag) > REPEATED * np.abs(own)).all():
                upper = own.imag > 0
                centre = own[upper].mean()
                half = np.sqrt(2) * _orthonormal(drift, vectors[:, modes[upper]], centre)
                basis[:, modes[::2]], basis[:, modes[1::2]] = half.real, half.imag
                self.eigenvalues[modes[::2]] = centre
                self.eigenvalues[modes[1::2]] = centre.conjugate()
            else:  # rounding can turn a real eigenvalue that repeats into a pair
                parts = np.where(own.imag < 0, vectors[:, modes].imag, vectors[:, modes].real)
                self.eigenvalues[modes] = centre = own.real.mean()
                basis[:, modes] = _orthonormal(drift, parts, centre).real

        weights = np.zeros(size) if dynamics.fixed_point is None else dynamics.fixed_point
        amplitudes, _, _, singular = np.linalg.lstsq(basis, weights, rcond=np.finfo(float).eps)
        power = np.empty(size)
        for modes in spaces:
            columns, mix = basis[:, modes], amplitudes[modes]
            if self.eigenvalues[modes[0]].imag:
                columns = columns[:, ::2] + 1j * columns[:, 1::2]
                mix = (mix[::2] - 1j * mix[1::2]) / np.sqrt(2)
            power[modes] = np.linalg.norm(columns @ mix) ** 2 / len(modes)
        self.power = power / (power.sum() or 1)
        self.eigenvector_condition = (
            float(singular[0] / max(singular[-1], np.finfo(float).eps)) if size else 1.0
        )

    def alignment(self, learning_rate: float) -> Modes:
        """Return the modes in the order of their speed at this rate."""
        # |1 - eta lambda|^2 - 1, over eta, which still orders modes that round to 1.
        speed = learning_rate * np.abs(self.eigenvalues) ** 2 - 2 * self.eigenvalues.real
        order = np.lexsort([self.eigenvalues.real, speed])
        eigenvalues, power, speed = self.eigenvalues[order], self.power[order], speed[order]
        # Modes of one speed have no order of their own, so they enter together.
        last = np.searchsorted(speed, speed + 1e-12 * np.abs(speed), "right") - 1
        total = np.cumsum(power)[last]
        alignment = total / total[-1] if power.any() else np.ones(len(power))
        return Modes(eigenvalues, np.abs(1 - learning_rate * eigenvalues), power, alignment)
