"""A small ledger whose rows follow from their ids, so that any mix-up shows."""

import numpy as np
import pyarrow as pa

import tdray
from tdray.results.location import open_folder
from tdray.results.parquet import read_part
from tdray.results.schema import Ledger, Table

UNITS = Table("units", pa.schema([("id", pa.string()), ("status", pa.string())]), "One a unit.")
POINTS = Table(
    "points", pa.schema([("id", pa.string()), ("n", pa.int64()), ("y", pa.float64())]), "Three."
)
TOTALS = Table("totals", pa.schema([("count", pa.int64())]), "Derived.")
LEDGER = Ledger(UNITS, "id", (POINTS,))
IDS = list("abcde")


def rows(*ids, failed=()):
    return {
        "units": {"id": list(ids), "status": ["failed" if i in failed else "ok" for i in ids]},
        "points": {
            "id": [unit for unit in ids for _ in range(3)],
            "n": [0, 1, 2] * len(ids),
            "y": [0.4, 1, 2] * len(ids),
        },
    }


def stored(results):
    """The ids in a folder, once it is checked that each is there once and whole."""
    if "units" not in results.tables:
        return []
    ids = sorted(results.table("units")["id"].to_pylist())
    assert len(set(ids)) == len(ids)
    assert results.sql("from points order by id, n").to_pydict() == rows(*ids)["points"]
    return ids


def work(store, failing=(), added=None, flushed=None):
    """A run that stores IDS in three batches. It lists those that it has added, and flushed."""
    done = store.resume(LEDGER)
    for group in (IDS[:2], IDS[2:4], IDS[4:]):
        if missing := [unit for unit in group if unit not in done]:
            store.save_checkpoint(missing[0], {"x": np.ones(1)})
            store.add(LEDGER, rows(*missing, failed=failing))
            if added is not None:
                added += missing
            store.drop_checkpoint(missing[0])
            store.flush()
            if flushed is not None:
                flushed += missing
    store.replace(TOTALS, {"count": [len(IDS)]})
    store.finish("done", [])


def assert_undisturbed(location):
    assert stored(tdray.open_results(location)) == IDS
    folder = open_folder(location)
    for table, count in (("units", 5), ("points", 15), ("totals", 1)):  # as any other reader sees
        parts = folder.files(f"tables/{table}")
        assert sum(len(read_part(folder, part)) for part in parts) == count
        assert not any("failed" in part for part in parts)
