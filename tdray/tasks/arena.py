"""The arena: square bins over a rectangle or a circle, in centimetres."""

import math
from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
from pydantic import PositiveFloat, model_validator

from tdray.core.arrays import Bools, Floats, Ints
from tdray.core.errors import InputError
from tdray.core.settings import Settings
from tdray.tasks.states import States

MAX_BINS = 4_000_000
Point = tuple[float, float]


class Arena(Settings):
    """Bins are numbered x first: bin = column * rows + row."""

    x: tuple[float, float]
    y: tuple[float, float]
    bin: PositiveFloat = 3.0
    shape: Literal["rectangle", "circle"] = "rectangle"

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        for name, (low, high) in (("x", self.x), ("y", self.y)):
            if low >= high:
                raise ValueError(f"{name} should be [low, high], not [{low:g}, {high:g}]")
        if (self.x[1] - self.x[0]) / self.bin * (self.y[1] - self.y[0]) / self.bin > MAX_BINS:
            raise ValueError(f"bin = {self.bin:g} cm gives more than {MAX_BINS:,} bins")
        return self

    @property
    def lattice(self) -> tuple[int, int]:
        """The number of bins along x and along y. The last may reach past the wall."""
        columns, rows = (
            max(1, math.ceil((high - low) / self.bin - 1e-9)) for low, high in (self.x, self.y)
        )
        return columns, rows

    @property
    def low(self) -> Floats:
        return np.array([self.x[0], self.y[0]])

    @property
    def high(self) -> Floats:
        return np.array([self.x[1], self.y[1]])

    @property
    def centres(self) -> Floats:
        """[bin, xy]"""
        return self.low + (np.indices(self.lattice).reshape(2, -1).T + 0.5) * self.bin

    @property
    def inside(self) -> Bools:
        """[bin]: whether the bin belongs to the arena."""
        if self.shape == "rectangle":
            return np.ones(math.prod(self.lattice), bool)
        offsets = (2 * self.centres - self.low - self.high) / (self.high - self.low)
        return np.asarray((offsets**2).sum(axis=1) <= 1)

    def bin_of(self, points: Floats) -> Ints:
        """The bin of each [..., xy] point, or -1 off the rectangle. Its far walls are on it."""
        on = np.asarray(((points >= self.low) & (points <= self.high)).all(axis=-1))
        places = (np.where(on[..., None], points - self.low, 0) / self.bin).astype(np.int64)
        places = np.minimum(places, np.array(self.lattice) - 1)
        return np.where(on, places[..., 0] * self.lattice[1] + places[..., 1], -1)

    def states(self, valid: Bools, rewards: Sequence[Point] = ()) -> States:
        """The `valid` bins as states. Every reward has to lie in one of them."""
        reward_bins = self.bin_of(np.array(rewards, float).reshape(-1, 2))
        for (x, y), where in zip(rewards, reward_bins, strict=True):
            if where < 0 or not self.inside[where]:
                raise InputError(f"rewards: [{x:g}, {y:g}] lies outside the arena")
            if not valid[where]:
                raise InputError(f"rewards: [{x:g}, {y:g}] lies in a bin that was never visited")
        bins, centres = np.flatnonzero(valid), self.centres
        return States(self.lattice, bins, centres[bins], ("x", "y"), centres[reward_bins])
