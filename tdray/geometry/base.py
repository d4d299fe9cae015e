"""What every geometry offers.

A *point* is [x, y] in centimetres. A *place* is where the geometry has located a frame of a path.
In an open field the two are the same; elsewhere a place may also say which way the animal went.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from tdray.core.arrays import Bools, Floats, Ints, Sparse

Extent = tuple[float, float, float, float]  # left, right, bottom, top


class Geometry(ABC):
    """The bins of an arena. Its constructor takes the keys of `[arena]`, `shape` apart."""

    euclidean: ClassVar[bool] = False  # the way between any two points is the straight line

    bin: float  # cm
    shape: tuple[int, ...]  # bins are numbered in C order
    low: Floats  # [xy]: a corner of the box that holds the arena
    high: Floats
    centres: Floats  # [bin, xy]
    inside: Bools  # [bin]: whether it belongs to the arena
    extent: Extent  # of what `draw` returns

    @abstractmethod
    def outside(self, points: Floats) -> Bools:
        """Return whether each of `points` [point, xy] is too far off the arena to be the animal."""

    def locate(self, time: Floats, points: Floats, usable: Bools) -> Floats:
        """Return the place of each frame of a path. Only the `usable` frames' can be trusted."""
        return points

    def places_at(self, times: Floats, time: Floats, places: Floats) -> Floats:
        """Return the places at `times` of a path that was at `places` at `time`."""
        return np.column_stack([np.interp(times, time, axis) for axis in places.T])

    @abstractmethod
    def bin_of(self, places: Floats) -> Ints:
        """Return the bin of each of `places` [..., axis], or -1 for one that has none."""

    def bin_at(self, columns: Mapping[str, Any]) -> Ints:
        """Return the bins that a table's rows name by their centres, in `x` and `y`."""
        centres = np.column_stack([columns["x"], columns["y"]])
        return self.bin_of(np.minimum(centres, self.high))  # the last may lie past the edge

    @abstractmethod
    def neighbours(self, bins: Ints) -> Ints:
        """Return [bin of `bins`, move]: the bin to which each move leads, or -1 if it is barred."""

    @abstractmethod
    def random_moves(self, bins: Ints) -> Floats:
        """Return [bin of `bins`, move]: the weights with which a random walker takes each move."""

    def destinations(self, bins: Ints) -> Floats:
        """Return [bin of `bins`, move, xy]: the point at which each move aims."""
        ahead = self.neighbours(bins)
        return self.centres[np.where(ahead < 0, bins[:, None], ahead)]

    @cached_property
    def adjacency(self) -> Sparse:
        """Return the boolean matrix [bin, bin] of the bins that touch. Each touches itself."""
        bins = np.arange(len(self.centres))
        ahead = np.column_stack([bins, self.neighbours(bins)])
        source, move = np.nonzero(ahead >= 0)
        return sparse.csr_array((np.ones(len(source), bool), (source, ahead[source, move])))

    @abstractmethod
    def count_moves(self, places: Floats, linked: Bools, running: Bools, subset: Bools) -> Floats:
        """Return [bin, move]: how often a path made each move, from the frames in `subset`.

        A frame is `linked` if the animal really went from it to the next.
        """

    @abstractmethod
    def smooth_moves(self, counts: Floats, sigma: float) -> Floats:
        """Return `counts` [bin, move], shared with the bins nearby. `sigma` is in bins."""

    @abstractmethod
    def distance(self, points: Floats, others: Floats) -> Floats:
        """Return [..., other]: the length of the shortest way from `points` [..., xy] to each."""

    @abstractmethod
    def smooth(
        self, places: Floats, values: Callable[[Ints], Floats], width: int, sigma: float
    ) -> Floats:
        """Return [bin, width]: the sum of the samples' values, weighted by eq. 2.6 over its peak.

        `values` gives [sample, width] for some samples at a time, so all need not fit in memory.
        """

    @abstractmethod
    def interpolation(self, places: Floats) -> Sparse:
        """Return the weights [place, bin] that read a map between its bins' centres."""

    @abstractmethod
    def rebinned(self, size: float) -> "Geometry":
        """Return the same arena in bins of `size` cm. Places mean the same in both."""

    @abstractmethod
    def blur(self, maps: Floats) -> Floats:
        """Return `maps` [bin, map], smoothed over about one bin."""

    @abstractmethod
    def draw(self, values: Floats) -> Floats:
        """Return `values` [..., bin] as images [..., row, column], with the lowest y first."""
