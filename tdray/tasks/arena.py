"""The `[arena]` section, which builds a geometry."""

import inspect
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from pkgutil import resolve_name
from typing import Any, Self

from pydantic import ConfigDict, PositiveFloat, TypeAdapter, ValidationError, model_validator

from tdray.core.arrays import Bools
from tdray.core.settings import Settings, UnknownKeyError, optional, suggest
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


class Arena(Settings):
    """The `[arena]` section, in centimetres. Its `shape` names what builds a geometry, in SHAPES.

    That may take keys of its own, which its annotations check.
    """

    model_config = ConfigDict(extra="allow")

    x: XY | None = optional()
    y: XY | None = optional()
    bin: PositiveFloat = 3.0
    shape: str = "rectangle"
    walls: tuple[tuple[XY, XY], ...] | None = optional()
    open: bool | None = optional()  # it is an open field, even if a path looks like a track
    length: PositiveFloat | None = optional()
    nodes: tuple[XY, ...] | None = optional()
    edges: tuple[tuple[int, int], ...] | None = optional()
    loop: bool | None = optional()
    margin: PositiveFloat | None = optional()  # how far from the track a frame may lie
    turn: PositiveFloat | None = optional()  # how far the animal must come back to have turned

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, Mapping):
            shape = given.get("shape", "rectangle")
            if not isinstance(shape, str) or shape not in SHAPES:
                raise ValueError(f"unknown shape {shape!r}; {suggest(shape, SHAPES)}")
            known = {*cls.model_fields, *_keys_of(shape)}
            for key in given:
                if key not in known:
                    raise UnknownKeyError(key, known)
        return given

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


def _keys_of(shape: str) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(resolve_name(SHAPES[shape]), eval_str=True).parameters


@lru_cache(maxsize=8)
def _built(arena: Arena) -> Geometry:
    build = resolve_name(SHAPES[arena.shape])
    keys = arena.model_dump(exclude={"shape", "walls", "open"})
    taken = _keys_of(arena.shape)
    for key in keys:
        if key not in taken:
            hint = '; set shape = "track"' if "x" in taken else ""
            raise ValueError(f"a {arena.shape} takes no {key!r}{hint}")
    for key, parameter in taken.items():
        if key not in keys and parameter.default is parameter.empty:
            raise ValueError(f"{key!r} is missing, which a {arena.shape} needs")
        if key in (arena.model_extra or ()) and parameter.annotation is not parameter.empty:
            try:
                keys[key] = TypeAdapter(parameter.annotation).validate_python(keys[key])
            except ValidationError as error:
                raise ValueError(f"{key}: {error.errors()[0]['msg'].lower()}") from error
    geometry: Geometry = build(**keys)
    geometry.rebuild = partial(build, **keys)
    if isinstance(geometry, OpenField) and geometry.euclidean:
        return Walled(geometry, arena.walls) if arena.walls else geometry
    if arena.walls:
        raise ValueError(f"a {arena.shape} takes no 'walls'")
    return geometry
