"""The types and the columns that many tables share."""

from collections.abc import Callable
from functools import partial

import pyarrow as pa

from tdray.results.schema import Table

TEXT, WHOLE, REAL, FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()
DIRECTION = TEXT, None  # "forward" or "backward" on a track, and null elsewhere


def table(
    name: str, description: str, /, **columns: pa.DataType | tuple[pa.DataType, object]
) -> Table:
    """Return the declaration of a table with these columns, in order.

    A column is a type, or a type and its value (or None) in rows from before it existed.
    """
    kinds = {key: each[0] if isinstance(each, tuple) else each for key, each in columns.items()}
    defaults = {key: each[1] for key, each in columns.items() if isinstance(each, tuple)}
    return Table(name, pa.schema(kinds), description, defaults)


def keyed_by(**keys: pa.DataType) -> Callable[..., Table]:
    """Return a `table` whose tables begin with the columns `keys`."""
    return partial(table, **keys)
