"""What every feature family offers."""

import itertools
from abc import abstractmethod
from collections.abc import Mapping
from types import UnionType
from typing import Annotated, Any, Self, Union, get_args, get_origin

import numpy as np
from pydantic import Field, PrivateAttr, StrictFloat, model_serializer, model_validator

from tdray.core.arrays import Floats, Matrix
from tdray.core.errors import InputError
from tdray.core.inputs import Input
from tdray.core.settings import Settings, as_list
from tdray.tasks.base import Task
from tdray.tasks.phases import tasks_of
from tdray.tasks.states import States

MAX_ENTRIES = 500_000_000
MAX_WEIGHT = 1e100
AXES: dict[str, tuple[str, type]] = {  # the keys that may be lists, with their columns and types
    "width": ("width", float),
    "count": ("count", int),
    "order": ("basis_order", int),
    "tiles": ("tiles", int),
    "tilings": ("tilings", int),
    "discount": ("feature_discount", float),
    "seed": ("feature_seed", int),
}


def _is_list(given: object) -> bool:
    return isinstance(given, list | tuple | range) or getattr(given, "ndim", 0) > 0


def _plain_types(annotation: Any) -> set[Any]:
    """The types that an annotation allows, without their constraints and without None."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin not in (Annotated, Union, UnionType):
        return {annotation} - {type(None)}
    return set().union(*map(_plain_types, parts[:1] if origin is Annotated else parts))


class FeatureSettings(Settings):
    """A `[features]` section. A list under one of the `AXES` makes it several `variants`."""

    type: str
    name: str | None = None
    initial_weights: StrictFloat | Input | None = Field(
        default=None, union_mode="left_to_right", exclude_if=lambda given: given is None
    )
    _listed: dict[str, list[Any]] = PrivateAttr(default_factory=dict)

    @model_validator(mode="wrap")
    @classmethod
    def _take_lists(cls, given: Any, validate: Any) -> Any:
        """A family declares a number. Its field then holds the first of a list."""
        if not isinstance(given, Mapping):
            return validate(given)
        keys = [key for key in AXES if cls._is_number(key) and _is_list(given.get(key))]
        lists = {key: as_list(given[key]) for key in keys}
        if empty := [key for key in keys if not lists[key]]:
            raise ValueError(f"{empty[0]} should list at least 1, not 0")
        first = {**given, **{key: values[0] for key, values in lists.items()}}
        section = validate(first)
        for key, values in lists.items():
            checked = (getattr(validate(first | {key: value}), key) for value in values)
            section._listed[key] = list(dict.fromkeys(checked))
        return section

    @classmethod
    def _is_number(cls, key: str) -> bool:
        field = cls.model_fields.get(key)
        return field is not None and _plain_types(field.annotation) <= {int, AXES[key][1]}

    @model_serializer(mode="wrap")
    def _with_lists(self, dump: Any) -> Any:
        return dump(self) | self._listed

    def axes(self) -> dict[str, list[Any]]:
        """Return the values of each of the `AXES` that the section has."""
        keys = [key for key in AXES if self._is_number(key) and getattr(self, key) is not None]
        return {key: self._listed.get(key) or [getattr(self, key)] for key in keys}

    def fixed(self) -> dict[str, Any]:
        """Return the settings other than the axes, which a folder's later runs may not change."""
        stated = self.model_dump(context={"input": str}).keys()  # less those that ids leave out
        return {key: value for key, value in self if key in stated and key not in AXES}

    def variants(self) -> list[Self]:
        """Return a section for each combination of the listed values."""
        variants = []
        for values in itertools.product(*self._listed.values()) if self._listed else ():
            variants.append(self.model_copy(update=dict(zip(self._listed, values, strict=True))))
            variants[-1]._listed = {}
        return variants or [self]

    @property
    def label(self) -> str:
        """Return the `feature_set` of its rows."""
        return self.name or self.type

    @property
    def remark(self) -> str:
        """Return what the summary should say of the matrix that was last made, if anything."""
        return ""

    @abstractmethod
    def matrix(self, states: States) -> Matrix:
        """Return Psi, [state, feature], dense or sparse. Runs on the driver. Raises InputError."""

    def factor(self, states: States) -> Matrix:
        """Return the cheapest known matrix with the same Psi Psi^T, on which alone TD depends."""
        return self.matrix(states)

    def build(self, task: Task, whole: bool = True) -> Matrix:
        """Return `matrix`, or unless `whole` then `factor`. Override it to read the task."""
        states = tasks_of(task)[0].states
        return self.matrix(states) if whole else self.factor(states)

    def start(self, count: int) -> Floats:
        """Return the first weights of `count` features."""
        if not isinstance(given := self.initial_weights, Input):
            return check_weights(np.full(count, given or 0.0), "features.initial_weights")
        weights = given.array()
        if (
            not isinstance(weights, np.ndarray)
            or weights.squeeze().ndim > 1
            or weights.size != count
        ):
            raise InputError(
                f"{given.name}: initial_weights should have an entry for each of the {count:,} "
                f"features of {self.label!r}, not the shape {weights.shape}"
            )
        return check_weights(weights.ravel(), given.name)


def check_weights(weights: Floats, name: str) -> Floats:
    """Return first weights, unless their squared errors could overflow."""
    if (np.abs(weights) > MAX_WEIGHT).any():
        raise InputError(f"{name}: entries go beyond {MAX_WEIGHT:g}")
    return weights


def check_size(states: int, features: int, name: str) -> None:
    """Refuse a feature matrix with more than MAX_ENTRIES."""
    if states * int(features) > MAX_ENTRIES:
        raise InputError(
            f"{name}: {states:,} states x {features:,} features is past the limit of "
            f"{MAX_ENTRIES:,} entries"
        )
