"""The `[arena]` section, which builds a geometry."""

import inspect
from collections.abc import Sequence
from functools import lru_cache
from pkgutil import resolve_name
from typing import Any, Self

from pydantic import Field, PositiveFloat, field_validator, model_validator

from tdray.core.arrays import Bools
from tdray.core.settings import Settings, suggest
from tdray.geometry.base import Geometry
from tdray.geometry.open_field import OpenField
from tdray.geometry.walls import Walled
from tdray.tasks.states import Point as Point
from tdray.tasks.states import States

SHAPES = {
    "rectangle": "tdray.geometry.open_field:OpenField",
    "circle": "tdray.geometry.open_field:Circle",
    "track": "tdray.geometry.track.declared:track",
}
XY = tuple[float, float]


def _optional() -> Any:
    """A key that not every shape has. Left out, it is no part of any id."""
    return Field(None, exclude_if=lambda value: value is None)


class Arena(Settings):
    """The `[arena]` section, in centimetres. Its `shape` names a geometry in SHAPES."""

    x: XY | None = _optional()
    y: XY | None = _optional()
    bin: PositiveFloat = 3.0
    shape: str = "rectangle"
    walls: tuple[tuple[XY, XY], ...] | None = _optional()
    open: bool | None = _optional()  # it is an open field, even if a path looks like a track
    length: PositiveFloat | None = _optional()
    nodes: tuple[XY, ...] | None = _optional()
    edges: tuple[tuple[int, int], ...] | None = _optional()
    loop: bool | None = _optional()
    margin: PositiveFloat | None = _optional()  # how far from the track a frame may lie
    turn: PositiveFloat | None = _optional()  # how far the animal must come back to have turned

    @field_validator("shape")
    @classmethod
    def _check_shape(cls, shape: str) -> str:
        if shape not in SHAPES:
            raise ValueError(f"unknown shape {shape!r}; {suggest(shape, SHAPES)}")
        return shape

    @model_validator(mode="after")
    def _check_geometry(self) -> Self:
        _built(self)
        return self

    @property
    def geometry(self) -> Geometry:
        """Return the geometry, which equal arenas share."""
        return _built(self)

    def states(self, valid: Bools | None = None, rewards: Sequence[Point] = ()) -> States:
        """Return the `valid` bins, by default all, as states. Each reward has to lie in one."""
        return States.of(self.geometry, valid, rewards)


@lru_cache(maxsize=8)
def _built(arena: Arena) -> Geometry:
    build = resolve_name(SHAPES[arena.shape])
    keys = arena.model_dump(exclude={"shape", "walls", "open"})
    taken = inspect.signature(build).parameters
    for key in keys:
        if key not in taken:
            hint = '; set shape = "track"' if "x" in taken else ""
            raise ValueError(f"a {arena.shape} takes no {key!r}{hint}")
    for key, parameter in taken.items():
        if key not in keys and parameter.default is parameter.empty:
            raise ValueError(f"{key!r} is missing, which a {arena.shape} needs")
    geometry: Geometry = build(**keys)
    if isinstance(geometry, OpenField) and geometry.euclidean:
        return Walled(geometry, arena.walls) if arena.walls else geometry
    if arena.walls:
        raise ValueError(f"a {arena.shape} takes no 'walls'")
    return geometry
