"""The Fourier basis of the states' lattice (eq. 1.4)."""

import math
from typing import Literal

import numpy as np
from pydantic import NonNegativeInt
from scipy import sparse

from tdray.core.arrays import Floats, Matrix, blocks
from tdray.features.base import FeatureSettings, check_size
from tdray.tasks.states import States


class Fourier(FeatureSettings):
    """The `[features]` section of cosines and sines."""

    type: Literal["fourier"] = "fourier"
    order: NonNegativeInt | None = None  # the most cycles across each axis; None for all

    def _frequencies(self, states: States) -> list[np.ndarray]:
        """Along an axis of n bins, frequency n - c is frequency -c."""
        most = math.inf if self.order is None else self.order
        return [
            np.flatnonzero(np.minimum(np.arange(n), n - np.arange(n)) <= most) for n in states.shape
        ]

    def matrix(self, states: States) -> Floats:
        axes = self._frequencies(states)
        check_size(len(states), 2 * math.prod(map(len, axes)), f"features {self.label!r}")
        waves = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))
        places = np.column_stack(np.unravel_index(states.bins, states.shape))
        matrix = np.empty((len(places), 2 * len(waves)))
        for rows in blocks(*matrix.shape):
            phases = 2 * np.pi * places[rows] @ (waves / states.shape).T
            matrix[rows] = np.concatenate([np.cos(phases), np.sin(phases)], axis=1)
        return matrix

    def factor(self, states: States) -> Matrix:
        """The full basis is orthogonal: Psi Psi^T is the number of bins times the identity."""
        bins = math.prod(states.shape)
        if math.prod(map(len, self._frequencies(states))) < bins:
            return self.matrix(states)
        return math.sqrt(bins) * sparse.eye_array(len(states), format="csr")
