"""Open fields: square bins with eight neighbours, and straight-line distance."""

import math
from collections.abc import Callable, Iterator
from typing import ClassVar

import numpy as np
from scipy import ndimage, sparse

from tdray.core.arrays import Bools, Floats, Ints, Sparse
from tdray.geometry import kernel
from tdray.geometry.base import Geometry

MAX_BINS = 4_000_000
MOVES = np.array([(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1) if x or y])


class OpenField(Geometry):
    """A rectangle. Bins are numbered x first, and the last may reach past its edge.

    A subclass in which lines are not straight sets `euclidean` to False, and gives its own
    `neighbours`, `distance` and `smooth`.
    """

    euclidean: ClassVar[bool] = True

    def __init__(self, x: tuple[float, float], y: tuple[float, float], bin: float) -> None:
        for name, (low, high) in (("x", x), ("y", y)):
            if low >= high:
                raise ValueError(f"{name} should be [low, high], not [{low:g}, {high:g}]")
        if (x[1] - x[0]) / bin * (y[1] - y[0]) / bin > MAX_BINS:
            raise ValueError(f"bin = {bin:g} cm gives more than {MAX_BINS:,} bins")
        self.bin, (self.low, self.high) = bin, np.array([x, y], float).T
        self.shape = tuple(max(1, math.ceil(side / bin - 1e-9)) for side in self.high - self.low)
        self.centres = self.low + (np.indices(self.shape).reshape(2, -1).T + 0.5) * bin
        self.inside = np.ones(len(self.centres), bool)
        self.extent = x[0], x[0] + self.shape[0] * bin, y[0], y[0] + self.shape[1] * bin

    def in_bins(self, points: Floats) -> Floats:
        """Return `points` [point, xy] in units of bins, such that bins' centres are whole."""
        # NumPy loops slowly over a last axis of two.
        return ((points.T.copy() - self.low[:, None]) / self.bin - 0.5).T

    def holds(self, points: Floats) -> Bools:
        """Return whether each of `points` [..., xy] lies within the rim, or on it."""
        return np.asarray(((points >= self.low) & (points <= self.high)).all(axis=-1))

    def outside(self, points: Floats) -> Bools:
        (x, y), low, high = points.T, self.low, self.high
        return np.asarray((x < low[0]) | (x > high[0]) | (y < low[1]) | (y > high[1]))

    def bin_of(self, places: Floats) -> Ints:
        on = np.asarray(((places >= self.low) & (places <= self.high)).all(axis=-1))
        at = (np.where(on[..., None], places - self.low, 0) / self.bin).astype(np.int64)
        at = np.minimum(at, np.array(self.shape) - 1)
        return np.where(on, at[..., 0] * self.shape[1] + at[..., 1], -1)

    def neighbours(self, bins: Ints) -> Ints:
        numbers = np.pad(np.arange(len(self.centres)).reshape(self.shape), 1, constant_values=-1)
        column, row = np.unravel_index(bins[:, None], self.shape)
        return np.asarray(numbers[column + MOVES[:, 0] + 1, row + MOVES[:, 1] + 1])

    def move_prior(self, bins: Ints) -> Floats:
        return np.ones((len(bins), len(MOVES)))

    def random_moves(self, bins: Ints) -> Floats:
        return np.tile(1.0 * (MOVES == 0).any(axis=1), (len(bins), 1))

    def destinations(self, bins: Ints) -> Floats:
        if not self.euclidean:  # a barred move gains nothing, however short the way beyond it
            return super().destinations(bins)
        return np.asarray(self.centres[bins, None] + self.bin * MOVES)

    def count_moves(self, places: Floats, linked: Bools, running: Bools, subset: Bools) -> Floats:
        """A step longer than a bin is followed in a straight line through the bins between."""
        # At rest, jitter across a border would count as moves.
        steps = np.flatnonzero(subset & linked & running & np.roll(running, -1))
        start, end = (self.in_bins(places[at]) for at in (steps, steps + 1))
        pieces = np.abs(end - start).max(axis=1).astype(np.int64) + 1
        step = np.repeat(np.arange(len(steps)), pieces)
        piece = np.arange(len(step)) - np.repeat(np.cumsum(pieces) - pieces, pieces)

        def square(done: Ints) -> Ints:
            share = (done / pieces[step])[:, None]
            point = (1 - share) * start[step] + share * end[step]
            return np.asarray(np.minimum(point + 0.5, np.array(self.shape) - 1), np.int64)

        here = square(piece)
        move = np.clip(square(piece + 1) - here, -1, 1) + 1
        entry = ((here[:, 0] * self.shape[1] + here[:, 1]) * 3 + move[:, 0]) * 3 + move[:, 1]
        counts = np.bincount(entry, minlength=9 * len(self.centres)).reshape(-1, 3, 3)
        return counts[:, MOVES[:, 0] + 1, MOVES[:, 1] + 1].astype(np.float64)

    def smooth_moves(self, counts: Floats, sigma: float) -> Floats:
        if not self.euclidean:
            return self._spread(counts, sigma * self.bin)
        reach = kernel.REACH * sigma
        offsets = np.arange(1 - math.ceil(reach), math.ceil(reach)) / reach
        stencil = kernel.triweight(1 - offsets[:, None] ** 2 - offsets**2)[..., None]
        smoothed = ndimage.correlate(counts.reshape(*self.shape, -1), stencil, mode="constant")
        return np.asarray(smoothed.reshape(counts.shape))

    def distance(self, points: Floats, others: Floats) -> Floats:
        return np.asarray(np.hypot(*(points[..., [axis]] - others[:, axis] for axis in (0, 1))))

    def smooth(
        self, places: Floats, values: Callable[[Ints], Floats], width: int, sigma: float
    ) -> Floats:
        """Single precision within a block, and double across them, is good to 1e-6."""
        total = np.zeros((*self.shape, width))
        for samples, window, weights in self._blocks(places, sigma):
            part = total[window]
            part += (weights @ values(samples).astype(np.float32, copy=False)).reshape(part.shape)
        return total.reshape(-1, width)

    def _blocks(self, places: Floats, sigma: float) -> Iterator[kernel.Block]:
        return kernel.blocks(self.in_bins(places), self.shape, kernel.REACH * sigma / self.bin)

    def interpolation(self, places: Floats) -> Sparse:
        points = self.in_bins(places)[:, None]
        corners = np.floor(points) + np.array([(0, 0), (0, 1), (1, 0), (1, 1)])
        weights = (1 - np.abs(points - corners)).prod(axis=2).astype(np.float32)
        bins = np.ravel_multi_index(tuple(corners.astype(np.int64).T), self.shape, mode="clip").T
        rows = (weights.ravel(), bins.ravel(), 4 * np.arange(len(points) + 1))
        return sparse.csr_array(rows, shape=(len(points), len(self.centres)))

    def rebinned(self, size: float) -> Geometry:
        if not self.euclidean:
            return super().rebinned(size)
        x, y = zip(self.low, self.low + ((self.high - self.low) // size + 1) * size, strict=True)
        return OpenField(x, y, size)

    def blur(self, maps: Floats) -> Floats:
        if not self.euclidean:
            return self._spread(maps, self.bin)
        images = maps.reshape(*self.shape, -1)
        blurred = ndimage.gaussian_filter(images, 1, mode="constant", radius=2, axes=(0, 1))
        return np.asarray(blurred.reshape(maps.shape))

    def _spread(self, maps: Floats, sigma: float) -> Floats:
        bins = np.flatnonzero(maps.any(axis=1) & self.inside)
        return self.smooth(self.centres[bins], maps[bins].__getitem__, maps.shape[1], sigma)

    def draw(self, values: Floats) -> Floats:
        return values.reshape(*values.shape[:-1], *self.shape).swapaxes(-1, -2)


class Circle(OpenField):
    """The circle, or the ellipse, that fills the rectangle."""

    def __init__(self, x: tuple[float, float], y: tuple[float, float], bin: float) -> None:
        super().__init__(x, y, bin)
        self.inside = self.holds(self.centres)

    def holds(self, points: Floats) -> Bools:
        offsets = (2 * points - self.low - self.high) / (self.high - self.low)
        return np.asarray((offsets**2).sum(axis=-1) <= 1)

    def outside(self, points: Floats) -> Bools:
        # A bin's slack, since the rim's bins reach past the circle.
        centre, radius = (self.low + self.high) / 2, (self.high - self.low) / 2 + self.bin
        x, y = ((points[:, axis] - centre[axis]) / radius[axis] for axis in (0, 1))
        return np.asarray(super().outside(points) | (x * x + y * y > 1))
