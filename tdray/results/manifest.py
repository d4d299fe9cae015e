"""`tdray.json`: what a results folder holds, and how it came about."""

import json
from dataclasses import dataclass, field
from typing import Any, Self

from tdray.errors import InputError
from tdray.results.folder import Folder

FORMAT_VERSION = 1
MANIFEST = "tdray.json"
JOB = "job.json"


@dataclass
class Manifest:
    format: int = FORMAT_VERSION
    kind: str = ""
    summary: str = ""
    inputs: dict[str, str] = field(default_factory=dict)  # SHA-256, by name
    conditions: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, dict[str, Any]] = field(default_factory=dict)  # description, columns
    ledgers: dict[str, list[str]] = field(default_factory=dict)  # members, by commit table
    runs: list[dict[str, Any]] = field(default_factory=list)  # state, times, packages, devices

    @classmethod
    def read(cls, folder: Folder) -> Self | None:
        """None if the folder holds no results."""
        stored = read_json(folder, MANIFEST)
        if stored is None:
            return None
        if stored.get("format") != FORMAT_VERSION:
            raise InputError(
                f"{folder.location()} is in results format {stored.get('format')}, and this tdray "
                f"reads format {FORMAT_VERSION}: open it with the tdray that wrote it"
            )
        return cls(**stored)

    def write(self, folder: Folder) -> None:
        write_json(folder, MANIFEST, vars(self))

    def commits(self, table: str) -> list[str]:
        """The tables whose batches have a part in `table`."""
        return [name for name, members in self.ledgers.items() if table in members] or [table]


def read_json(folder: Folder, name: str) -> dict[str, Any] | None:
    data = folder.read(name)
    try:
        return None if data is None else dict(json.loads(data))
    except (ValueError, TypeError) as error:
        raise InputError(f"{folder.location(name)} is damaged: {error}") from error


def write_json(folder: Folder, name: str, value: object) -> None:
    folder.write(name, json.dumps(value, indent=1).encode())
