"""Firing fields, of which place cells have one each and grid cells many."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import Field, PositiveFloat

from tdray.core.arrays import Floats, Ints
from tdray.core.settings import Axis
from tdray.features.base import Sites
from tdray.features.evolvable import Evolvable, Parameter

WIDTH_RANGE = (0.25, 4.0)  # times the first width
AMPLITUDE_RANGE = (0.05, 4.0)
RELATIVE_SPREAD = 0.25  # of widths and amplitudes


class Lattice(NamedTuple):
    """States by axis. A field is then evaluated along each axis once, not at every state."""

    ticks: tuple[Floats, ...]  # for each axis, its distinct coordinates
    places: tuple[Ints, ...]  # for each axis, [state]: the index into its ticks
    stretch: Floats  # [axis]: a field's extent along it, in widths

    @classmethod
    def of(cls, sites: Sites, stretch: Sequence[float] | None = None) -> Self:
        axes = [np.unique(axis, return_inverse=True) for axis in sites.coordinates.T]
        return cls(
            tuple(ticks for ticks, _ in axes),
            tuple(places.astype(np.int32) for _, places in axes),
            np.ones(len(axes)) if stretch is None else np.array(stretch),
        )


def squared_offsets(lattice: Lattice, values: Mapping[str, Any]) -> list[Any]:
    """For each axis, [tick, field]: the squared offset from the field's centre, in widths."""
    centres, widths = values["centres"], values["widths"]
    return [
        ((ticks[:, None] - centres[:, axis]) / (widths * lattice.stretch[axis])) ** 2
        for axis, ticks in enumerate(lattice.ticks)
    ]


def gaussian_factors(lattice: Lattice, values: Mapping[str, Any]) -> list[Any]:
    """For each axis, [tick, field]. Their product is a Gaussian whose peak is the amplitude."""
    xp = values["centres"].__array_namespace__()
    first, *others = (xp.exp(-0.5 * squares) for squares in squared_offsets(lattice, values))
    return [first * values["amplitudes"], *others]


def bin_sizes(sites: Sites) -> Floats:
    """[axis]. An axis on which all states share a bin counts as having bins of 1."""
    spanned = np.ptp(np.unravel_index(sites.bins, sites.shape), axis=1)
    sizes = np.ptp(sites.coordinates, axis=0) / np.maximum(spanned, 1)
    return np.where(sizes > 0, sizes, 1.0)


def walls(sites: Sites) -> tuple[Floats, Floats]:
    """The corners of the smallest box that holds the states' bins."""
    half = bin_sizes(sites) / 2
    return sites.coordinates.min(axis=0) - half, sites.coordinates.max(axis=0) + half


def field_parameters(centres: Parameter, widths: Floats) -> dict[str, Parameter]:
    """Fields of peak 1."""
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

    def variants(self) -> Sequence[tuple[float | None, Self]]:
        if self.width is None:
            return super().variants()
        return [(width, self.model_copy(update={"width": [width]})) for width in self.width]

    def generator(self, seed: int | None) -> np.random.Generator:
        return np.random.default_rng([self.seed] if seed is None else [self.seed, seed, 1])
