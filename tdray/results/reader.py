"""Anyone's side of a results folder. Local queries need DuckDB alone, which imports quickly."""

import glob
import re
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import duckdb

from tdray.errors import InputError
from tdray.results.batches import Batch, Listing
from tdray.results.folder import Folder
from tdray.results.manifest import JOB, MANIFEST, Manifest, read_json

if TYPE_CHECKING:
    import pyarrow as pa

T = TypeVar("T")
Parameters: TypeAlias = Sequence[object] | Mapping[str, object] | None

_FETCHED_ROWS = 10_000


class Results:
    """The committed rows of a job. Each call sees the folder as it is then, mid-run too."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self.location = folder.location()
        self._read_manifest()  # refuses a folder without results now, not at the first query

    def __repr__(self) -> str:
        return f"<Results at {self.location}: {', '.join(self.tables)}>"

    @property
    def manifest(self) -> Manifest:
        """The format version, input hashes, table descriptions, and each run's packages."""
        return self._read_manifest()

    @property
    def tables(self) -> list[str]:
        return sorted(self.manifest.tables)

    @property
    def job(self) -> dict[str, Any]:
        """The latest job that ran here, with every default filled in."""
        return read_json(self._folder, JOB) or {}

    @property
    def summary(self) -> str:
        return self.manifest.summary

    @property
    def state(self) -> str:
        """Of the latest run: running, finished, failed, interrupted or killed."""
        alive = self._folder.locked()
        state: str = next((run["state"] for run in reversed(self.manifest.runs)), "running")
        return "killed" if state == "running" and not alive else state

    @property
    def report(self) -> str:
        return self._folder.location("report.html")

    def table(self, name: str) -> "pa.Table":
        """Every row of a table, in the order of their arrival."""
        import pyarrow as pa

        from tdray.results.parquet import read_part
        from tdray.settings import suggest

        if name not in self.tables:
            raise InputError(f"{self.location} has no table {name!r}; {suggest(name, self.tables)}")
        return self._reading(
            lambda parts: pa.concat_tables([read_part(self._folder, part) for part in parts[name]])
        )

    def sql(self, query: str, parameters: Parameters = None) -> "pa.Table":
        """The answer to a DuckDB SELECT. Pass values as `?` or `$name` parameters."""
        return self._reading(
            lambda parts: self._cursor(query, parts).sql(query, params=parameters).to_arrow_table()
        )

    def rows(self, query: str) -> tuple[list[str], Iterator[tuple[Any, ...]]]:
        """`sql` as column names and a stream of tuples, for answers of any size."""
        answer = self._reading(lambda parts: self._cursor(query, parts).execute(query))

        def stream() -> Iterator[tuple[Any, ...]]:
            try:
                while fetched := answer.fetchmany(_FETCHED_ROWS):
                    yield from fetched
            except duckdb.Error as error:
                raise InputError(f"the query failed: {error}") from error

        return [column[0] for column in answer.description], stream()

    def save(self, name: str, data: bytes) -> str:
        """Write a file such as "figures/curves.pdf" beside the tables, and say where it is."""
        self._folder.write(name, data)
        return self._folder.location(name)

    def saved(self, name: str) -> bytes | None:
        """What `save` wrote under that name, if anything."""
        return self._folder.read(name)

    def discard(self, name: str) -> None:
        """Remove a file that `save` wrote."""
        self._folder.delete(name)

    def verify(self) -> None:
        """Raises InputError, naming it, if a part of any table is truncated or missing."""
        from tdray.results.parquet import part_size

        for names in self._parts().values():
            for name in names:
                part_size(self._folder, name)

    def _read_manifest(self) -> Manifest:
        manifest = Manifest.read(self._folder)
        if manifest is None:
            raise InputError(f"{self.location} holds no tdray results: it has no {MANIFEST}")
        return manifest

    def _parts(self) -> dict[str, list[str]]:
        manifest, listing = self.manifest, Listing(self._folder)
        return {
            table: [b.part(table) for name in manifest.commits(table) for b in listing.of(name)]
            or [Batch(table).part(table)]  # all are lost, which reading this reports
            for table in manifest.tables
        }

    def _reading(self, read: Callable[[dict[str, list[str]]], T]) -> T:
        parts, retried = self._parts(), False
        while True:
            try:
                return read(parts)
            except (duckdb.Error, InputError, OSError, ValueError) as error:
                earlier, parts = parts, self._parts()
                if any(set(names) - set(parts.get(t, ())) for t, names in earlier.items()):
                    continue  # a driver merged or removed parts meanwhile
                if not retried:
                    retried = True
                    continue  # or replaced a derived table between two reads of its part
                if isinstance(error, InputError):
                    raise
                if not isinstance(error, duckdb.ProgrammingError) or "parquet" in str(error):
                    self.verify()
                raise InputError(f"the query failed: {error}") from error

    @cached_property
    def _database(self) -> duckdb.DuckDBPyConnection:
        return duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "python_enable_replacements": False,
                "temp_directory": f"{tempfile.gettempdir()}/tdray-{uuid.uuid4().hex}",
            }
        )

    def _cursor(self, query: str, parts: dict[str, list[str]]) -> duckdb.DuckDBPyConnection:
        """A connection on which `query` may run."""
        cursor = self._database.cursor()
        _refuse_writes(cursor, query)
        # A derived table is replaced under the same name, faster than the cache can tell.
        cursor.execute("set enable_external_file_cache = false; set enable_progress_bar = false")
        for table, names in _mentioned(query, parts).items():
            paths = [self._folder.path(name) for name in names]
            if self._folder.filesystem is None:
                files = ", ".join(_quoted(glob.escape(path)) for path in paths)
                cursor.execute(
                    f'create temporary view "{table}" as '
                    f"from read_parquet([{files}], hive_partitioning = false)"
                )
            else:  # DuckDB's own S3 extension is downloaded at first use
                from pyarrow.dataset import dataset

                cursor.register(table, dataset(paths, filesystem=self._folder.filesystem))
        return cursor


def _mentioned(query: str, parts: dict[str, list[str]]) -> dict[str, list[str]]:
    """Opening a table costs time, so only those that the query may name; for SHOW TABLES, all."""
    words = set(re.findall(r"\w+", query.lower()))
    return {table: names for table, names in parts.items() if table in words} or parts


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _refuse_writes(cursor: duckdb.DuckDBPyConnection, query: str) -> None:
    kinds = [statement.type.name for statement in cursor.extract_statements(query)]
    # A PIVOT is MULTI. A COPY can stand inside either kind, and is their only way to write a file.
    copies = any(
        kind.name == "keyword" and re.match(rb"(?i)copy\b", query.encode()[start : start + 5])
        for start, kind in duckdb.tokenize(query)
    )
    if copies or kinds not in (["SELECT"], ["MULTI"]):
        raise InputError("results are read-only: give one SELECT statement")
