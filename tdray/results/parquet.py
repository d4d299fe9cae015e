"""One Parquet part, to and from a folder."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from tdray.errors import InputError
from tdray.results.folder import Folder


class DamagedPart(InputError):
    def __init__(self, folder: Folder, name: str) -> None:
        self.fault = f"{folder.location(name)} is truncated, damaged or missing"
        super().__init__(f"{self.fault}; run the job again to compute its rows anew")


def write_part(folder: Folder, name: str, rows: pa.Table) -> None:
    sink = pa.BufferOutputStream()
    # Row groups are what DuckDB reads in parallel, and skips by their statistics.
    pq.write_table(rows, sink, row_group_size=250_000)
    folder.write(name, sink.getvalue().to_pybytes())


def read_part(folder: Folder, name: str, columns: list[str] | None = None) -> pa.Table:
    with _opened(folder, name) as part:
        return part.read(columns)


def part_size(folder: Folder, name: str) -> int:
    """Its number of values, from the footer, which is also the proof that the part is whole."""
    with _opened(folder, name) as part:
        return int(part.metadata.num_rows * part.metadata.num_columns)


@contextmanager
def _opened(folder: Folder, name: str) -> Iterator[pq.ParquetFile]:
    with folder.naming("read", name):
        try:
            with pq.ParquetFile(folder.path(name), filesystem=folder.filesystem) as part:
                yield part
        except (pa.ArrowInvalid, FileNotFoundError) as error:
            raise DamagedPart(folder, name) from error
