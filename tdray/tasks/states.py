"""Where a task's states lie."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Annotated, Any, Self

import numpy as np
from pydantic import ValidatorFunctionWrapHandler, WrapValidator

from tdray.core.arrays import Bools, Floats, Ints, blocks
from tdray.core.errors import InputError
from tdray.geometry.base import Geometry


class Along(tuple[float, float]):
    """A point that was given as one number: the distance along a track with a `length`."""


def _point(given: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    given = given.tolist() if hasattr(given, "tolist") else given
    if isinstance(given, int | float) and not isinstance(given, bool):
        given = [given]
    if isinstance(given, Along) or (isinstance(given, list | tuple) and len(given) == 1):
        return Along(validate((given[0], 0)))
    return validate(given)


Point = Annotated[tuple[float, float], WrapValidator(_point)]


def check_sites(geometry: Geometry, sites: Sequence[Point], key: str = "rewards") -> None:
    """Refuse `sites` that do not lie in the arena."""
    for site in sites:
        if isinstance(site, Along) and geometry.axes > 1:
            raise InputError(f"{key}: should be points, as in [[x, y]], not the number {site[0]:g}")
        if reason := geometry.unfit_site(np.array(site, float)):
            raise InputError(f"{key}: {written(site)} {reason}")


def written(site: Point) -> str:
    """Return a point as a job file has it."""
    return f"{site[0]:g}" if isinstance(site, Along) else f"[{site[0]:g}, {site[1]:g}]"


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

    @property
    def columns(self) -> dict[str, Any]:
        """Return the columns `x`, `y` and `direction` by which tables name states in an arena."""
        return self.in_arena.columns(self.bins)

    def neighbours(self) -> Ints:
        """Return [state, move]: the state to which each move leads, or -1 if there is none."""
        numbers = np.full(len(self.in_arena.centres) + 1, -1)
        numbers[self.bins] = np.arange(len(self))
        return numbers[self.in_arena.neighbours(self.bins)]

    def nearest(self, points: Floats) -> Ints:
        """Return the state that is nearest to each of `points` [point, xy]."""
        ways = (
            self.in_arena.distance(points[part], self.coordinates)
            for part in blocks(len(points), len(self))
        )
        return np.concatenate([way.argmin(axis=1) for way in ways])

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
        rewards: Sequence[Point] = (),
    ) -> Self:
        """Return the `valid` bins, by default all, as states. Each reward has to lie in one."""
        valid, centres = geometry.inside if valid is None else valid, geometry.centres
        check_sites(geometry, rewards)
        under = geometry.bin_at_site(np.array(rewards, float).reshape(-1, 2), valid)
        for site, visited in zip(rewards, valid[under], strict=True):
            if not visited:
                raise InputError(f"rewards: {written(site)} lies in a bin that was never visited")
        bins, sites = np.flatnonzero(valid), centres[under]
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
