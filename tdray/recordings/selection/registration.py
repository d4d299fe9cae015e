"""A table of registered cells: which cell of each epoch is which."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from pydantic import NonNegativeInt, model_validator

from tdray.core.errors import InputError
from tdray.core.settings import Settings, optional, suggest
from tdray.recordings.readers import names as naming
from tdray.recordings.readers.base import whole
from tdray.recordings.readers.cells import NOISE, cell_id
from tdray.recordings.readers.epoch import open_columns
from tdray.recordings.readers.keys import Keys, ReadOptions
from tdray.recordings.readers.source import Source
from tdray.recordings.recording import Recording

Ids: TypeAlias = dict[str, dict[str, str]]  # by epoch and by a cell's name: its id in that epoch
Column: TypeAlias = list[str | None]

NAME_COLUMNS = ("cell", "id", "cellid", "name", "ucid", "globalid")
CELLREG_MATRIX = "cell_to_index_map"
NOT_FOUND = ("-1", "-1.0")
FIRST_HINT = (
    "If it counts cells from 1, as MATLAB and CellReg do, set registration = { file = ..., "
    "first = 1 }; if it gives the cells' own ids, which start at 0 here, set first = 0"
)


class _Table(NamedTuple):
    columns: dict[str, Column]  # by header, or by "0", "1", ... where there is none
    headed: bool


class Registration(Settings):
    """A recording's `registration`. A file, or arrays, may stand for `{ file = ... }`."""

    file: Source | None = None
    format: Literal["table", "cellreg", "roicat", "ids"] | None = None  # by default, by the file
    columns: dict[str, str | NonNegativeInt] | None = None  # by epoch: a header, or a place from 0
    first: Literal[0, 1] | None = optional()  # what a table calls an epoch's first cell

    @model_validator(mode="wrap")
    @classmethod
    def _file_alone(cls, given: Any, handler: Any) -> Any:
        keyed = isinstance(given, Mapping) and not cls.model_fields.keys().isdisjoint(given)
        return handler(given if keyed or isinstance(given, cls) else {"file": given})

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if self.format == "ids" and self.model_dump(exclude_none=True).keys() != {"format"}:
            raise ValueError('format = "ids" takes no other key')
        if self.format != "ids" and self.file is None:
            raise ValueError("'file' is missing")
        return self

    @property
    def _source(self) -> Source:
        assert self.file is not None
        return self.file

    def ids(self, epochs: Mapping[str, Recording]) -> Ids:
        """Return the registered cells of each epoch. Raises InputError."""
        if self.file is None:
            return {epoch: {cell: cell for cell in each.cells} for epoch, each in epochs.items()}
        form, table = self._read(list(epochs))
        if self.first is not None and form != "table":
            raise InputError(f"{self.file.name}: `first` does not apply to the format {form!r}")
        columns = self._columns_of(list(epochs), table)
        names = self._names(table, columns)
        ids: Ids = {}
        for epoch, recording in epochs.items():
            where, column = f"{self.file.name}, {epoch}", table.columns[columns[epoch]]
            if form == "table":
                cells = (_from_one if self.first else _by_id)(column, recording, where)
                ids[epoch] = {n: c for n, c in zip(names, cells, strict=True) if c is not None}
            elif form == "cellreg":
                places = _whole_numbers(column, 0, where)
                found = {n: place - 1 for n, place in zip(names, places, strict=True) if place}
                known = _counted_cells(recording, max(places, default=0), where)
                ids[epoch] = {name: known[place] for name, place in found.items()}
            else:
                clusters = _whole_numbers(column, -1, where)
                _refuse_repeats([str(each) for each in clusters if each >= 0], "cluster", where)
                pairs = zip(clusters, _counted_cells(recording, len(clusters), where), strict=True)
                ids[epoch] = {str(cluster): cell for cluster, cell in pairs if cluster >= 0}
            if not ids[epoch]:
                raise InputError(f"{where}: no cell is registered")
            _refuse_repeats(list(ids[epoch].values()), "cell", where)
        from_zero = all(each.activity and "0" in each.cells for each in epochs.values())
        if (
            form == "table"
            and self.first is None
            and from_zero
            and not any("0" in own.values() for own in ids.values())
        ):
            raise InputError(f"{self.file.name}: lists cell 0 in no epoch. {FIRST_HINT}")
        return ids

    def _read(self, epochs: list[str]) -> tuple[str, _Table]:
        name, path = self._source.name, self._source.path
        if self.format == "roicat" or (not self.format and path and path.suffix.lower() == ".json"):
            files = self._source.files()
            with whole(name, "ROICaT results_clusters.json"):
                results = json.loads(files[0].read_bytes())
                return "roicat", _unheaded(results.get("clusters", results)["labels_bySession"])
        # One name is enough to find the line of headers, above a first row such as "0,1".
        header = (self.columns or {}).get(epochs[0], epochs[0])
        with open_columns(
            self._source,
            Keys(ReadOptions(columns={"cell": header} if isinstance(header, str) else None)),
        ) as table:
            maps = [key for key in table.matrices if key.endswith(CELLREG_MATRIX)]
            if len(maps) == 1:
                return self.format or "cellreg", _unheaded(np.asarray(table.matrices[maps[0]]).T)
            if len(table.matrices) == 1 and not table.named:
                [matrix] = table.matrices.values()
                return self.format or "table", _unheaded(np.asarray(matrix).T)
            if twice := [k for k, n in Counter(table.names).items() if n > 1 and k]:
                raise InputError(f"{name}: has two columns named {twice[0]!r}")
            numbered = table.numbered
            columns = {table.names[i]: table.texts(i) for i in numbered or table.named}
            # As ids, the numbers of a real header would mostly be listed twice.
            if table.header_may_be_data and not any(k in v for k, v in columns.items()):
                raise InputError(
                    f"{name}: its first row may be a header or cells; add a header that names "
                    "the epochs"
                )
            if table.units:  # a first row of ids without digits is no row of units
                columns = {
                    k: [table.units.get(table.names.index(k)) or None, *v]
                    for k, v in columns.items()
                }
        return self.format or "table", _Table(columns, not numbered)

    def _columns_of(self, epochs: list[str], table: _Table) -> dict[str, str]:
        """By epoch, its column's header."""
        name, headers, given = self._source.name, list(table.columns), self.columns or {}
        for epoch in given.keys() - set(epochs):
            raise InputError(
                f"registration.columns: no epoch is {epoch!r}; {suggest(epoch, epochs)}"
            )
        example = ", ".join(
            f"{e} = {n if not table.headed else '...'}" for n, e in enumerate(epochs)
        )
        advice = f"set registration = {{ file = ..., columns = {{ {example} }} }}"
        if (
            not table.headed
            and given.keys() != set(epochs)
            and (given or len(headers) != len(epochs))
        ):
            raise InputError(
                f"{name}: has {len(headers)} sessions for {len(epochs)} epochs; {advice}"
            )
        chosen = {}
        for place, epoch in enumerate(epochs):
            wanted = given.get(epoch, epoch if table.headed else place)
            if isinstance(wanted, int):
                found = headers[wanted : wanted + 1]
            else:
                alike = [each for each in headers if naming.plain(each) == naming.plain(wanted)]
                found = [wanted] if wanted in headers else alike
            if len(found) != 1:
                raise InputError(
                    f"{name}: has no column {wanted!r} among {naming.shown(headers)}; {advice}"
                )
            chosen[epoch] = found[0]
        _refuse_repeats(list(chosen.values()), "column", "registration.columns")
        return chosen

    def _names(self, table: _Table, columns: Mapping[str, str]) -> list[str]:
        """Each row's name: from a column such as `cell`, or else its number from 1."""
        others = (header for header in table.columns if header not in columns.values())
        header = next((each for each in others if naming.plain(each) in NAME_COLUMNS), None)
        used = [table.columns[each] for each in (*columns.values(), header) if each is not None]
        if table.headed and len(set(map(len, used))) > 1:
            raise InputError(f"{self._source.name}: its columns differ in length")
        if header is None:
            return [str(row + 1) for row in range(len(used[0]))]
        for row, (*cells, name) in enumerate(zip(*used, strict=True)):
            if name is None and any(cells):
                raise InputError(f"{self._source.name}, row {row + 1}: has no {header}")
        _refuse_repeats(list(filter(None, used[-1])), header, self._source.name)
        return [name or "" for name in used[-1]]


