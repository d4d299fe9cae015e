"""Firing fields, of which place cells have one each and grid cells many."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import Field, PositiveFloat
from scipy.spatial import KDTree

from tdray.core.arrays import Bools, Floats, Ints
from tdray.core.settings import Axis
from tdray.features.evolvable import Evolvable, Parameter
from tdray.geometry.base import Geometry, Ruler
from tdray.tasks.states import States

WIDTH_RANGE = (0.25, 4.0)  # times the first width
AMPLITUDE_RANGE = (0.05, 4.0)
RELATIVE_SPREAD = 0.25  # of widths and amplitudes


class Ticks(NamedTuple):
    """The states' coordinates by axis, so that a field is evaluated once along each axis."""

    values: tuple[Floats, ...]  # for each axis, its distinct coordinates
    places: tuple[Ints, ...]  # for each axis, [state]: the index into its ticks
    stretch: Floats  # [axis]: a field's extent along it, in widths

    @classmethod
    def of(cls, states: States, stretch: Sequence[float] | None = None) -> Self:
        """Return the ticks of the `states`."""
        axes = [np.unique(axis, return_inverse=True) for axis in states.coordinates.T]
        return cls(
            tuple(ticks for ticks, _ in axes),
            tuple(places.astype(np.int32) for _, places in axes),
            np.ones(len(axes)) if stretch is None else np.array(stretch),
        )


def squared_offsets(ticks: Ticks, values: Mapping[str, Any]) -> list[Any]:
    """Return, for each axis, [tick, field]: the squared offset from the centre, in widths."""
    centres, widths = values["centres"], values["widths"]
    return [
        ((along[:, None] - centres[:, axis]) / (widths * ticks.stretch[axis])) ** 2
        for axis, along in enumerate(ticks.values)
    ]


def gaussian_factors(ticks: Ticks, values: Mapping[str, Any]) -> list[Any]:
    """Return a factor [tick, field] for each axis. Their product is the Gaussian field."""
    xp = values["centres"].__array_namespace__()
    first, *others = (xp.exp(-0.5 * squares) for squares in squared_offsets(ticks, values))
    return [first * values["amplitudes"], *others]


class Ways(NamedTuple):
    """The states of an arena in which a field falls off with the length of the way to it."""

    ruler: Ruler
    directions: Ints | None = None  # [field]: on a track, the one in which alone it fires

    def in_widths(self, values: Mapping[str, Any]) -> Any:
        """Return [state, field]: the way to the field's centre, in its widths."""
        return self.ruler.to(values["centres"], self.directions) / values["widths"]


def curved(states: States) -> Geometry | None:
    """Return the states' geometry if it has walls or is a track, where lines are not straight."""
    return None if states.geometry is None or states.geometry.euclidean else states.geometry


def bin_sizes(states: States) -> Floats:
    """Return the bins' size along each axis; 1 where all states share a bin."""
    if geometry := curved(states):
        return np.full(2, geometry.bin)
    spanned = np.ptp(np.unravel_index(states.bins, states.shape), axis=1)
    sizes = np.ptp(states.coordinates, axis=0) / np.maximum(spanned, 1)
    return np.where(sizes > 0, sizes, 1.0)


def bounds(states: States) -> tuple[Floats, Floats]:
    """Return the corners of the smallest box that holds the states' bins."""
    half = bin_sizes(states) / 2
    return states.coordinates.min(axis=0) - half, states.coordinates.max(axis=0) + half


def on_states(states: States, centres: Floats) -> Bools:
    """Return whether each of the `centres` [field, axis] lies in the bin of some state."""
    if geometry := curved(states):
        return np.asarray(np.isin(geometry.bins_under(centres), states.bins).any(axis=1))
    sizes = bin_sizes(states)
    bins_away = KDTree(states.coordinates / sizes).query(centres / sizes, p=np.inf)[0]
    return np.asarray(bins_away <= 0.5 + 1e-9)


def field_parameters(centres: Parameter, widths: Floats) -> dict[str, Parameter]:
    """Return the parameters of fields whose peaks start at 1."""
    return {
        "centres": centres,
        "widths": Parameter(
            widths, RELATIVE_SPREAD * widths, WIDTH_RANGE[0] * widths, WIDTH_RANGE[1] * widths
        ),
        "amplitudes": Parameter(np.ones(len(widths)), RELATIVE_SPREAD, *AMPLITUDE_RANGE),
    }


class FieldFamily(Evolvable):
    """The settings that place and grid cells share."""

    width: Axis[PositiveFloat] | None = None
    seed: int = Field(default=0, ge=0)

    def axes(self) -> dict[str, list[Any]]:
        return ({"width": self.width} if self.width else {}) | super().axes()

    def variants(self) -> list[Self]:
        others = super().variants()
        if self.width is None:
            return others
        return [each.model_copy(update={"width": [w]}) for w in self.width for each in others]

    def generator(self, seed: int | None) -> np.random.Generator:
        """Return the random stream that lays out a seed's fields."""
        return np.random.default_rng([self.seed] if seed is None else [self.seed, seed, 1])
