"""Parquet files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from tdray.core.errors import InputError
from tdray.recordings.readers.base import ReadOptions
from tdray.recordings.readers.table import Table

BATCH_VALUES = 4_000_000


class Parquet(Table):
    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        try:
            with pq.ParquetFile(self.path) as file:
                yield file
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{self.name}: not a whole Parquet file") from error

    def header(self, options: ReadOptions) -> list[str]:
        with self._open() as file:
            return list(file.schema_arrow.names)

    def read(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        with self._open() as file:
            every = file.schema_arrow.names
            names = [every[column] for column in columns]
            for batch in file.iter_batches(BATCH_VALUES // len(names), columns=names):
                arrays = [batch[name] for name in names]
                yield [
                    a.dictionary_decode() if pa.types.is_dictionary(a.type) else a for a in arrays
                ]
