"""What every geometry offers.

A *point* is [x, y] in centimetres. A *place* is where the geometry has located a frame of a path.
In an open field the two are the same; elsewhere a place may also say which way the animal went.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, ClassVar, Protocol

import numpy as np
from scipy import sparse

from tdray.core.arrays import Bools, Floats, Ints, Sparse
from tdray.core.errors import InputError

Extent = tuple[float, float, float, float]  # left, right, bottom, top
DIRECTIONS = ("forward", "backward")
FAR = 1e9  # cm: stands for no way at all, where infinity would have no derivative


class Ruler(Protocol):
    """Distances from some bins. It is a tuple of arrays, so JAX can trace it."""

    def to(self, points: Any, directions: Any = None) -> Any:
        """Return [bin, point]: the way to each of `points`, in NumPy or JAX as they are."""


class Geometry(ABC):
    """The bins of an arena. What builds one takes the keys of `[arena]`, `shape` apart."""

    euclidean: ClassVar[bool] = False  # the way between any two points is the straight line
    dimensions: ClassVar[int] = 2  # 1 on a track, whose bins have a length and no area
    axes: ClassVar[int] = 2  # of a position: 1 where it is the distance along a track

    bin: float  # cm
    shape: tuple[int, ...]  # bins are numbered in C order
    low: Floats  # [xy]: a corner of the box that holds the arena
    high: Floats
    centres: Floats  # [bin, xy]
    inside: Bools  # [bin]: whether it belongs to the arena
    extent: Extent  # of what `draw` returns
    outline: Floats = np.zeros((0, 2, 2))  # [segment, end, xy]: walls, or a track's edges
    directions: Ints | None = None  # [bin]: an index into DIRECTIONS, where bins have one
    rebuild: Callable[..., "Geometry"]  # set by `Arena`: builds it anew, with some keys changed

    @abstractmethod
    def outside(self, points: Floats) -> Bools:
        """Return whether each of `points` [point, xy] is too far off the arena to be the animal."""

    def misfit(self, time: Floats, points: Floats, max_outside: float) -> str | None:
        """Return why a path cannot have been run here, beyond what a box would show, or None."""
        return None

    def unfit_site(self, point: Floats) -> str | None:
        """Return why no reward can lie at `point`, as the end of a sentence, or None."""
        where = self.bin_of(point)
        return "lies outside the arena" if where < 0 or not self.inside[where] else None

    def unwrapped(self, time: Floats, points: Floats) -> Floats:
        """Return a path's `points` such that their differences are the animal's steps."""
        return points

    def barred(self, points: Floats) -> Bools:
        """Return whether each step of a path is one that no animal can take."""
        return np.zeros(len(points) - 1, bool)

    def locate(self, time: Floats, points: Floats, usable: Bools) -> Floats:
        """Return the place of each frame of a path. Only the `usable` frames' can be trusted."""
        return points

    def points(self, places: Floats) -> Floats:
        """Return the point [..., xy] at which each of `places` lies."""
        return places

    def snapped(self, points: Floats) -> Floats:
        """Return the points that `distance` takes `points` for: on a track, the nearest on it."""
        return points

    def places_at(self, times: Floats, time: Floats, places: Floats) -> Floats:
        """Return the places at `times` of a path that was at `places` at `time`."""
        return np.column_stack([np.interp(times, time, axis) for axis in places.T])

    @abstractmethod
    def bin_of(self, places: Floats) -> Ints:
        """Return the bin of each of `places` [..., axis], or -1 for one that has none."""

    def bins_under(self, points: Floats) -> Ints:
        """Return [..., k]: the bins at each of `points`, one for each direction, or -1."""
        return self.bin_of(points)[..., None]

    def bin_at_site(self, sites: Floats, valid: Bools) -> Ints:
        """Return the bin at each of `sites` [site, xy]: of two directions, a `valid` one."""
        under = self.bins_under(sites)
        return np.asarray(under[np.arange(len(under)), valid[under].argmax(axis=1)])

    def columns(self, bins: Ints, prefix: str = "") -> dict[str, Any]:
        """Return the columns `x`, `y` and `direction` by which tables name the `bins`."""
        names = None if self.directions is None else np.array(DIRECTIONS)[self.directions[bins]]
        x, y = self.centres[bins].T
        return {f"{prefix}x": x, f"{prefix}y": y, f"{prefix}direction": names}

    def bin_at(self, columns: Mapping[str, Any]) -> Ints:
        """Return the bins that a table's `columns` name."""
        centres = np.column_stack([columns["x"], columns["y"]])
        return self.bin_of(np.minimum(centres, self.high))  # the last may lie past the edge

    @abstractmethod
    def neighbours(self, bins: Ints) -> Ints:
        """Return [bin of `bins`, move]: the bin to which each move leads, or -1 if it is barred."""

    @abstractmethod
    def move_prior(self, bins: Ints) -> Floats:
        """Return [bin of `bins`, move]: its weight without evidence; 0 if it needs evidence."""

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

    def leaps(self, places: Floats, linked: Bools, subset: Bools) -> Ints:
        """Return [(from, to), leap]: the bins between which the animal was regularly carried."""
        return np.zeros((2, 0), np.intp)

    @abstractmethod
    def smooth_moves(self, counts: Floats, sigma: float) -> Floats:
        """Return `counts` [bin, move], shared with the bins nearby. `sigma` is in bins."""

    @abstractmethod
    def distance(self, points: Floats, others: Floats) -> Floats:
        """Return [..., other]: the length of the shortest way from `points` [..., xy] to each."""

    def ruler(self, bins: Ints) -> Ruler:
        """Return what measures from `bins` to fields' centres, where that is not `euclidean`."""
        raise InputError("features: this shape of arena has no `ruler`, which fields need")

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

    def rebinned(self, size: float) -> "Geometry":
        """Return the same arena in bins of `size` cm. Places mean the same in both."""
        return self.rebuild(bin=size)

    @abstractmethod
    def blur(self, maps: Floats) -> Floats:
        """Return `maps` [bin, map], smoothed over about one bin."""

    @abstractmethod
    def draw(self, values: Floats) -> Floats:
        """Return `values` [..., bin] as images [..., row, column], with the lowest y first."""
