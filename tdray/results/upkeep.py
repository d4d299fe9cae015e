"""Merging a ledger's small parts. The driver may be killed between any two steps of it."""

from collections.abc import Iterator

import pyarrow as pa

from tdray.results.batches import Batch, Commits
from tdray.results.folder import Folder
from tdray.results.parquet import read_part, write_part
from tdray.results.repair import remove
from tdray.results.schema import Ledger

MERGED_VALUES = 8_000_000  # the most in a merged batch, which must fit in the driver's memory
MERGE_FROM = 8  # fewer small batches than this are not worth rewriting


def merge_small(folder: Folder, ledger: Ledger, commits: Commits, sizes: dict[Batch, int]) -> None:
    """Join neighbouring batches, since many small files are slow to query. Updates `sizes`."""
    groups = [group for group in _neighbours(sizes) if len(group) > 1]
    if sum(map(len, groups)) < MERGE_FROM:
        return
    for group in groups:
        merged = Batch(ledger.commit.name, group[0].first, group[-1].last)
        for table in ledger.tables:
            parts = [read_part(folder, batch.part(table.name)) for batch in group]
            write_part(folder, merged.part(table.name), pa.concat_tables(parts).cast(table.schema))
        commits.change(add=[merged], drop=group)
        sizes[merged] = sum(sizes.pop(batch) for batch in group)
        for batch in group:
            remove(folder, batch, [table.name for table in ledger.tables])


def _neighbours(sizes: dict[Batch, int]) -> Iterator[list[Batch]]:
    group: list[Batch] = []
    total = 0
    for batch in sorted(sizes):
        if total + sizes[batch] > MERGED_VALUES:
            yield group
            group, total = [], 0
        group.append(batch)
        total += sizes[batch]
    yield group
