"""Anyone's side of a results folder."""

import glob
import re
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import duckdb

from tdray.errors import InputError
from tdray.results.batches import Batch, Listing
from tdray.results.folder import Folder
from tdray.results.manifest import JOB, MANIFEST, Manifest, read_json

if TYPE_CHECKING:
    import pyarrow as pa

    from tdray.results.schema import Table

T = TypeVar("T")
Parameters: TypeAlias = Sequence[object] | Mapping[str, object] | None
Parts: TypeAlias = dict[str, list[str]]  # file names, by table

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

        declared = self._declared().get(name)
        if name not in self.tables:
            if declared is not None:
                return declared.schema.empty_table()
            raise InputError(f"{self.location} has no table {name!r}; {suggest(name, self.tables)}")
        stored = self._reading(
            lambda parts: pa.concat_tables([read_part(self._folder, part) for part in parts[name]])
        )
        return stored if declared is None else declared.widen(stored)

    def sql(self, query: str, parameters: Parameters = None) -> "pa.Table":
        """The answer to a DuckDB SELECT. Pass values as `?` or `$name` parameters."""

        def answer(parts: Parts) -> "pa.Table":
            cursor = self._cursor(query, parts, self._declared())
            return cursor.sql(query, params=parameters).to_arrow_table()

        return self._reading(answer)

    def rows(self, query: str) -> tuple[list[str], Iterator[tuple[Any, ...]]]:
        """`sql` as column names and a stream of tuples, for answers of any size."""

        def execute(parts: Parts) -> duckdb.DuckDBPyConnection:
            # The declarations need pyarrow, whose import would double the time of `tdray query`.
            with suppress(duckdb.BinderException, duckdb.CatalogException):
                return self._cursor(query, parts, {}).execute(query)
            return self._cursor(query, parts, self._declared()).execute(query)

        answer = self._reading(execute)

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

    def _declared(self) -> dict[str, "Table"]:
        from tdray.results.declared import declared_tables

        return declared_tables(self.manifest.kind)

    def _parts(self) -> Parts:
        manifest, listing = self.manifest, Listing(self._folder)
        return {
            table: [b.part(table) for name in manifest.commits(table) for b in listing.of(name)]
            or [Batch(table).part(table)]  # all are lost, which reading this reports
            for table in manifest.tables
        }

    def _reading(self, read: Callable[[Parts], T]) -> T:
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

    def _cursor(
        self, query: str, parts: Parts, declared: Mapping[str, "Table"]
    ) -> duckdb.DuckDBPyConnection:
        """A connection on which `query` may run."""
        cursor = self._database.cursor()
        _refuse_writes(cursor, query)
        # A derived table is replaced under the same name, faster than the cache can tell.
        cursor.execute("set enable_external_file_cache = false; set enable_progress_bar = false")
        # Opening a table costs time, so only those that the query may name; for SHOW TABLES, all.
        words = set(re.findall(r"\w+", query.lower()))
        stored = {name: table["columns"] for name, table in self.manifest.tables.items()}
        for table in words & {*parts, *declared} or parts:
            sources = []
            if table in declared and set(declared[table].schema.names) - set(stored.get(table, ())):
                # For the columns, or the whole table, added since these rows were stored.
                cursor.register(f"declared {table}", declared[table].schema.empty_table())
                sources.append(f'from "declared {table}"')
            if table in parts:
                sources.append(self._source(cursor, table, parts[table]))
            union = " union all by name ".join(sources)
            cursor.execute(f'create temporary view "{table}" as {union}')
        return cursor

    def _source(self, cursor: duckdb.DuckDBPyConnection, table: str, names: list[str]) -> str:
        """The SQL that reads those parts."""
        paths = [self._folder.path(name) for name in names]
        if self._folder.filesystem is None:
            files = ", ".join(_quoted(glob.escape(path)) for path in paths)
            return f"from read_parquet([{files}], hive_partitioning = false)"
        from pyarrow.dataset import dataset  # DuckDB's own S3 extension is downloaded at first use

        cursor.register(f"stored {table}", dataset(paths, filesystem=self._folder.filesystem))
        return f'from "stored {table}"'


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
