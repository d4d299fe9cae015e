"""Where a task's states lie."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np

from tdray.core.arrays import Bools, Floats, Ints
from tdray.core.errors import InputError
from tdray.geometry.base import Geometry


@dataclass(frozen=True, eq=False)
class States:
    """Some or all bins of a regular lattice. Those without coordinates lie on a line."""

    shape: tuple[int, ...]
    bins: Ints  # [state]: the flat, C-order index of the state's bin
    coordinates: Floats  # [state, axis]: bin centres
    axes: tuple[str, ...]  # column names, such as ("x", "y")
    reward_sites: Floats | None = None  # [reward, axis]: in an arena, the rewarded bins' centres
    geometry: Geometry | None = None  # of an arena

    def __len__(self) -> int:
        return len(self.bins)

    @property
    def rewarded(self) -> Bools:
        """Return [state]: whether it is one of the reward sites."""
        rewarded = np.zeros(len(self), bool)
        for site in () if self.reward_sites is None else self.reward_sites:
            rewarded |= (self.coordinates == site).all(axis=1)
        return rewarded

    @property
    def in_arena(self) -> Geometry:
        """Return the geometry of states that are known to lie in an arena."""
        assert self.geometry is not None
        return self.geometry

    def neighbours(self) -> Ints:
        """Return [state, move]: the state to which each move leads, or -1 if there is none."""
        numbers = np.full(len(self.in_arena.centres) + 1, -1)
        numbers[self.bins] = np.arange(len(self))
        return numbers[self.in_arena.neighbours(self.bins)]

    def nearest(self, points: Floats) -> Ints:
        """Return the state that is nearest to each of `points` [point, xy]."""
        ways = (self.in_arena.distance(point, self.coordinates) for point in points)
        return np.array([way.argmin() for way in ways])

    def reward_distance(self, points: Floats) -> Floats:
        """Return the length of the way from each of `points` [..., xy] to the nearest reward."""
        assert self.reward_sites is not None
        return reduce(
            np.minimum,
            (self.in_arena.distance(points, site[None])[..., 0] for site in self.reward_sites),
        )

    @classmethod
    def of(
        cls,
        geometry: Geometry,
        valid: Bools | None = None,
        rewards: Sequence[tuple[float, float]] = (),
    ) -> Self:
        """Return the `valid` bins, by default all, as states. Each reward has to lie in one."""
        valid, centres = geometry.inside if valid is None else valid, geometry.centres
        reward_bins = geometry.bin_of(np.array(rewards, float).reshape(-1, 2))
        for (x, y), where in zip(rewards, reward_bins, strict=True):
            if where < 0 or not geometry.inside[where]:
                raise InputError(f"rewards: [{x:g}, {y:g}] lies outside the arena")
            if not valid[where]:
                raise InputError(f"rewards: [{x:g}, {y:g}] lies in a bin that was never visited")
        bins, sites = np.flatnonzero(valid), centres[reward_bins]
        return cls(geometry.shape, bins, centres[bins], ("x", "y"), sites, geometry)

    @classmethod
    def numbered(cls, count: int) -> Self:
        """Return `count` states whose one coordinate is their number."""
        numbers = np.arange(count)
        return cls((count,), numbers, numbers[:, None].astype(float), ("index",))

    @classmethod
    def boxed(
        cls, low: Floats, high: Floats, shape: tuple[int, ...], axes: tuple[str, ...]
    ) -> Self:
        """Return a state for every bin of a box that is cut into equal bins."""
        places = np.indices(shape).reshape(len(shape), -1).T
        return cls(shape, np.arange(len(places)), low + (places + 0.5) * (high - low) / shape, axes)
