"""Which part files count, told from their names alone.

A flush writes one batch: a part of the same name in each table of a ledger, the commit table's
last. So a part counts once its twin in the commit table exists. A merged batch is named for the
range of those that it replaces. A derived table is one batch, and its own commit.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from tdray.results.folder import Folder

_PART = re.compile(r"tables/(\w+)/(\w+)-(\d+)-(\d+)(-failed)?\.parquet")


class Batch(NamedTuple):
    commit: str  # the name of the commit table
    first: int = 0
    last: int = 0
    failed: bool = False  # failed units are kept apart, so that forgetting them rewrites nothing

    def part(self, table: str) -> str:
        mark = "-failed" if self.failed else ""
        return f"tables/{table}/{self.commit}-{self.first:06}-{self.last:06}{mark}.parquet"


class Listing:
    """The parts of a folder at one moment."""

    def __init__(self, folder: Folder) -> None:
        # A listing that a flush overtakes could hold a commit without its members.
        earlier, files = None, folder.files("tables")
        while earlier is None or earlier.keys() != files.keys():
            earlier, files = files, folder.files("tables")
        self.sizes: dict[Batch, dict[str, int]] = {}  # bytes, by batch and table
        for name, size in files.items():
            if match := _PART.fullmatch(name):
                batch = Batch(match[2], int(match[3]), int(match[4]), bool(match[5]))
                self.sizes.setdefault(batch, {})[match[1]] = size
        self.committed = _without_merged(b for b, parts in self.sizes.items() if b.commit in parts)

    def of(self, commit: str) -> list[Batch]:
        return [batch for batch in self.committed if batch.commit == commit]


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
