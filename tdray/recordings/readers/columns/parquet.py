"""Parquet files."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tdray.recordings.readers.base import whole
from tdray.recordings.readers.columns.base import Columns

CHUNK_VALUES = 4_000_000


class ParquetColumns(Columns):
    """The columns of a Parquet file."""

    def __init__(self, path: Path, name: str) -> None:
        self.path = path
        with whole(name, "Parquet"):
            schema = pq.read_schema(path)
            indices = (schema.pandas_metadata or {}).get("index_columns", [])
        super().__init__(name, list(schema.names))
        # pandas keeps a table's times in an index without a name.
        for column, field in enumerate(schema):
            timed = pa.types.is_temporal(field.type) or pa.types.is_floating(field.type)
            if timed and field.name == "__index_level_0__" and field.name in indices:
                self.names[column] = "index.time"
        self._stored = schema.names

    def read(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        names = [self._stored[column] for column in columns]
        with whole(self.name, "Parquet"), pq.ParquetFile(self.path) as file:
            for batch in file.iter_batches(CHUNK_VALUES // len(names), columns=names):
                arrays = [batch[name] for name in names]
                yield [
                    a.dictionary_decode() if pa.types.is_dictionary(a.type) else a for a in arrays
                ]
