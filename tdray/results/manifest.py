"""`tdray.json`: what a results folder holds, and how it came about."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

from tdray.core.errors import InputError
from tdray.results.batches import Batch, Listing
from tdray.results.folder import Folder

FORMAT_VERSION = 1
MANIFEST = "tdray.json"
JOB = "job.json"
SPARE = "spare"  # the folder of second copies


@dataclass
class Manifest:
    """The contents of `tdray.json`."""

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
        """From `tdray.json`, or else from its spare copy. None if neither is there and whole."""
        for stored in read_copies(folder, MANIFEST):
            if stored.get("format", FORMAT_VERSION) != FORMAT_VERSION:
                raise InputError(
                    f"{folder.location()} is in results format {stored['format']}, and this tdray "
                    f"reads format {FORMAT_VERSION}: open it with the tdray that wrote it"
                )
            if stored.keys() == vars(cls()).keys() and _holds_together(stored):
                return cls(**stored)
        return None

    def write(self, folder: Folder) -> None:
        """Write it, and its spare copy."""
        write_copies(folder, MANIFEST, vars(self))

    @property
    def settled(self) -> bool:
        """Whether every run has finished."""
        return {run["state"] for run in self.runs} == {"finished"}

    def commits(self, table: str) -> list[str]:
        """The tables whose batches have a part in `table`."""
        return [name for name, members in self.ledgers.items() if table in members] or [table]

    def parts(self, table: str, listing: Listing) -> Iterator[tuple[Batch, str]]:
        """The files without which `table` is not whole, whether or not they are there."""
        for commit in self.commits(table):
            yield from ((batch, batch.part(table)) for batch in listing.of(commit))
            lost = [batch for batch in listing.lost if batch.commit == commit]
            if not lost and not listing.of(commit):  # even a table without rows has a part
                lost = [Batch(commit)]
            yield from ((batch, batch.part(commit)) for batch in lost)

    def forget(self, commit: str) -> None:
        """Drop a derived table, or a ledger with the members that no other shares."""
        for table in (commit, *self.ledgers.pop(commit, ())):
            if self.commits(table) == [table]:
                self.tables.pop(table, None)


def _holds_together(stored: dict[str, Any]) -> bool:
    members = (name for commit, more in stored["ledgers"].items() for name in (commit, *more))
    return (
        all(name in stored["tables"] for name in members)
        and all(table.keys() >= {"description", "columns"} for table in stored["tables"].values())
        and all(run.keys() >= {"state", "devices"} for run in stored["runs"])
    )


def read_copies(folder: Folder, name: str) -> Iterator[dict[str, Any]]:
    """A JSON file and then its spare copy, leaving out what is missing or is no JSON."""
    for copy in (name, f"{SPARE}/{name}"):
        with suppress(ValueError, TypeError):
            yield dict(json.loads(folder.read(copy) or b""))


def write_copies(folder: Folder, name: str, value: object) -> None:
    """Write `value` as a JSON file, and as a spare copy of it."""
    data = json.dumps(value, indent=1).encode()
    for copy in (name, f"{SPARE}/{name}"):
        folder.write(copy, data)
