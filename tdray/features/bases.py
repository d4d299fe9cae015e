"""Fixed bases over the box that the states span: cosines, polynomials and tiles.

They are those of Sutton and Barto (2018), section 9.5.
"""

from abc import abstractmethod
from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt
from scipy import sparse

from tdray.core.arrays import Floats, Ints, Matrix, Sparse
from tdray.features.base import FeatureSettings, check_size
from tdray.features.fields import bounds
from tdray.tasks.base import Task
from tdray.tasks.phases import ever_live
from tdray.tasks.states import States


class _OverBox(FeatureSettings):
    """Features of the coordinates scaled to run from 0 to 1, between the outer bins' far edges."""

    @abstractmethod
    def _of(self, places: Floats) -> Matrix:
        """Psi at `places` [state, axis]."""

    def matrix(self, states: States) -> Matrix:
        low, high = bounds(states)
        return self._of((states.coordinates - low) / (high - low))

    def build(self, task: Task, whole: bool = True) -> Matrix:
        """States that are terminal throughout lie outside the box, and have no features."""
        states, live = task.states, ever_live(task)
        if live.all():
            return self.matrix(states)
        inner = replace(states, bins=states.bins[live], coordinates=states.coordinates[live])
        return sparse.eye_array(len(states), format="csr")[:, live] @ self.matrix(inner)

    def _exponents(self, places: Floats, order: int) -> Ints:
        """[feature, axis]: every combination of 0 to `order`."""
        count, axes = places.shape
        check_size(count, (order + 1) ** axes, "features.order")
        return np.indices((order + 1,) * axes).reshape(axes, -1).T


class Cosine(_OverBox):
    """The `[features]` section of cos(pi c . x), for whole numbers c from 0 to `order`."""

    type: Literal["cosine"] = "cosine"
    order: NonNegativeInt

    def _of(self, places: Floats) -> Floats:
        return np.cos(np.pi * places @ self._exponents(places, self.order).T)


class Polynomial(_OverBox):
    """The `[features]` section of products of the coordinates' powers, each from 0 to `order`."""

    type: Literal["polynomial"] = "polynomial"
    order: NonNegativeInt

    def _of(self, places: Floats) -> Floats:
        return np.exp(np.log(places) @ self._exponents(places, self.order).T)


class Tiles(_OverBox):
    """The `[features]` section of tile coding. One tiling is state aggregation."""

    type: Literal["tiles"] = "tiles"
    tiles: int = Field(ge=1, le=1_000_000)  # across each axis
    tilings: PositiveInt = 1

    def _of(self, places: Floats) -> Sparse:
        count, axes = places.shape
        check_size(count, self.tilings, "features.tilings")
        columns, used = np.empty((count, self.tilings), np.int64), 0
        for tiling in range(self.tilings):
            # Offsets of 1, 3, 5, ... units along the axes keep the tilings off the diagonal.
            offset = tiling * np.arange(1, 2 * axes, 2) % self.tilings / self.tilings
            cells = np.floor(places * self.tiles + offset + 1e-9)
            tiles, own = np.unique(cells, axis=0, return_inverse=True)  # only those with a state
            columns[:, tiling], used = used + own.ravel(), used + len(tiles)
        starts = self.tilings * np.arange(count + 1)
        return sparse.csr_array((np.ones(columns.size), columns.ravel(), starts), (count, used))
