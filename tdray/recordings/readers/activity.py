"""Imaged activity: from any columns, and from a matrix onto the positions' clock."""

import mmap
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from tdray.core.arrays import Bools, Floats, Ints, blocks
from tdray.core.errors import InputError
from tdray.recordings.readers import names as naming
from tdray.recordings.readers.base import Clock, Imaged, Timing
from tdray.recordings.readers.cells import (
    MAX_CELLS,
    NOISE,
    cell_id,
    distinct_ids,
    merged_labels,
    with_tetrodes,
)
from tdray.recordings.readers.clock import seconds_of, since, timing_of
from tdray.recordings.readers.columns.arrays import LONE, ArrayColumns
from tdray.recordings.readers.columns.base import Columns
from tdray.recordings.readers.keys import Keys
from tdray.recordings.readers.names import USUAL, shown
from tdray.recordings.readers.spikes import cell_columns, describe_cells, groups_and_labels
from tdray.recordings.readers.validity import rises
from tdray.recordings.recording import Activity
from tdray.recordings.units import check_activity_rate, check_activity_times

MAX_VALUES = 2_000_000_000  # samples x cells, at four bytes each
SPREAD = 200  # samples, of which no cell's all rise by chance
MIN_BLOCK = 64  # rows, so that transposing them fills whole lines of the cache
IMAGING_RATES = (*naming.FRAME_RATES, "fr", "imagingrate", *naming.SAMPLING_RATES)
NOT_A_CELL = {
    "iscell": ("0", "0.0", "false"),
    "unitlabels": ("-1", "-1.0"),
}  # the second is Minian's
Described = tuple[Sequence[str], Mapping[str, str]]  # the cells' ids, and their labels


class StoredTraces(NamedTuple):
    """Imaged cells as a file has them."""

    parts: Sequence[Any]  # matrices with the same samples: arrays, or datasets still on disk
    describe: Callable[[int], Described]  # given the number of cells
    timing: Timing = Timing()
    cell_axis: int | None = None  # None if only the clock can tell
    unit: str | None = None
    conversion: tuple[float, float] = (1.0, 0.0)  # a factor, and then an offset
    invalid: Bools | None = None  # [sample]: the file marks it as bad
    unread: Sequence[str] = ()  # the cells that `cells` left out already


def imaged(traces: StoredTraces, keys: Keys, clock: Clock, name: str) -> Imaged:
    """Return the chosen cells' samples in the window as float32, with at most one copy made."""
    timing = _timing(traces, clock, name)
    for part in traces.parts:
        if len(part.shape) != 2 or part.dtype.kind not in "biuf":
            raise InputError(f"{name}: is {part.shape} of {part.dtype}, not a matrix of numbers")
    axis = traces.cell_axis
    axis = _cell_axis(traces.parts[0].shape, timing, keys, clock, name) if axis is None else axis
    count = min(part.shape[1 - axis] for part in traces.parts)
    cells, labels = traces.describe(sum(part.shape[axis] for part in traces.parts))
    longest = max(part.shape[1 - axis] for part in traces.parts)
    if timing.time is not None and len(timing.time) == longest:  # the last sweep was cut short
        timing = timing._replace(time=timing.time[:count])
    time, rows = _sample_times(timing, count, keys, clock, name)
    inside = keys.options.in_window(time)
    time, rows = time[inside], rows[inside]
    chosen = np.array([keys.selects(cell) for cell in cells], bool)
    if len(cells) > MAX_CELLS or len(rows) * chosen.sum() > MAX_VALUES:
        raise InputError(
            f"{name}: {len(rows):,} samples of {chosen.sum():,} cells are more than {MAX_CELLS:,} "
            f"cells or {MAX_VALUES:,} values; set `window` or `cells`"
        )
    frames = np.unique(clock.seconds[keys.options.in_window(clock.seconds)])
    check_activity_times(name, time, frames)
    unchosen = (*traces.unread, *np.array(cells, object)[~chosen])
    cells = tuple(np.array(cells, object)[chosen])
    values = _gathered(traces, axis, rows, chosen)
    if traces.invalid is not None and len(traces.invalid) == count and traces.invalid.any():
        values = np.where(traces.invalid[rows, None], np.float32(np.nan), values)
    for block in blocks(*values.shape):
        if (endless := np.isinf(values[block])).any():
            sample, cell = np.argwhere(endless)[0]
            raise InputError(f"{name}: cell {cells[cell]} is infinite at {time[block][sample]:g} s")
    _refuse_a_clock_among(values, cells, name)
    unit = keys.use("activity_unit") or traces.unit or Activity.unit
    return Imaged(Activity(time, values, cells, unit, unchosen), labels)


