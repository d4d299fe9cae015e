"""The types and the columns that many tables share."""

from collections.abc import Callable
from functools import partial

import pyarrow as pa

from tdray.results.schema import Table

TEXT, WHOLE, REAL, FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()


def table(
    name: str, description: str, /, **columns: pa.DataType | tuple[pa.DataType, object]
) -> Table:
    """Return the declaration of a table with these columns, in order.

    A column is a type, or a type and its value in rows that were stored before it existed.
    """
    pairs = {
        key: each if isinstance(each, tuple) else (each, None) for key, each in columns.items()
    }
    schema = pa.schema({key: kind for key, (kind, _) in pairs.items()})
    defaults = {key: value for key, (_, value) in pairs.items() if value is not None}
    return Table(name, schema, description, defaults)


def keyed_by(**keys: pa.DataType) -> Callable[..., Table]:
    """Return a `table` whose tables begin with the columns `keys`."""
    return partial(table, **keys)
