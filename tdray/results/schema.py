"""How an experiment declares its tables."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import pyarrow as pa

Rows: TypeAlias = Any  # a pyarrow.Table, or a mapping from column name to values


@dataclass(frozen=True)
class Table:
    name: str
    schema: pa.Schema
    description: str

    def describe(self) -> dict[str, Any]:
        """Its entry in the manifest."""
        columns = {field.name: str(field.type) for field in self.schema}
        return {"description": self.description, "columns": columns}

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
            rows = pa.table(dict(rows), schema=self.schema)
        return rows.select(self.schema.names).cast(self.schema)

    def widen(self, stored: pa.Table) -> pa.Table:
        """`stored`, with nulls in the declared columns that it lacks."""
        for column in self.schema:
            if column.name not in stored.column_names:
                stored = stored.append_column(column, pa.nulls(len(stored), column.type))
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
