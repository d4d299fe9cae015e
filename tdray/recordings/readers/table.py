"""Positions, spike times and counts from any file of named columns, a batch of rows at a time."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tdray.core.arrays import Floats, Ints
from tdray.core.errors import InputError
from tdray.recordings.readers.base import (
    Counts,
    Format,
    ReadOptions,
    Role,
    Track,
    by_cell,
    cell_id,
    counted_frames,
    with_tetrodes,
)
from tdray.recordings.readers.names import (
    POSITION_NAMES,
    SPIKE_NAMES,
    TETRODES,
    find_roles,
    missing_role,
    plain,
)

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "--", "?")
ROW_NUMBERS = ("", "index", "unnamed0", "indexlevel0")  # as pandas and R write them
TICKS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


class Batch(NamedTuple):
    rows: Ints  # their numbers among the file's rows of data
    columns: dict[int, pa.Array]  # by place in the header


class Table(Format):
    options = ("columns",)

    def holds_spikes(self) -> bool:
        return False  # its other columns may be anything

    @abstractmethod
    def header(self, options: ReadOptions) -> list[str]: ...

    @abstractmethod
    def read(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        """Successive batches of these columns. Call `header` first."""

    def place(self, row: int) -> str:
        return f"row {row + 1}"

    def batches(self, columns: Sequence[int], keep_blank: bool = False) -> Iterator[Batch]:
        first = 0
        for arrays in self.read(columns):
            rows = np.arange(first, first + len(arrays[0]))
            first += len(rows)
            if not keep_blank and all(array.null_count for array in arrays):
                filled = np.any([np.asarray(array.is_valid()) for array in arrays], axis=0)
                rows, arrays = rows[filled], [array.filter(filled) for array in arrays]
            yield Batch(rows, dict(zip(columns, arrays, strict=True)))

    def fault(self, batch: Batch, index: int, problem: str) -> InputError:
        return InputError(f"{self.name}, {self.place(int(batch.rows[index]))}: {problem}")

    def numbers(self, batch: Batch, column: int, required: str = "") -> Floats:
        """A column as floats. What is missing is NaN, unless `required` names the column."""
        array = batch.columns[column]
        if pa.types.is_timestamp(array.type) or pa.types.is_duration(array.type):
            array = pc.divide(
                array.cast("int64").cast("float64", safe=False), TICKS[array.type.unit]
            )
        try:
            array = array.cast("float64", safe=False)
        except pa.ArrowInvalid:
            array = self._typed_numbers(batch, array)
        except pa.ArrowNotImplementedError:
            raise self.fault(batch, 0, f"holds {array.type} in place of a number") from None
        values: Floats = array.to_numpy(zero_copy_only=False)
        if required and not np.isfinite(values).all():
            raise self.fault(batch, int(np.isfinite(values).argmin()), f"has no {required}")
        return values

    def spike_times(self, batch: Batch, column: int) -> Floats:
        """A column as floats, NaN for a spike without a time."""
        times = self.numbers(batch, column)
        if (endless := np.isinf(times)).any():
            raise self.fault(batch, int(endless.argmax()), "has an infinite time")
        return times

    def _typed_numbers(self, batch: Batch, given: pa.Array) -> pa.Array:
        """Numbers with decimal commas, typographic minus signs and words for "missing"."""
        text = pc.utf8_trim_whitespace(given)
        text = pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(MISSING)), None, text)
        comma, point = (pc.index(pc.match_substring(text, mark), True).as_py() for mark in ",.")
        if comma >= 0 and point >= 0:
            raise self.fault(
                batch,
                comma,
                f"{given[comma].as_py()!r} has a comma in a column with points; save the numbers "
                "with one decimal mark and no thousands separator",
            )
        text = pc.replace_substring(pc.replace_substring(text, ",", "."), "\N{MINUS SIGN}", "-")
        try:
            return text.cast("float64")
        except pa.ArrowInvalid:
            fine = pc.match_substring_regex(text, r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf)$")
            index = max(0, pc.index(fine, False).as_py())
            problem = f"{given[index].as_py()[:40]!r} is not a number"
            raise self.fault(batch, index, problem) from None

    def track(self, options: ReadOptions) -> Track:
        names = self.header(options)
        roles = find_roles(names, POSITION_NAMES, options.columns, self.name)
        clock: Role = "frame" if "time" not in roles and options.frame_rate else "time"
        for role in ("x", "y", "time"):
            if role not in roles and not (role == "time" and clock == "frame"):
                error = missing_role(role, names, options.columns, self.name)
                raise InputError(f"{error}, or frame_rate") if role == "time" else error
        # Where only its place in the file times a row, an empty one is a lost frame.
        timed = clock in roles
        columns = [roles["x"], roles["y"], *([roles[clock]] if timed else [])]
        parts = [np.empty((0, 4))]
        for batch in self.batches(columns, keep_blank=not timed):
            ticks = self.numbers(batch, columns[2], clock) if timed else batch.rows
            x, y = (self.numbers(batch, column) for column in columns[:2])
            parts.append(np.column_stack([batch.rows, ticks, x, y]))
        rows, ticks, x, y = np.concatenate(parts).T
        time = self.frame_times(ticks if clock == "time" else None, ticks, options)
        return Track(time, np.column_stack([x, y]), lambda frame: self.place(int(rows[frame])))

    def spikes(self, options: ReadOptions, track: Track) -> dict[str, Floats] | Counts:
        names = self.header(options)
        roles = find_roles(names, SPIKE_NAMES, options.columns, self.name)
        if "cell" not in roles:
            return self._counts(names, roles, options, track)
        if "time" not in roles:
            raise missing_role("time", names, options.columns, self.name)
        parts = defaultdict(list)
        tetrodes = [
            i for i, name in enumerate(names) if plain(name) in TETRODES and i != roles["cell"]
        ]
        for batch in self.batches([roles["time"], roles["cell"], *tetrodes]):
            times = self.spike_times(batch, roles["time"])
            ids = self._ids(batch, roles["cell"], "cell")
            if tetrodes:
                ids = with_tetrodes(ids, [self._ids(batch, i, names[i]) for i in tetrodes])
            for cell, train in by_cell(times, ids, self.name).items():
                if options.selects(cell):
                    parts[cell].append(train)
        return _joined(parts)

    def _ids(self, batch: Batch, column: int, name: str) -> pa.Array:
        ids = batch.columns[column]
        nameless = ids.is_null(nan_is_null=True)
        if nameless.true_count:
            raise self.fault(batch, pc.index(nameless, True).as_py(), f"has no {name}")
        return ids

    def _counts(
        self, names: list[str], roles: dict[Role, int], options: ReadOptions, track: Track
    ) -> Counts:
        others = [i for i, name in enumerate(names) if plain(name) not in ROW_NUMBERS]
        others = [i for i in others if i not in roles.values()]
        no_cell = missing_role("cell", names, options.columns, self.name)
        if not others or "cell" in (options.columns or {}):
            raise no_cell
        cells = {i: cell_id(names[i]) for i in others}
        if len(set(cells.values())) < len(cells):
            raise InputError(f"{self.name}: two columns of counts have the same name")
        cells = {i: cell for i, cell in cells.items() if options.selects(cell)}
        clock = [roles["time"]] if "time" in roles else []
        parts, done = defaultdict(list), 0
        for batch in self.batches([*clock, *(cells or others[:1])]):
            expected = track.time[done : done + len(batch.rows)]
            if len(expected) < len(batch.rows):
                raise InputError(f"{no_cell}. As counts, it has more rows than there are frames")
            if clock and options.frame_rate is None:
                apart = np.abs(self.numbers(batch, clock[0], "time") - expected)
                if (wrong := apart > 0.002 / options.time_scale).any():
                    place = self.place(int(batch.rows[wrong.argmax()]))
                    raise InputError(f"{no_cell}. As counts, its {place} lacks its frame's time")
            try:
                for column, cell in cells.items():
                    parts[cell].append(done + self._count_column(batch, column, cell))
            except InputError as error:
                raise InputError(
                    f"{error}. Without a `cell` column, the file is read as counts by frame"
                ) from error
            done += len(batch.rows)
        if done != len(track.time):
            raise InputError(
                f"{no_cell}. As counts, it has {done:,} rows for {len(track.time):,} frames"
            )
        return Counts(_joined(parts))

    def _count_column(self, batch: Batch, column: int, cell: str) -> Ints:
        return counted_frames(
            self.numbers(batch, column, f"count for {cell!r}"),
            lambda index: f"{self.name}, {self.place(int(batch.rows[index]))}, column {cell!r}",
        )


def _joined(parts: dict[str, list[Any]]) -> dict[str, Any]:
    """Each cell's parts are let go as they are joined, so memory does not double."""
    return {cell: np.concatenate(parts.pop(cell)) for cell in list(parts)}
