"""Grid cells: modules of hexagonal lattices, made of Gaussian fields that can move one by one."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, model_validator

from tdray.core.arrays import Bools, Floats, Ints
from tdray.core.errors import InputError
from tdray.features.base import check_size
from tdray.features.evolvable import Parameter, Parametric
from tdray.features.fields import (
    FieldFamily,
    Ticks,
    Ways,
    bounds,
    curved,
    field_parameters,
    gaussian_factors,
)
from tdray.tasks.states import States

WIDTHS_PER_SPACING = 6
MARGIN = 3.5  # in widths: a field further beyond the walls is left out
SPREAD = 1 / 12  # in spacings
MAX_FIELDS = 200_000


class CellFields(NamedTuple):
    """Which fields make up each grid cell."""

    states: Ticks | Ways
    slots: Ints  # [cell, slot]: the cell's fields, padded to one length
    filled: Bools  # [cell, slot]


def summed_fields(layout: CellFields, values: Mapping[str, Any]) -> Any:
    """Return Psi for cells that are each a sum of Gaussian fields."""
    xp = values["centres"].__array_namespace__()
    if isinstance(layout.states, Ways):
        fields = values["amplitudes"] * xp.exp(-0.5 * layout.states.in_widths(values) ** 2)
        return xp.where(layout.filled, fields[:, layout.slots], 0).sum(axis=2)
    along_x, along_y = (f.T[layout.slots] for f in gaussian_factors(layout.states, values))
    along_x = xp.where(layout.filled[..., None], along_x, 0)
    maps = xp.einsum("csx,csy->xyc", along_x, along_y, **_exact(xp))
    return maps[layout.states.places]


def _exact(xp: Any) -> dict[str, Any]:
    """A GPU rounds float32 products to 10 bits unless told otherwise."""
    return {"optimize": True} if xp is np else {"precision": "highest"}


def _module_fields(
    box: tuple[Floats, Floats], basis: Floats, width: float, phases: Floats
) -> Floats:
    """[cell, field, xy]: each cell's fields that lie nearest the box.

    Their number suffices for any phase, so that every seed has the same shapes to compile.
    """
    low, high = box
    spacing = np.linalg.norm(basis[0])
    radius = int((np.linalg.norm(high - low) / 2 + MARGIN * width) / (0.85 * spacing)) + 2
    inverse = np.linalg.inv(basis)
    middle = np.round((low + high) / 2 @ inverse)
    steps = middle + np.indices((2 * radius + 1,) * 2).reshape(2, -1).T - radius

    def beyond_walls(points: Floats) -> Floats:
        return np.asarray(np.linalg.norm(points - np.clip(points, low, high), axis=-1))

    probes = np.indices((8, 8)).reshape(2, -1).T / 8
    near = beyond_walls((probes[:, None] + steps) @ basis) <= MARGIN * width
    points = ((phases @ inverse % 1)[:, None] + steps) @ basis
    nearest = np.argsort(beyond_walls(points), axis=1, kind="stable")[:, : near.sum(axis=1).max()]
    return np.take_along_axis(points, nearest[..., None], axis=1)


_ONE_OR_MANY = BeforeValidator(lambda given: [given] if np.isscalar(given) else given)


class Grid(FieldFamily):
    """The `[features]` section of grid cells, `count` in each module.

    `width` is the first module's, and the others' are to scale.
    """

    type: Literal["grid"] = "grid"
    spacing: Annotated[list[PositiveFloat], Field(min_length=1), _ONE_OR_MANY] = [40.0, 56.0, 80.0]
    orientation: Annotated[list[float], _ONE_OR_MANY] = [7.5]
    count: PositiveInt = 8
    phases: list[tuple[float, float]] | None = None
    reach: PositiveFloat = 0.25  # in spacings: how far a field may evolve along each axis

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        modules = len(self.spacing)
        if len(self.orientation) not in (1, modules):
            raise ValueError(f"orientation should be one angle, or {modules}: one for each spacing")
        if self.phases is not None and len(self.phases) != modules * self.count:
            raise ValueError(
                f"phases should be {modules * self.count} points: "
                f"count = {self.count} for each spacing"
            )
        return self

    def parametric(self, states: States, seed: int | None = None) -> Parametric:
        if len(states.shape) != 2:
            raise InputError("features.type: grid cells need a task with two coordinates in bins")
        if (geometry := curved(states)) and geometry.dimensions == 1:
            raise InputError('features.type: a grid needs an open field; on a track, use "place"')
        spacings, cells = np.array(self.spacing), len(self.spacing) * self.count
        ratio = self.width[0] / spacings[0] if self.width else 1 / WIDTHS_PER_SPACING
        check_size(states.shape[0] * states.shape[1], cells, "features.count")
        low, high = bounds(states)
        if self.count * ((max(high - low) / spacings + 2 * MARGIN * ratio) ** 2).sum() > MAX_FIELDS:
            raise InputError(
                f"features.spacing: {cells:,} cells with a spacing from {spacings.min():g} cm "
                f"have more than {MAX_FIELDS:,} fields"
            )

        generator, modules = self.generator(seed), []
        for module, spacing in enumerate(spacings):
            angles = np.radians(self.orientation[module % len(self.orientation)] + np.r_[0, 60])
            basis = spacing * np.column_stack([np.cos(angles), np.sin(angles)])
            if self.phases is None:
                phases = generator.random((self.count, 2)) @ basis
            else:
                phases = np.array(self.phases[module * self.count :][: self.count])
            modules.append(_module_fields((low, high), basis, ratio * spacing, phases))

        counts = np.repeat([fields.shape[1] for fields in modules], self.count)
        owners = np.repeat(np.arange(cells), counts)
        filled = np.arange(counts.max()) < counts[:, None]
        slots = np.zeros(filled.shape, np.int32)
        slots[filled] = np.arange(len(owners))
        centres = np.concatenate([fields.reshape(-1, 2) for fields in modules])
        scale = spacings[owners // self.count, None]
        reach = self.reach * scale
        movable = Parameter(centres, SPREAD * scale, centres - reach, centres + reach)
        parameters = field_parameters(movable, ratio * scale[:, 0])
        if geometry:
            check_size(len(states), slots.size, "features.count")
        where = Ways(geometry.ruler(states.bins)) if geometry else Ticks.of(states)
        layout = CellFields(where, slots, filled)
        return Parametric(summed_fields, layout, parameters, cells, owners)
