"""From a job file, a dict or a job object, with any overrides, to a validated job."""

import json
import os
import re
import tomllib
import unicodedata
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from tdray.app.validation import copy_nesting, entry_name, validate
from tdray.core.errors import InputError
from tdray.core.settings import suggest
from tdray.experiments.base import Job

JobSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | Job
Overrides: TypeAlias = Mapping[str, Any] | Iterable[str]

MAX_JOB_BYTES = 32 * 2**20
_WINDOWS_PATH = re.compile(r'(?m)^[^#\n]*?= *("[^"\n]{0,500}\\[^"\n]{0,500}\.[a-z]{3,7}")')


def load_job(source: JobSource, overrides: Overrides = ()) -> Job:
    """The validated job, whose inputs are not read yet. Raises InputError.

    `overrides` maps dotted keys to values, or lists them as `--set` takes them: "td.updates=1000".
    """
    if isinstance(source, Job) and not overrides:
        return source
    name, folder = "the job", Path()
    if isinstance(source, Job):
        given = source.model_dump(exclude_unset=True, context={"input": lambda same: same})
    elif isinstance(source, Mapping):
        given = copy_nesting(source)
    else:
        name, path = os.fspath(source), Path(source).expanduser()
        given, folder = _read(path, name), path.parent
    for key, value in _pairs(overrides):
        _override(given, key, copy_nesting(value))
    return validate(given, name, folder)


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
    # TOML would read "data\new.npy" as a name with a line break in it.
    if form == "TOML" and (slash := _WINDOWS_PATH.search(text)):
        raise InputError(f"{name}: write {slash[1]} with forward slashes")
    try:
        return dict(json.loads(text) if form == "JSON" else tomllib.loads(text))
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{name}: not valid {form}: {error}{_quote_line(text, error)}") from error


def _quote_line(text: str, error: Exception) -> str:
    place = re.search(r"line (\d+),? column (\d+)", str(error))
    if place is None:
        return ""
    line = text.split("\n")[int(place[1]) - 1]
    culprit = line[int(place[2]) - 1 :][:1]
    # Curly quotes and no-break spaces come with pasted text, and look like the right thing.
    hint = "" if culprit.isascii() else f"\nRetype the {unicodedata.name(culprit, 'line').lower()}."
    return f"\n    {line.strip()[:120]}{hint}"


def _pairs(overrides: Overrides) -> Iterable[tuple[str, Any]]:
    if isinstance(overrides, Mapping):
        return overrides.items()
    return map(_parse_override, [overrides] if isinstance(overrides, str) else overrides)


def _parse_override(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not (key and equals and value):
        raise InputError(f"--set {text}: should be KEY=VALUE, such as td.updates=1000")
    for toml in (value, f"[{value}]"):  # zsh would take a list's brackets for a pattern
        with suppress(tomllib.TOMLDecodeError):
            return key, tomllib.loads(f"value = {toml}")["value"]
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
            places |= {entry_name(entry, index): index for index, entry in enumerate(node)}
            if part in places:
                place = places[part]
            elif len(node) == 1:  # a lone [[section]] needs no name
                node = node[0]
            else:
                raise InputError(
                    f"--set {key}: {parent} is a list, so say which entry, by name or number; "
                    f"{suggest(part, places)}"
                )
        if isinstance(node, dict):
            node[part] = {} if node.get(part) is None else node[part]
        elif isinstance(place, str):
            raise InputError(f"--set {key}: {parent} is a value, not a section")
        if depth == len(parts) - 1:
            node[place] = value
        node = node[place]
