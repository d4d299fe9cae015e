"""Place cells: one field each, Gaussian or exponential (eq. 1.2)."""

import functools
import operator
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from tdray.core.arrays import Floats, blocks
from tdray.core.errors import InputError
from tdray.core.inputs import Input
from tdray.core.settings import Axis
from tdray.features.base import check_size
from tdray.features.evolvable import Parameter, Parametric
from tdray.features.fields import (
    FieldFamily,
    Ticks,
    Ways,
    bin_sizes,
    bounds,
    curved,
    field_parameters,
    gaussian_factors,
    squared_offsets,
)
from tdray.geometry.track.line import Line
from tdray.tasks.states import States

DEFAULT_COUNT = 50
SPREAD = 0.1  # of the lattice's extent: 15 cm in a 150 cm arena


def _at_states(ticks: Ticks, tables: list[Any]) -> list[Any]:
    return [table[places] for table, places in zip(tables, ticks.places, strict=True)]


def gaussian(ticks: Ticks, values: Mapping[str, Any]) -> Any:
    """Return Psi for fields of amplitude x exp(-distance^2 / (2 width^2))."""
    return functools.reduce(operator.mul, _at_states(ticks, gaussian_factors(ticks, values)))


def exponential(ticks: Ticks, values: Mapping[str, Any]) -> Any:
    """Return Psi for fields of amplitude x exp(-distance / width)."""
    xp = values["centres"].__array_namespace__()
    squares = sum(_at_states(ticks, squared_offsets(ticks, values)))
    # Centres start on states, where the root has no derivative.
    return values["amplitudes"] * xp.exp(-xp.sqrt(xp.maximum(squares, 1e-30)))


def gaussian_by_way(ways: Ways, values: Mapping[str, Any]) -> Any:
    """Return Psi as `gaussian` does, with distances round walls or along a track."""
    xp = values["centres"].__array_namespace__()
    return values["amplitudes"] * xp.exp(-0.5 * ways.in_widths(values) ** 2)


def exponential_by_way(ways: Ways, values: Mapping[str, Any]) -> Any:
    """Return Psi as `exponential` does, with distances round walls or along a track."""
    xp = values["centres"].__array_namespace__()
    return values["amplitudes"] * xp.exp(-ways.in_widths(values))


class Place(FieldFamily):
    """The `[features]` section of place cells."""

    type: Literal["place"] = "place"
    count: PositiveInt | None = None
    width: Axis[PositiveFloat] = [10.0]
    profile: Literal["gaussian", "exponential"] = "gaussian"
    centres: list[list[float]] | list[float] | Input | None = Field(
        default=None, union_mode="left_to_right"
    )
    stretch: list[PositiveFloat] | None = None
    directional: bool = Field(default=False, exclude_if=operator.not_)  # so that ids stay

    def parametric(self, states: States, seed: int | None = None) -> Parametric:
        geometry = curved(states)
        axes = geometry.axes if geometry else states.coordinates.shape[1]
        if self.stretch is not None and geometry:
            raise InputError("features.stretch: fields have no axes on a track or among walls")
        if self.stretch is not None and len(self.stretch) != axes:
            raise InputError(f"features.stretch: should have {axes} entries, one for each axis")
        if self.directional and (geometry is None or geometry.directions is None):
            raise InputError("features.directional: only the states of a track have directions")
        given = None if self.centres is None else self._given(states, axes)
        count = (self.count or DEFAULT_COUNT) if given is None else len(given)
        check_size(len(states), count, "features.count")
        drawn = self.generator(seed).choice(len(states), count, replace=count > len(states))
        centres = states.coordinates[drawn, :axes] if given is None else given
        parameters = field_parameters(_movable(states, centres), np.full(count, self.width[0]))
        gauss = self.profile == "gaussian"
        if geometry is None:
            ticks = Ticks.of(states, self.stretch)
            formula = gaussian if gauss else exponential
            return Parametric(formula, ticks, parameters, count, np.arange(count))
        ways = Ways(geometry.ruler(states.bins))
        if self.directional and geometry.directions is not None:
            own = geometry.directions[states.bins[drawn]]
            ways = ways._replace(directions=own if given is None else np.arange(count) % 2)
        by_way = gaussian_by_way if gauss else exponential_by_way
        return Parametric(by_way, ways, parameters, count, np.arange(count))

    def _matrix_of(self, parametric: Parametric, states: int) -> Floats:
        """A few cells at a time, since the formula holds several arrays as large as its result."""
        matrix = np.empty((states, parametric.features))
        for cells in blocks(parametric.features, states, least=8):
            values = {name: group[cells] for name, group in parametric.values.items()}
            layout = parametric.layout
            if self.directional:
                layout = layout._replace(directions=layout.directions[cells])
            matrix[:, cells] = parametric.formula(layout, values)
        return matrix

    def _given(self, states: States, axes: int) -> Floats:
        given = self.centres
        rows: Any = given.array() if isinstance(given, Input) else given
        if axes == 1 and len(np.shape(rows[:1])) == 1:
            rows = np.reshape(rows, (-1, 1))
        dense = np.ndim(rows[:1]) == 2
        if not dense or {len(row) for row in rows} != {axes}:
            raise InputError(f"features.centres: should be rows of {axes} coordinates")
        if self.count not in (None, len(rows)):
            raise InputError(f"features.count is {self.count}, but there are {len(rows)} centres")
        centres = np.array(rows, float)
        if (geometry := curved(states)) is not None:
            for centre in centres:
                if reason := geometry.unfit_site(np.r_[centre, 0][:2]):
                    raise InputError(f"features.centres: {centre.tolist()} {reason}")
        return centres


def _movable(states: States, centres: Floats) -> Parameter:
    """The centres, with how far a search first varies them and how far they may go."""
    low, high = (corner[: centres.shape[1]] for corner in bounds(states))
    if (geometry := curved(states)) is None:
        spread = SPREAD * bin_sizes(states) * states.shape
    else:
        spread = np.full(len(low), SPREAD * (high - low).max())
        if isinstance(geometry, Line) and geometry.loop:  # a lap's room, to cross the seam
            low, high = np.array([[-1.0], [2.0]]) * geometry.length
    # A centre that is given beyond the states may stay there.
    return Parameter(centres, spread, np.minimum(low, centres), np.maximum(high, centres))
