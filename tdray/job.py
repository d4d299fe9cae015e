"""From a job file, a dict or a job object, with any overrides, to a validated job."""

import json
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, TypeAlias

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from tdray.errors import InputError
from tdray.experiments.base import Job
from tdray.experiments.catalogue import KINDS
from tdray.settings import suggest

JobSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | Job
Overrides: TypeAlias = Mapping[str, Any] | Iterable[str]

MAX_JOB_BYTES = 32 * 2**20
_SHOWN_FAULTS = 10


def load_job(source: JobSource, overrides: Overrides = ()) -> Job:
    """Validate a job, without reading its inputs. Raises InputError.

    `overrides` maps dotted keys to values, or lists them as `--set` takes them: "td.updates=1000".
    """
    if isinstance(source, Job) and not overrides:
        return source
    name, folder = "the job", Path()
    if isinstance(source, Job):
        given = source.model_dump(exclude_unset=True, context={"input": lambda same: same})
    elif isinstance(source, Mapping):
        given = _copy(source)
    else:
        name, path = os.fspath(source), Path(source).expanduser()
        given, folder = _read(path, name), path.parent
    for key, value in _pairs(overrides):
        _override(given, key, _copy(value))
    return _validate(given, name, folder)


def _read(path: Path, name: str) -> dict[str, Any]:
    form = "JSON" if path.suffix.lower() == ".json" else "TOML"
    try:
        with path.open(encoding="utf-8-sig") as stream:
            text = stream.read(MAX_JOB_BYTES + 1)
    except OSError as error:
        raise InputError(f"{name}: cannot read the job file: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{name}: not UTF-8 text; save the job file as UTF-8") from error
    if len(text) > MAX_JOB_BYTES:
        raise InputError(f"{name}: a job file may hold {MAX_JOB_BYTES // 2**20} MiB at most")
    try:
        return dict(json.loads(text) if form == "JSON" else tomllib.loads(text))
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{name}: not valid {form}: {error}{_quote_line(text, error)}") from error


def _quote_line(text: str, error: Exception) -> str:
    place = re.search(r"line (\d+)", str(error))
    if place is None:
        return ""
    line = text.split("\n")[int(place[1]) - 1].strip()
    hint = ""
    if re.search(r'"[^"]*\\', line):
        hint = "\nWrite a path with forward slashes."
    elif re.search("[\u2018\u2019\u201c\u201d]", line):
        hint = '\nIt has curly quotes: write "straight" ones.'
    return f"\n    {line[:120]}{hint}"


def _copy(value: Any) -> Any:
    """The nesting alone: the caller's dict stays as it is, and arrays are not copied."""
    if isinstance(value, Mapping):
        return {key: _copy(inner) for key, inner in value.items()}
    return [_copy(inner) for inner in value] if isinstance(value, list | tuple) else value


def _pairs(overrides: Overrides) -> Iterable[tuple[str, Any]]:
    if isinstance(overrides, Mapping):
        return overrides.items()
    return map(_parse_override, [overrides] if isinstance(overrides, str) else overrides)


