"""The types and the columns that many tables share."""

from collections.abc import Callable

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


def keyed_by(**keys: pa.DataType) -> Callable[..., Table]:
    """A maker of tables that begin with the columns `keys`."""

    def table(name: str, description: str, /, **columns: pa.DataType) -> Table:
        return Table(name, pa.schema(keys | columns), description)

    return table
