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
    bin_sizes,
    bounds,
    field_parameters,
    gaussian_factors,
    squared_offsets,
)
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


class Place(FieldFamily):
    """The `[features]` section of place cells."""

    type: Literal["place"] = "place"
    count: PositiveInt | None = None
    width: Axis[PositiveFloat] = [10.0]
    profile: Literal["gaussian", "exponential"] = "gaussian"
    centres: list[list[float]] | Input | None = Field(default=None, union_mode="left_to_right")
    stretch: list[PositiveFloat] | None = None

    def parametric(self, states: States, seed: int | None = None) -> Parametric:
        axes = states.coordinates.shape[1]
        if self.stretch is not None and len(self.stretch) != axes:
            raise InputError(f"features.stretch: should have {axes} entries, one for each axis")
        given = None if self.centres is None else self._given(states)
        count = (self.count or DEFAULT_COUNT) if given is None else len(given)
        check_size(len(states), count, "features.count")
        centres = self._drawn(states, count, seed) if given is None else given
        spread = SPREAD * bin_sizes(states) * states.shape
        low, high = bounds(states)  # a centre that is given beyond them may stay there
        movable = Parameter(centres, spread, np.minimum(low, centres), np.maximum(high, centres))
        return Parametric(
            gaussian if self.profile == "gaussian" else exponential,
            Ticks.of(states, self.stretch),
            field_parameters(movable, np.full(count, self.width[0])),
            count,
            np.arange(count),
        )

    def _matrix_of(self, parametric: Parametric, states: int) -> Floats:
        """A few cells at a time, since the formula holds several arrays as large as its result."""
        matrix = np.empty((states, parametric.features))
        for cells in blocks(parametric.features, states, least=8):
            values = {name: group[cells] for name, group in parametric.values.items()}
            matrix[:, cells] = parametric.formula(parametric.layout, values)
        return matrix

    def _drawn(self, states: States, count: int, seed: int | None) -> Floats:
        chosen = self.generator(seed).choice(len(states), count, replace=count > len(states))
        return states.coordinates[chosen]

    def _given(self, states: States) -> Floats:
        axes, given = states.coordinates.shape[1], self.centres
        rows: Any = given.array() if isinstance(given, Input) else given
        dense = isinstance(rows, list) or np.ndim(rows) == 2
        if not dense or {len(row) for row in rows} != {axes}:
            raise InputError(f"features.centres: should be rows of {axes} coordinates")
        if self.count not in (None, len(rows)):
            raise InputError(f"features.count is {self.count}, but there are {len(rows)} centres")
        return np.array(rows, float)