def _parse_override(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not (key and equals and value):
        raise InputError(f"--set {text}: should be KEY=VALUE, such as td.updates=1000")
    with suppress(tomllib.TOMLDecodeError):
        return key, tomllib.loads(f"value = {value}")["value"]
    if value[0] in "[{":
        raise InputError(f"--set {text}: not a valid TOML list or table")
    return key, value  # a word or a path, whose quotes the shell has taken


def _override(job: dict[str, Any], key: str, value: Any) -> None:
    node: Any = job
    parts = key.split(".")
    for depth, part in enumerate(parts):
        parent = ".".join(parts[:depth])
        place: int | str = part
        if isinstance(node, list):
            places = {str(index): index for index in range(len(node))}
            places |= {_name_of(item): i for i, item in enumerate(node) if _name_of(item)}
            if part not in places:
                raise InputError(
                    f"--set {key}: {parent} is a list, so name one of its entries, "
                    f"as in {parent}.0; {suggest(part, places)}"
                )
            place = places[part]
        elif isinstance(node, dict):
            node[part] = {} if node.get(part) is None else node[part]
        else:
            raise InputError(f"--set {key}: {parent} is a value, not a section")
        if depth == len(parts) - 1:
            node[place] = value
        node = node[place]


def _name_of(entry: Any) -> str:
    name = entry.get("name") if isinstance(entry, dict) else None
    return name if isinstance(name, str) else ""


def _validate(given: dict[str, Any], name: str, folder: Path) -> Job:
    kind = given.get("kind")
    if kind is None:
        raise InputError(f"{name}: kind is missing; before any section, write one of {_kinds()}")
    if not isinstance(kind, str) or kind not in KINDS:
        raise InputError(f"{name}: unknown kind {kind!r}; {suggest(kind, KINDS)}")
    model: type[Job] = resolve_name(KINDS[kind])
    faults: list[str] = []
    while True:
        try:
            job = model.model_validate(given, context={"folder": folder})
        except ValidationError as failure:
            errors = failure.errors(include_url=False)
            found = _explain(errors, given)
            # An unknown key hides the other faults of its section, so set it right and look again.
            if len(faults) < _SHOWN_FAULTS and (mended := _mend_keys(errors, given)):
                faults += _explain(mended, given)
                continue
            faults += found
        else:
            if not faults:
                return job
        raise InputError(_joined(name, faults))


def _kinds() -> str:
    return ", ".join(f'kind = "{kind}"' for kind in KINDS)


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
                keys.append(_name_of(node) or str(step))
    if error["type"] == "missing" and isinstance(error["loc"][-1], str):
        keys.append(error["loc"][-1])
    return ".".join(keys), node


def _mend_keys(errors: list[ErrorDetails], given: dict[str, Any]) -> list[ErrorDetails]:
    mended = []
    for error in errors:
        _, section = _locate(error, given)
        for key in list(section) if isinstance(section, dict) else []:
            if f"unknown key {key!r};" in error["msg"]:
                value = section.pop(key)
                if meant := re.search(r"did you mean '(\w+)'\?$", error["msg"]):
                    section.setdefault(meant[1], value)
                mended.append(error)
    return mended


def _explain(errors: list[ErrorDetails], given: dict[str, Any]) -> list[str]:
    by_key: dict[str, list[ErrorDetails]] = {}
    for error in errors:
        by_key.setdefault(_locate(error, given)[0], []).append(error)
    lines = []
    for key, group in by_key.items():
        # A key that takes several forms fails once for each. The form that fits says the most.
        fitting = [error for error in group if not error["type"].endswith("_type")]
        if fitting or not any(other.startswith(f"{key}.") for other in by_key):
            text = "; ".join(list(dict.fromkeys(map(_words, fitting or group)))[:3])
            lines.append(f"{key}: {text}" if key else text)
    return lines


def _words(error: ErrorDetails) -> str:
    if error["type"] == "missing":
        return "missing" if isinstance(error["loc"][-1], str) else "has too few entries"
    if error["type"] in ("value_error", "assertion_error"):
        return str(error["ctx"]["error"])
    if error["type"] in ("model_type", "is_instance_of", "model_attributes_type"):
        return f"should be a section, not {_shown(error['input'])}"
    if error["type"] in ("too_short", "too_long"):
        bound = error["ctx"].get("min_length")
        limit = f"at least {bound}" if bound else f"at most {error['ctx']['max_length']}"
        return f"should list {limit}, not {len(error['input'])}"
    words = re.sub(r"^\w+ (?=should)|, (unable to|got a) .*", "", error["msg"])
    return f"{words.replace('valid tuple', 'list')}, not {_shown(error['input'])}"


def _shown(value: Any) -> str:
    text = "a section" if isinstance(value, dict) else repr(value)
    return text if len(text) <= 40 else f"{text[:37]}..."


def _joined(name: str, faults: list[str]) -> str:
    if len(faults) == 1:
        return f"{name}: {faults[0]}"
    more = [f"and {len(faults) - _SHOWN_FAULTS} more"] if len(faults) > _SHOWN_FAULTS else []
    return "\n  ".join([f"{name} has {len(faults)} faults:", *faults[:_SHOWN_FAULTS], *more])
