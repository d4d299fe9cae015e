"""What every section of a job file shares: strict keys, grid axes, registries and fingerprints."""

import difflib
import hashlib
import json
from collections.abc import Collection, Iterable, Mapping
from pkgutil import resolve_name
from typing import Annotated, Any, TypeAlias, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)
from pydantic_core import to_jsonable_python

T = TypeVar("T")


def nearest(word: object, known: Iterable[str]) -> str | None:
    """The known word that was probably meant, if there is one."""
    return next(iter(difflib.get_close_matches(str(word).lower(), sorted(known), n=1)), None)


def suggest(word: object, known: Iterable[str]) -> str:
    """The end of a message about an unknown word: the nearest known one, or else all of them."""
    options = sorted(known)
    meant = nearest(word, options)
    return f"did you mean {meant!r}?" if meant else f"known: {', '.join(options)}"


class UnknownKeyError(ValueError):
    """A `key` that its section does not have, and the one that was probably `meant`."""

    def __init__(self, key: Any, known: Collection[str]) -> None:
        super().__init__(f"unknown key {key!r}; {suggest(key, known)}")
        self.key, self.meant = key, nearest(key, known)


class Settings(BaseModel):
    """A validated section of a job."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True, validate_default=True
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, Mapping):
            for key in given:
                if key not in cls.model_fields:
                    raise UnknownKeyError(key, cls.model_fields)
        return given


def optional(**limits: Any) -> Any:
    """Return a field that is None by default, and then no part of any id."""
    return Field(default=None, exclude_if=lambda value: value is None, **limits)


def as_list(value: Any) -> Any:
    """One number, or any sequence of them, as a list."""
    value = value.tolist() if hasattr(value, "tolist") else value
    values = list(value) if isinstance(value, list | tuple | range) else [value]
    if any(isinstance(each, bool) for each in values):
        raise ValueError("should be a number or a list of numbers, not true or false")
    return values


def _distinct(values: list[T]) -> list[T]:
    return list(dict.fromkeys(values))


Axis: TypeAlias = Annotated[
    list[T], Field(min_length=1), BeforeValidator(as_list), AfterValidator(_distinct)
]
"""One value or a list of them, as a list without repeats."""


def chosen_by(key: str, registry: Mapping[str, str], default: str | None = None) -> BeforeValidator:
    """Validate a section with the class, "module:Class", that its `key` names in `registry`."""

    def choose(given: Any, info: ValidationInfo) -> Any:
        if not isinstance(given, Mapping):
            return given
        name = given.get(key, default)
        if name is None:
            raise ValueError(f"{key!r} is missing; known: {', '.join(sorted(registry))}")
        if not isinstance(name, str) or name not in registry:
            raise ValueError(f"unknown {key} {name!r}; {suggest(name, registry)}")
        return resolve_name(registry[name]).model_validate(given, context=info.context)

    return BeforeValidator(choose)


def fingerprint(*parts: object) -> str:
    """A short, stable hash of settings and plain values. Inputs count by content, not by name."""
    parts = tuple(getattr(part, "identity", part) for part in parts)  # where one says what counts
    plain = to_jsonable_python(parts, context={"input": lambda source: source.digest})
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:16]
