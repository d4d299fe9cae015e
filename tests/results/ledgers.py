"""A small ledger whose rows follow from their ids, so that any mix-up shows."""

import pyarrow as pa

from tdray.results.schema import Ledger, Table

UNITS = Table("units", pa.schema([("id", pa.string()), ("status", pa.string())]), "One a unit.")
POINTS = Table(
    "points", pa.schema([("id", pa.string()), ("n", pa.int64()), ("y", pa.float64())]), "Three."
)
TOTALS = Table("totals", pa.schema([("count", pa.int64())]), "Derived.")
LEDGER = Ledger(UNITS, "id", (POINTS,))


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
