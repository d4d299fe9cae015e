"""How an experiment declares its tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

Rows: TypeAlias = Any  # a pyarrow.Table, or a mapping from column name to values


def _flat(values: Any, kind: pa.DataType) -> tuple[pa.Array, tuple[int, ...]]:
    """A column as a flat array of the type `kind`, and the shape that it had."""
    if isinstance(values, np.ndarray) and pa.types.is_list(kind):
        lists = pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[-1])
        return lists.cast(kind), values.shape[:-1]
    if isinstance(values, np.ndarray):
        flat, shape = pa.array(values.ravel(), kind), values.shape
    elif isinstance(values, list | tuple | range | pa.Array | pa.ChunkedArray):
        flat, shape = pa.array(values, kind), (len(values),)
    else:
        flat, shape = pa.array([values], kind), ()
    if pa.types.is_floating(kind):
        numbers = flat.to_numpy(zero_copy_only=False)
        if not (finite := np.isfinite(numbers)).all():
            flat = pa.array(numbers, mask=~finite)
    return flat, shape


@dataclass(frozen=True)
class Table:
    """A table's name, its columns and what it holds."""

    name: str
    schema: pa.Schema
    description: str
    defaults: Mapping[str, object] = field(default_factory=dict, compare=False)  # see `widen`

    def describe(self) -> dict[str, Any]:
        """Its entry in the manifest."""
        columns = {each.name: str(each.type) for each in self.schema}
        return {"description": self.description, "columns": columns}

    def build(
        self, *parts: Mapping[str, Any] | Sequence[Mapping[str, Any]], **key: Any
    ) -> pa.Table:
        """Return the `parts`, one after another, as Arrow rows of this table.

        A part is a list of rows, or a mapping of columns that broadcast as in NumPy. So a lone
        value fills its column, and in a column of lists an array's last axis is the list.
        `key` holds the columns that all parts share.

        A number that is not finite is stored as null, and so is a column that is not given.
        """
        built = [self._part(part, key) for part in parts if len(part)]
        return pa.concat_tables(built) if built else self.schema.empty_table()

    def _part(self, part: Any, key: Mapping[str, Any]) -> pa.Table:
        if not isinstance(part, Mapping):
            part = {name: [row.get(name) for row in part] for name in set().union(*part)}
        given = {**key, **part}
        if unknown := given.keys() - self.schema.names:
            raise ValueError(f"table {self.name!r} has no columns {sorted(unknown)}")
        columns = [_flat(given.get(each.name), each.type) for each in self.schema]
        shape = np.broadcast_shapes(*(own for _, own in columns))
        arrays = [
            flat
            if own == shape
            else flat.take(np.broadcast_to(np.arange(len(flat)).reshape(own), shape).ravel())
            for flat, own in columns
        ]
        return pa.table(arrays, schema=self.schema)

    def conform(self, rows: Rows) -> pa.Table:
        """`rows` with exactly the declared columns and types. An empty mapping is no rows."""
        if isinstance(rows, pa.Table) and rows.schema == self.schema:
            return rows
        given = list(rows) if isinstance(rows, Mapping) else rows.column_names
        if not given:
            return self.schema.empty_table()
        if sorted(given) != sorted(self.schema.names):
            raise ValueError(
                f"table {self.name!r} has the columns {self.schema.names}, but was given {given}"
            )
        if isinstance(rows, Mapping):
            return self.build(rows)
        return rows.select(self.schema.names).cast(self.schema)

    def widen(self, stored: pa.Table) -> pa.Table:
        """`stored`, with the declared columns that it lacks: their `defaults`, or else null."""
        for column in self.schema:
            if column.name not in stored.column_names:
                default = pa.scalar(self.defaults.get(column.name), column.type)
                stored = stored.append_column(column, pa.repeat(default, len(stored)))
        extra = [name for name in stored.column_names if name not in self.schema.names]
        return stored.select(self.schema.names + extra)


@dataclass(frozen=True)
class Ledger:
    """Tables that grow a unit at a time: a learner, an evolution, a recording.

    The string column `key` names the unit in every table. A unit exists once its row in `commit`
    does. If that row's `status` is "failed", the next run forgets the unit and so tries it again.
    """

    commit: Table
    key: str
    members: tuple[Table, ...] = ()

    @property
    def tables(self) -> tuple[Table, ...]:
        """In the order in which they are written."""
        return (*self.members, self.commit)

    def build(self, parts: Mapping[str, Any], **key: Any) -> dict[str, pa.Table]:
        """Return `Table.build` of each table's part, with those columns of `key` that it has."""
        tables = {table.name: table for table in self.tables}
        return {
            name: tables[name].build(
                part, **{k: key[k] for k in key.keys() & tables[name].schema.names}
            )
            for name, part in parts.items()
        }