def _timing(traces: StoredTraces, clock: Clock, name: str) -> Timing:
    """That of `activity_times`, in which samples that skip frames are looked up by number."""
    given, numbers = clock.samples, traces.timing.numbers
    if given is None or given.time is None:
        return traces.timing
    if numbers is None or len(numbers) == len(given.time) or (np.diff(numbers) == 1).all():
        return given
    listed = np.arange(len(given.time)) if given.numbers is None else given.numbers
    if (absent := ~np.isin(numbers, listed)).any():
        raise InputError(f"{name}: `activity_times` has no time for frame {numbers[absent][0]:.0f}")
    order = np.argsort(listed, kind="stable")
    return given._replace(time=given.time[order[np.searchsorted(listed[order], numbers)]])


def _refuse_a_clock_among(values: Floats, cells: Sequence[str], name: str) -> None:
    """Times or frame numbers without a known name would be taken for a cell."""
    steps = np.diff(values[:: max(1, len(values) // SPREAD)], axis=0)
    # As float32, a Unix time rises only every two minutes.
    rising = (steps >= 0).all(axis=0) & ((steps > 0).sum(axis=0) > SPREAD / 20)
    if len(steps) >= SPREAD / 2 and rising.any():
        cell = cells[rising.argmax()]
        raise InputError(
            f"{name}: cell {cell!r} only ever rises. If it holds the times, set columns = "
            f"{{ activity_time = {cell if cell.isdigit() else repr(cell)} }}; otherwise leave it "
            "out with `cells`"
        )


def _cell_axis(shape: tuple[int, int], timing: Timing, keys: Keys, clock: Clock, name: str) -> int:
    """Which side of a matrix holds the cells: the one that the clock does not fit."""
    rate = keys.peek("activity_rate") or timing.rate
    if timing.time is not None or not rate:
        samples = len(clock.seconds if timing.time is None else timing.time)
        return int(shape[0] == samples or (shape[1] != samples and shape[0] > shape[1]))
    expected = (np.nanmax(clock.seconds) - np.nanmin(clock.seconds)) * rate
    fits = [abs(length / expected - 1) < 0.05 for length in shape]
    if fits[0] != fits[1]:
        return int(fits[0])
    if max(shape) < 3 * min(shape):
        raise InputError(
            f"{name}: has the shape {shape}, and the positions last as long as {expected:,.0f} "
            "samples, so which side is time? Give the samples' times as activity_times"
        )
    return int(shape[0] > shape[1])


def _sample_times(
    timing: Timing, count: int, keys: Keys, clock: Clock, name: str
) -> tuple[Floats, Ints]:
    """The seconds of the samples that have any, rising, and their rows."""
    seconds = seconds_of(timing, count, keys, name, "activity")
    if seconds is None:  # a sample for each frame
        given = clock.timing.numbers
        numbers = np.arange(len(clock.seconds), dtype=np.float64) if given is None else given
        same = count == len(numbers) and (
            timing.numbers is None or np.array_equal(np.diff(timing.numbers), np.diff(numbers))
        )
        if not same:
            raise InputError(
                f"{name}: has {count:,} samples without times, which are not the positions' "
                f"{len(numbers):,} frames; set activity_rate, in Hz, or give their times as "
                "activity_times"
            )
        if keys.peek("time_offset"):
            raise InputError(
                f"{name}: has a sample for each frame, which time_offset would move too; set "
                "activity_rate, or give the samples' own times as activity_times"
            )
        seconds, rows = np.unique(clock.seconds, return_index=True)
        return seconds[~np.isnan(seconds)], rows[~np.isnan(seconds)]
    if len(seconds) != count:
        raise InputError(
            f"{name}: has {count:,} samples, for which there are {len(seconds):,} times"
        )
    rows = np.flatnonzero(~np.isnan(seconds))
    seconds = since(clock.origin, seconds[rows])
    if (stalls := np.diff(seconds) <= 0).any():
        raise InputError(
            f"{name}: sample {rows[stalls.argmax() + 1]} is no later than the one before it; is "
            "the clock reset, or rounded?"
        )
    if timing.time is None:
        seconds = seconds + (keys.use("activity_start") or 0)
        frames = np.unique(clock.seconds[~np.isnan(clock.seconds)])
        check_activity_rate(name, seconds, frames, keys.options)
    return seconds, rows


def _gathered(traces: StoredTraces, axis: int, rows: Ints, chosen: Bools) -> Floats:
    """[sample, cell], read a block at a time unless it is in memory already."""
    first = traces.parts[0]
    at_hand = type(first) is np.ndarray and first.dtype == np.float32 and len(traces.parts) == 1
    successive = bool((np.diff(rows) == 1).all())
    # A view of a small part would keep the whole alive.
    most = len(rows) > first.shape[1 - axis] / 2
    at_hand = at_hand and (first if axis else first.T).flags.c_contiguous
    if at_hand and successive and most and chosen.all() and traces.conversion == (1, 0):
        return np.asarray((first if axis else first.T)[rows[0] : rows[-1] + 1])
    values = np.empty((len(rows), int(chosen.sum())), np.float32)
    done = 0
    for part in traces.parts:
        own, chosen = chosen[: part.shape[axis]], chosen[part.shape[axis] :]
        _copy(part, axis, rows, own, values[:, done : done + own.sum()])
        done += own.sum()
    if traces.conversion != (1, 0):
        values *= traces.conversion[0]
        values += traces.conversion[1]
    return values


def _copy(part: Any, axis: int, rows: Ints, cells: Bools, out: Floats) -> None:
    """Reads along the side on which the file is contiguous."""
    if isinstance(part, np.ndarray) and part.strides[0] < part.strides[1]:
        part, axis = part.T, 1 - axis
    part = sparse.csr_array(part) if sparse.issparse(part) else part
    wanted = [rows, np.flatnonzero(cells)][:: 1 if axis else -1]
    out = out if axis else out.T
    # A compressed chunk is unpacked whole for each read that touches it.
    least = max(MIN_BLOCK, *(getattr(part, "chunks", None) or [1])[:1])
    for block in blocks(part.shape[0], part.shape[1], least):
        [places] = np.nonzero((block.start <= wanted[0]) & (wanted[0] < block.stop))
        if len(places):
            read = part[block].toarray() if sparse.issparse(part) else part[block]
            with np.errstate(over="ignore"):
                read = read[_run(wanted[0][places] - block.start)]
                out[_run(places)] = read[:, _run(wanted[1])]
            _release(part)


def _run(indices: Ints) -> Any:
    """Successive indices as a slice, which makes no copy."""
    successive = len(indices) and (np.diff(indices) == 1).all()
    return slice(indices[0], indices[-1] + 1) if successive else indices


def _release(array: Any) -> None:
    """The pages of a mapped file count as memory until they are given back."""
    while isinstance(array, np.ndarray) and not isinstance(array.base, mmap.mmap):
        array = array.base
    if getattr(array, "mode", None) == "r" and hasattr(mmap, "MADV_DONTNEED"):
        array.base.madvise(mmap.MADV_DONTNEED)


def read_traces(table: Columns, keys: Keys, clock: Clock) -> StoredTraces:
    """Return the traces in a matrix, in a column for each cell, or in a row for each value."""
    lone = table.matrices.get(LONE) if table.is_table else None
    if lone is not None and keys.peek("columns.activity_time") not in (None, ""):
        return _with_a_column_of_times(table, keys, lone)
    time = table.chosen("columns.activity_time", keys)
    if isinstance(table, ArrayColumns) and (
        found := _of_matrix(table, keys, time, clock.samples is not None)
    ):
        return found
    table.take_ids_from_first_row(len(clock.seconds))
    if time is None and keys.peek("columns.activity_time") is None:
        if isinstance(keys.peek("columns.time"), str):
            time = table.chosen("columns.time", keys, shared=True)
        time = table.usual("activity_time") if time is None else time
    frame, cell = table.usual("frame"), table.find("cell", keys)
    if time is None and frame is None and cell is None:
        time, frame = _clock_in_index(table)
    flags, invalid = _invalid(table, keys, table.named)
    every = {
        i: name for i, name in cell_columns(table, keys).items() if i not in (time, cell, *flags)
    }
    if cell is not None:
        return _of_rows(table, keys, (time, frame, cell), list(every), invalid)
    every |= {
        i: table.names[i] for i in table.named if table.names[i] in (keys.options.cells or ())
    }
    if not every or (not keys.options.cells and (odd := _unlike_cells(list(every.values())))):
        raise InputError(
            f"{table.name}: should have a column for each cell, and has "
            f"{shown(odd if every else table.names)}; `cells` can pick the columns that are cells, "
            "and `columns.activity_time` can name the times"
        )
    # Without headers and times, the rows may be the cells.
    either_way = bool(table.numbered) and time is None and len(every) > table.count(min(every))
    columns = {i: cell for i, cell in every.items() if either_way or keys.selects(cell)} or every
    # An empty row is a sample without values, since leaving it out would shift every later one.
    parts = [np.empty((0, len(columns)), np.float32)] + [
        np.stack([table.numbers(chunk, i) for i in columns], axis=1, dtype=np.float32)
        for chunk in table.chunks(list(columns), keep_blank=True)
    ]
    cells = list(columns.values())
    status = [table.units.get(column) for column in columns]  # Inscopix's second row
    labels = merged_labels(
        cells,
        [status]
        if {"accepted", "rejected"} & set(status) and keys.peek("columns.label") != ""
        else [],
    )
    timing = timing_of(table, time, frame)
    if either_way:
        return StoredTraces(
            [np.concatenate(parts)], lambda count: (list(map(str, range(count))), {})
        )
    unread = [cell for column, cell in every.items() if column not in columns]
    traces = StoredTraces([np.concatenate(parts)], lambda _: (cells, labels), timing, cell_axis=1)
    return traces._replace(invalid=invalid, unread=unread)


def _unlike_cells(names: list[str]) -> list[str]:
    """Columns that are named for behaviour or a second LED, or have no number as most others do."""
    bare = [name for name in names if not any(map(str.isdigit, name))]
    known = (name for name in names if naming.plain(name) in (*naming.BEHAVIOUR, "x2", "y2"))
    return list(dict.fromkeys([*known, *(bare if 2 * len(bare) < len(names) else ())]))


def _clock_in_index(table: Columns) -> tuple[int | None, int | None]:
    """pandas's index, as the times if it has fractions, or as the samples' numbers if it skips."""
    indices = [i for i in table.named if naming.plain(table.names[i]) in naming.ROW_NUMBERS]
    for column in table.first_times(indices[:1]):
        values = table.whole(column)
        if column in table.dated or (values % 1 > 0).any():
            return column, None
        if (np.diff(values) > 1).any():
            return None, column
    return None, None


def _with_a_column_of_times(table: Columns, keys: Keys, lone: Any) -> StoredTraces:
    """A lone matrix, whose first column or row is the times. Cells keep their columns' numbers."""
    if str(keys.use("columns.activity_time")) != "0" or sparse.issparse(lone):
        raise InputError(f"{table.name}: its times have to be its first column, number 0")
    lone = lone if rises(lone[:SPREAD, 0]) else lone.T
    cells = list(map(str, range(1, lone.shape[1])))
    timing = Timing(np.array(lone[:, 0], np.float64))
    return StoredTraces([lone[:, 1:]], lambda _: (cells, {}), timing, cell_axis=1)


def _of_matrix(
    table: ArrayColumns, keys: Keys, time: int | None, timed: bool
) -> StoredTraces | None:
    other = (*USUAL["position"], "iscell", "redcell")
    matrices = [name for name in table.matrices if naming.leaf(name) not in other]
    if not table.is_table and (wanted := keys.use("columns.activity")):
        name = naming.pick(table.matrices, str(wanted), "columns.activity", table.name)
    elif matrices:
        found = naming.usual_matches(matrices, USUAL["activity"]) or matrices
        name = naming.only(found, "columns.activity", table.name)
    else:
        return None
    matrix = table.matrices[name]
    beside = [i for i in table.named if any(table.has_rows(i, side) for side in matrix.shape)]
    if time is None and keys.peek("columns.activity_time") is None:
        time = table.usual("activity_time", beside)
        if time is None and table.usual("x") is None and len(matrices) == len(table.matrices):
            time = table.usual("activity_time")  # of another length, which is an error
    timing = timing_of(table, time, table.usual("frame", beside))
    axis, ids = None, table.usual("cell", beside)
    if ids is not None and matrix.shape[0] != matrix.shape[1]:
        axis = matrix.shape.index(table.count(ids))

    def describe(count: int) -> Described:
        cells, labels = describe_cells(table, keys, count)
        return cells, labels | ({} if keys.peek("columns.label") == "" else _verdicts(table, cells))

    rates = {word: rate for word in IMAGING_RATES if (rate := table.scalar([word]))}
    if len(set(rates.values())) > 1 and not (
        timed or time is not None or keys.peek("activity_rate")
    ):
        stated = " and ".join(f"{word} = {rate:g}" for word, rate in rates.items())
        raise InputError(f"{table.name}: has {stated}; set activity_rate to the one of the imaging")
    timing = timing._replace(rate=next(iter(rates.values()), None))
    return StoredTraces([matrix], describe, timing, axis, invalid=_invalid(table, keys, beside)[1])


def _invalid(table: Columns, keys: Keys, among: Sequence[int]) -> tuple[list[int], Bools | None]:
    """The columns that say which rows are valid, and [row]: whether one of them says no."""
    valid = table.usual("valid", among)
    if isinstance(keys.peek("columns.valid"), str):  # a number would mean the positions' column
        chosen = table.chosen("columns.valid", keys, shared=True)
        valid = valid if chosen is None and keys.peek("columns.valid") else chosen
    bad_if = dict.fromkeys(table.every(naming.LOST_FLAGS, among), True)
    bad_if |= {} if valid is None else {valid: False}
    if not bad_if or keys.peek("columns.valid") == "":
        return list(bad_if), None
    flags = (
        np.any([table.flags(chunk, column, value) for column, value in bad_if.items()], axis=0)
        for chunk in table.chunks(list(bad_if), keep_blank=True)
    )
    return list(bad_if), np.concatenate([np.zeros(0, bool), *flags])


def _verdicts(table: ArrayColumns, cells: Sequence[str]) -> dict[str, str]:
    """Which regions are cells, by suite2p's `iscell` or CaImAn's `idx_components_bad`."""
    for name in naming.usual_matches([*table.matrices, *table.names], ["iscell"]):
        verdicts = table.matrices.get(name)
        verdicts = table.vector(table.names.index(name)) if verdicts is None else verdicts
        return cell_verdicts(cells, np.asarray(verdicts), table.name)
    for column in table.every(["idxcomponentsbad"], table.named):
        if (bad := table.vector(column)).dtype.kind in "iuf":
            return cell_verdicts(cells, ~np.isin(np.arange(len(cells)), bad), table.name)
    return {}


def cell_verdicts(cells: Sequence[str], is_cell: Any, name: str) -> dict[str, str]:
    """Return "good" or "noise" for each region, from booleans or the first column of `iscell`."""
    if len(is_cell) != len(cells):
        raise InputError(f"{name}: `iscell` has {len(is_cell):,} rows for {len(cells):,} regions")
    flags = is_cell if is_cell.ndim == 1 else is_cell[:, 0]
    return {cell: "good" if flag else NOISE for cell, flag in zip(cells, flags, strict=True)}


def _of_rows(
    table: Columns,
    keys: Keys,
    roles: tuple[int | None, int | None, int],
    others: list[int],
    invalid: Bools | None,
) -> StoredTraces:
    """A row for each cell at each sample, as Minian and other long tables have them."""
    time, frame, cell = roles
    value = table.find("activity", keys)
    groups, labelled = groups_and_labels(table, keys, [i for i in others if i != value])
    verdicts = {i: no for word, no in NOT_A_CELL.items() for i in table.every([word], others)}
    others = [
        i
        for i in others
        if i not in (*groups, *labelled, *verdicts, *table.every(USUAL["label"], others))
    ]
    verdicts = {} if keys.peek("columns.label") == "" else verdicts
    value = others[0] if value is None and len(others) == 1 else value
    clock = frame if time is None else time
    if clock is None or value is None:
        raise table.missing("activity_time" if clock is None else "activity")
    codes: dict[str, int] = {}
    parts = [np.empty((3, 0))]
    labels: dict[str, str] = {}
    for chunk in table.chunks([clock, cell, value, *groups, *labelled, *verdicts]):
        ids = table.ids(chunk, cell, "cell")
        ids = with_tetrodes(ids, [table.ids(chunk, i, "group") for i in groups]) if groups else ids
        coded = ids.dictionary_encode()
        names, code = list(map(cell_id, coded.dictionary.to_pylist())), coded.indices.to_numpy()
        cells = np.array([codes.setdefault(name, len(codes)) for name in names], np.float64)[code]
        first = np.unique(code, return_index=True)[1]
        said = {i: chunk.columns[i].take(first).to_pylist() for i in (*labelled, *verdicts)}
        for i, no in verdicts.items():
            said[i] = [NOISE if str(each).lower() in no else "good" for each in said[i]]
        labels |= merged_labels(names, list(said.values()))
        given = table.numbers(chunk, value)
        given = given if invalid is None else np.where(invalid[chunk.rows], np.nan, given)
        parts.append(np.stack([table.times(chunk, clock), cells, given]))
    stamps, cells, given = np.concatenate(parts, axis=1)
    stamps, samples = np.unique(stamps, return_inverse=True)
    # Events alone, or each cell at times of its own, would leave the rest unknown.
    if len(stamps) * len(codes) > 2 * len(given):
        raise InputError(f"{table.name}: should have a row for each cell at each sample")
    places = samples * len(codes) + cells.astype(np.int64)
    if np.bincount(places).max(initial=0) > 1:
        raise InputError(
            f"{table.name}: has several rows for one cell at one time; are they of two "
            "sessions, or of two planes, whose column `columns.group` can name?"
        )
    values = np.full((len(stamps), len(codes)), np.nan, np.float32)
    values.flat[places] = given
    timing = Timing(numbers=stamps)
    if time is not None:
        timing = Timing(stamps, time in table.dated, table.unit(time))
    return StoredTraces(
        [values], lambda _: (distinct_ids(codes, table.name), labels), timing, cell_axis=1
    )