def _unheaded(columns: Any) -> _Table:
    texts = ([None if each != each else cell_id(each) for each in own] for own in columns)
    return _Table({str(place): own for place, own in enumerate(texts)}, False)


def _by_id(column: Column, recording: Recording, where: str) -> Column:
    """The ids of a column. A sorted unit that the files lack is silent, unless all are."""
    known = set(recording.cells)
    cells = [None if cell in NOT_FOUND and cell not in known else cell for cell in column]
    if cells.count("0") > 1:
        raise InputError(f"{where}: cell '0' is listed {cells.count('0')} times. {FIRST_HINT}")
    for row, cell in enumerate(cells):
        if (
            cell is not None
            and cell not in known
            and (recording.activity or cell == "0" or known.isdisjoint(cells))
        ):
            raise InputError(
                f"{where}, row {row + 1}: the epoch has no cell {cell!r}; its cells are "
                f"{naming.shown(recording.cells)}. {FIRST_HINT}"
            )
    return cells


def _from_one(column: Column, recording: Recording, where: str) -> Column:
    """The ids of a column that counts the epoch's cells from 1."""
    places = _whole_numbers([None if each in NOT_FOUND else each for each in column], 0, where)
    if max(places, default=0) > len(recording.cells):
        raise InputError(
            f"{where}: lists cell {max(places)}, but the epoch has {len(recording.cells)}"
        )
    return [recording.cells[place - 1] if place else None for place in places]


def _whole_numbers(column: Column, none: int, where: str) -> list[int]:
    """The numbers of a column, from `none` up. That also stands for an empty entry."""
    numbers = [str(none) if text is None else text.removesuffix(".0") for text in column]
    for row, text in enumerate(numbers):
        if not (text == str(none) or (text.isdecimal() and len(text) < 10)):
            raise InputError(f"{where}, row {row + 1}: {text!r} is not a cell's number")
    return list(map(int, numbers))


def _counted_cells(recording: Recording, count: int, where: str) -> Sequence[str]:
    """The `count` cells that a tool was given: all of the epoch's, or those not labelled noise."""
    accepted = [cell for cell in recording.cells if recording.labels.get(cell) != NOISE]
    for cells in (recording.cells, accepted):
        if len(cells) == count:
            return cells
    some = f", of which {len(accepted):,} are not noise" * (len(accepted) < len(recording.cells))
    raise InputError(
        f"{where}: the registration counts {count:,} cells, but the epoch has "
        f"{len(recording.cells):,}{some}; is it of another session? `registration.columns` says "
        "which session each epoch is"
    )


def _refuse_repeats(values: Sequence[str], what: str, where: str) -> None:
    for value, count in Counter(values).most_common(1):
        if count > 1:
            raise InputError(f"{where}: {what} {value!r} is listed {count} times")
