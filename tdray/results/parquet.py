"""One Parquet part, to and from a folder."""

import pyarrow as pa
import pyarrow.parquet as pq

from tdray.results import checksum
from tdray.results.folder import DamagedPart, Folder


def encoded(rows: pa.Table) -> bytes:
    """Plain Parquet, with its checksum among the footer's metadata."""
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(sink, rows.schema) as writer:
        # Row groups are what DuckDB reads in parallel, and skips by their statistics.
        writer.write_table(rows, row_group_size=250_000)
        writer.add_key_value_metadata({checksum.KEY: checksum.BLANK})
    return checksum.sealed(sink.getvalue().to_pybytes())


def decoded(data: bytes, columns: list[str] | None = None) -> pa.Table | None:
    """The rows of a part; None if it is damaged."""
    if checksum.matches(data) is False:
        return None
    try:
        return pq.ParquetFile(pa.BufferReader(data)).read(columns).replace_schema_metadata()
    except MemoryError:  # pyarrow's is an ArrowException too, and says nothing of the part
        raise
    except (pa.ArrowException, OSError, ValueError):  # from memory, so not the storage's fault
        return None


def write_part(folder: Folder, name: str, rows: pa.Table) -> None:
    """Write `rows` as the part `name`."""
    folder.write(name, encoded(rows))


def read_part(folder: Folder, name: str, columns: list[str] | None = None) -> pa.Table:
    """The rows of the part `name`. Raises DamagedPart."""
    rows = decoded(folder.read(name) or b"", columns)
    if rows is None:
        raise DamagedPart(folder, name)
    return rows


def part_size(folder: Folder, name: str) -> int:
    """The number of values in a whole part, from its footer alone."""
    with folder.naming("read", name, pa.ArrowInvalid):
        footer = pq.read_metadata(folder.path(name), filesystem=folder.filesystem)
    return int(footer.num_rows * footer.num_columns)


def part_schema(folder: Folder, name: str) -> pa.Schema:
    """The columns of a part, from its footer alone; none if that cannot be read."""
    try:
        return pq.read_schema(folder.path(name), filesystem=folder.filesystem)
    except (pa.ArrowException, OSError, ValueError):
        return pa.schema([])
