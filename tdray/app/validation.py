"""Validation of a job that tells all of its faults at once, in the job file's own terms."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from tdray.core.errors import InputError
from tdray.core.settings import Settings, UnknownKeyError, suggest
from tdray.experiments.base import Job
from tdray.experiments.catalogue import KINDS

S = TypeVar("S", bound=Settings)

_SHOWN_FAULTS = 10


def validate(given: dict[str, Any], name: str, folder: Path) -> Job:
    """The job of its `kind`. Raises InputError, with `name` for the job. May change `given`."""
    return _validate(_model(given, name), given, name, folder)


def validate_arguments(model: type[S], given: dict[str, Any], function: str) -> S:
    """A `function`'s arguments as a `model`, where None stands for the default."""
    stated = {name: value for name, value in given.items() if value is not None}
    return _validate(model, copy_nesting(stated), function, Path())


def copy_nesting(value: Any) -> Any:
    """A copy of `value` in new dicts and lists. Arrays are not copied."""
    # pynapple's TsGroup is a mapping too, but a dict of it would lose its support and labels.
    if isinstance(value, Mapping) and not hasattr(value, "time_support"):
        return {key: copy_nesting(inner) for key, inner in value.items()}
    return [copy_nesting(inner) for inner in value] if isinstance(value, list | tuple) else value


def _validate(model: type[S], given: dict[str, Any], name: str, folder: Path) -> S:
    faults: list[str] = []
    while True:
        try:
            job = model.model_validate(given, context={"folder": folder})
        except ValidationError as failure:
            errors = failure.errors(include_url=False)
            # An unknown key hides the other faults of its section, so set it right and look again.
            if len(faults) < _SHOWN_FAULTS and (unknown := list(_mend_keys(errors, given, model))):
                faults += unknown
                continue
            faults += _explain(errors, given)
        else:
            faults += _truths_taken_as_numbers(given, job, "")
            if not faults:
                return job
        if len(faults) == 1:
            raise InputError(f"{name}: {faults[0]}")
        more = ["and more"] if len(faults) > _SHOWN_FAULTS else []
        raise InputError(
            "\n  ".join([f"{name} has several faults:", *faults[:_SHOWN_FAULTS], *more])
        )


def entry_name(entry: Any, index: int) -> str:
    """What a dotted key calls an entry of a list: its `name`, or else its place, from 0."""
    name = entry.get("name") if isinstance(entry, dict) else None
    return name if isinstance(name, str) else str(index)


def _model(given: dict[str, Any], name: str) -> type[Job]:
    kind = given.get("kind")
    if kind is None:
        raise InputError(
            f'{name}: kind is missing; begin with a line such as kind = "sweep" '
            f"(known: {', '.join(KINDS)})"
        )
    if not isinstance(kind, str) or kind not in KINDS:
        raise InputError(f"{name}: unknown kind {kind!r}; {suggest(kind, KINDS)}")
    model: type[Job] = resolve_name(KINDS[kind])
    return model


def _locate(error: ErrorDetails, given: Any) -> tuple[str, Any]:
    """The dotted key of an error, without pydantic's own steps, and what stands there."""
    keys, node = [], given
    for step in error["loc"]:
        if isinstance(node, dict) and step in node:
            node = node[step]
            keys.append(str(step))
        elif isinstance(node, list) and isinstance(step, int) and step < len(node):
            node = node[step]
            if isinstance(node, dict | list):
                keys.append(entry_name(node, step))
    if error["type"] == "missing" and isinstance(error["loc"][-1], str):
        keys.append(error["loc"][-1])
    return ".".join(keys), node


def _mend_keys(
    errors: list[ErrorDetails], given: dict[str, Any], model: type[Settings]
) -> Iterator[str]:
    """Tell of each unknown key, and put the one that was probably meant in its place."""
    for error in errors:
        fault, (where, section) = error.get("ctx", {}).get("error"), _locate(error, given)
        if not isinstance(fault, UnknownKeyError) or not isinstance(section, dict):
            continue
        if fault.key not in section:  # a section that takes several forms fails once for each
            continue
        value = section.pop(fault.key)
        if fault.key in model.model_fields:
            given.setdefault(fault.key, value)
            yield f"{where}: {fault.key} belongs at the top, before the first section"
            continue
        if fault.meant:
            section.setdefault(fault.meant, value)
        yield _line(where, [error])


def _explain(errors: list[ErrorDetails], given: dict[str, Any]) -> Iterator[str]:
    by_key: dict[str, list[ErrorDetails]] = {}
    for error in errors:
        by_key.setdefault(_locate(error, given)[0], []).append(error)
    # A key that takes several forms fails once for each. The form that fits best goes deepest.
    parents = {key[: dot.start()] for key in by_key for dot in re.finditer(r"\.", key)}
    for key, group in by_key.items():
        if key not in parents:
            yield _line(key, [e for e in group if not e["type"].endswith("_type")] or group)


def _line(key: str, errors: list[ErrorDetails]) -> str:
    text = "; ".join(list(dict.fromkeys(map(_words, errors)))[:3])
    return f"{key}: {text}" if key else text


def _words(error: ErrorDetails) -> str:
    kind, value, limits = error["type"], error["input"], error.get("ctx", {})
    if kind == "missing":
        return "missing" if isinstance(error["loc"][-1], str) else "has too few entries"
    if kind in ("value_error", "assertion_error"):
        return str(limits["error"])
    if kind == "too_short":
        return f"should list at least {limits['min_length']}, not {len(value)}"
    if kind == "too_long":
        return f"should list at most {limits['max_length']}, not {len(value)}"
    words = re.sub(r"^\w+ (?=should)|, (unable to|got a) .*", "", error["msg"])
    words = "should be a section" if kind == "model_type" else words.replace("valid tuple", "list")
    shown = "a section" if isinstance(value, dict) else repr(value)
    return f"{words}, not {shown if len(shown) <= 40 else shown[:37] + '...'}"


def _truths_taken_as_numbers(given: Any, valid: Any, key: str) -> Iterator[str]:
    """pydantic reads `smoothing = true` as 1."""
    if isinstance(valid, list | tuple) and valid:
        for index, entry in enumerate(given if isinstance(given, list) else [given]):
            named = isinstance(given, list) and isinstance(entry, dict)
            below = f"{key}.{entry_name(entry, index)}" if named else key
            yield from _truths_taken_as_numbers(entry, valid[min(index, len(valid) - 1)], below)
    elif isinstance(given, dict):
        for name, inner in given.items():
            below = f"{key}.{name}".lstrip(".")
            yield from _truths_taken_as_numbers(inner, getattr(valid, str(name), None), below)
    elif isinstance(given, bool) and type(valid) in (int, float):
        yield f"{key}: should be a number, not {str(given).lower()}"
