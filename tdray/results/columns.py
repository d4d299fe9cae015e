"""The types and the columns that many tables share."""

from collections.abc import Callable
from functools import partial

import pyarrow as pa

from tdray.results.schema import Table

TEXT, WHOLE, REAL, FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()

TD_COLUMNS = [
    ("learning_rate", REAL),
    ("decay", REAL),  # update n, from 1, has the rate learning_rate x n^-decay
    ("batch_size", WHOLE),
    ("discount", REAL),
    ("episode_length", WHOLE),
    ("updates", WHOLE),
]


def table(name: str, description: str, /, **columns: pa.DataType) -> Table:
    """Return the declaration of a table with these columns, in order."""
    return Table(name, pa.schema(columns), description)


def keyed_by(**keys: pa.DataType) -> Callable[..., Table]:
    """Return a `table` whose tables begin with the columns `keys`."""
    return partial(table, **keys)
