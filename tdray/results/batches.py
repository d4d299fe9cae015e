"""Which part files count, and which ought to be there.

A flush writes one batch: a part of the same name in each table of a ledger, the commit table's
last. So a part counts once its twin in the commit table exists. A merged batch is named for the
range of those that it replaces. A derived table is one batch, and its own commit.

A lost commit part would look like a flush that never ended, so `commits.json` names the commit
parts too: each after it is written, and no longer before it is removed.
"""

import json
import re
from collections.abc import Iterable
from typing import NamedTuple

from tdray.results.folder import Folder

COMMITS = "commits.json"
_PART = re.compile(r"tables/(\w+)/(\w+)-(\d+)-(\d+)(-failed)?\.parquet")


class Batch(NamedTuple):
    """The parts of one flush, or of the flushes `first` to `last` once they are merged."""

    commit: str  # the name of the commit table
    first: int = 0
    last: int = 0
    failed: bool = False  # failed units are kept apart, so that forgetting them rewrites nothing

    def part(self, table: str) -> str:
        """The file name of its part in `table`."""
        mark = "-failed" if self.failed else ""
        return f"tables/{table}/{self.commit}-{self.first:06}-{self.last:06}{mark}.parquet"

    def replaces(self, other: "Batch") -> bool:
        """Whether `other` was merged into this one."""
        same_ledger = self.commit == other.commit and not self.failed and not other.failed
        return same_ledger and self.first <= other.first and other.last <= self.last


class Listing:
    """The parts of a folder at one moment.

    Args:
        settled: Whether every run has finished. Those leave no part that is not committed, so
            even without the record a lone member shows that its commit part is lost.
    """

    def __init__(self, folder: Folder, settled: bool = False) -> None:
        recorded = _read_commits(folder)  # first, since a driver writes it last
        # A listing that a flush overtakes could hold a commit without its members.
        earlier, self.files = None, folder.files("tables")
        while earlier is None or earlier.keys() != self.files.keys():
            earlier, self.files = self.files, folder.files("tables")
        self.tables: dict[Batch, list[str]] = {}  # those in which each batch has a part
        for match in filter(None, map(_PART.fullmatch, self.files)):
            self.tables.setdefault(_batch(match), []).append(match[1])
        written = [batch for batch, found in self.tables.items() if batch.commit in found]
        self.committed = _without_merged(written)
        if recorded is None:  # as in a folder of 0.1.0
            tidy = len(written) == len(self.committed) and not any(b.failed for b in self.tables)
            recorded = set(self.tables) if settled and tidy else set()
        self.lost = [  # committed once, but the commit part is gone
            batch
            for batch in sorted(recorded.difference(self.committed))
            if not any(merged.replaces(batch) for merged in self.committed)
        ]

    def of(self, commit: str) -> list[Batch]:
        """The committed batches of the ledger whose commit table is `commit`."""
        return [batch for batch in self.committed if batch.commit == commit]

    def has_units(self) -> bool:
        """Whether any unit that did not fail was ever committed."""
        return any(batch.last and not batch.failed for batch in (*self.committed, *self.lost))


class Commits:
    """The driver's side of `commits.json`."""

    def __init__(self, folder: Folder, batches: Iterable[Batch]) -> None:
        self._folder = folder
        self._write(set(batches))

    def of(self, commit: str) -> list[Batch]:
        """The recorded batches of the ledger whose commit table is `commit`."""
        return sorted(batch for batch in self._batches if batch.commit == commit)

    def change(self, add: Iterable[Batch] = (), drop: Iterable[Batch] = ()) -> None:
        """Record that batches were committed or removed, in one write."""
        if (changed := self._batches.difference(drop).union(add)) != self._batches:
            self._write(changed)

    def _write(self, batches: set[Batch]) -> None:
        names = [batch.part(batch.commit) for batch in sorted(batches)]
        self._folder.write(COMMITS, json.dumps(names, indent=1).encode())
        self._batches = batches


def _read_commits(folder: Folder) -> set[Batch] | None:
    """None if the record is missing or damaged; the next run writes it anew."""
    try:
        matches = [_PART.fullmatch(name) for name in json.loads(folder.read(COMMITS) or b"")]
    except (ValueError, TypeError):
        return None
    return {_batch(match) for match in matches if match}


def _batch(match: re.Match[str]) -> Batch:
    return Batch(match[2], int(match[3]), int(match[4]), bool(match[5]))


def _without_merged(batches: Iterable[Batch]) -> list[Batch]:
    kept: list[Batch] = []
    reach: dict[str, int] = {}
    for batch in sorted(batches, key=lambda b: (b.commit, b.first, -b.last)):
        if batch.failed:
            kept.append(batch)
        elif batch.last > reach.get(batch.commit, -1):
            kept.append(batch)
            reach[batch.commit] = batch.last
    return kept
