"""Tidying a ledger's parts. The driver may be killed between any two steps of it."""

from collections.abc import Callable, Iterator

import pyarrow as pa

from tdray.results.batches import Batch, Listing
from tdray.results.folder import Folder
from tdray.results.parquet import DamagedPart, part_size, read_part, write_part
from tdray.results.schema import Ledger

MERGED_VALUES = 8_000_000  # the most in a merged batch, which must fit in the driver's memory
MERGE_FROM = 8  # fewer small batches than this are not worth rewriting


def recover(folder: Folder, ledger: Ledger, note: Callable[[str], None]) -> dict[Batch, int]:
    """Remove orphaned, superseded, failed and damaged batches. Gives the sizes of the others."""
    listing = Listing(folder)
    committed = set(listing.committed)
    whole = {}
    for batch in sorted(listing.sizes):
        if batch.commit != ledger.commit.name:
            continue
        if batch in committed and not batch.failed:
            try:
                whole[batch] = _size(folder, ledger, batch)
                continue
            except DamagedPart as damage:
                note(f"{damage.fault}: its batch goes to damaged/, and is computed anew")
                _set_aside(folder, [batch.part(table) for table in listing.sizes[batch]])
        remove(folder, ledger, batch)
    return whole


def remove(folder: Folder, ledger: Ledger, batch: Batch) -> None:
    for table in reversed(ledger.tables):  # the commit first, which hides the rest
        folder.delete(batch.part(table.name))


def merge_small(folder: Folder, ledger: Ledger, sizes: dict[Batch, int]) -> None:
    """Join neighbouring batches, since many small files are slow to query. Updates `sizes`."""
    groups = [group for group in _neighbours(sizes) if len(group) > 1]
    if sum(map(len, groups)) < MERGE_FROM:
        return
    for group in groups:
        merged = Batch(ledger.commit.name, group[0].first, group[-1].last)
        for table in ledger.tables:
            parts = [read_part(folder, batch.part(table.name)) for batch in group]
            write_part(folder, merged.part(table.name), pa.concat_tables(parts).cast(table.schema))
        sizes[merged] = sum(sizes.pop(batch) for batch in group)
        for batch in group:
            remove(folder, ledger, batch)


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


def _size(folder: Folder, ledger: Ledger, batch: Batch) -> int:
    return sum(part_size(folder, batch.part(table.name)) for table in ledger.tables)


def _set_aside(folder: Folder, names: list[str]) -> None:
    for name in names:
        folder.write(f"damaged/{name.removeprefix('tables/')}", folder.read(name) or b"")
