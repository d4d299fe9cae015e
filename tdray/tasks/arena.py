"""The `[arena]` section, which builds a geometry."""

from collections.abc import Sequence
from functools import lru_cache
from pkgutil import resolve_name
from typing import Self

from pydantic import PositiveFloat, field_validator, model_validator

from tdray.core.arrays import Bools
from tdray.core.settings import Settings, suggest
from tdray.geometry.base import Geometry
from tdray.tasks.states import States

SHAPES = {
    "rectangle": "tdray.geometry.open_field:OpenField",
    "circle": "tdray.geometry.open_field:Circle",
}
Point = tuple[float, float]


class Arena(Settings):
    """The `[arena]` section, in centimetres. Its `shape` names a geometry in SHAPES."""

    x: tuple[float, float]
    y: tuple[float, float]
    bin: PositiveFloat = 3.0
    shape: str = "rectangle"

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
    geometry: Geometry = resolve_name(SHAPES[arena.shape])(**arena.model_dump(exclude={"shape"}))
    return geometry
