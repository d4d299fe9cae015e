"""Spikes from any columns: a row for each spike, an array for each cell, or counts by frame."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import islice, takewhile
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from tdray.core.arrays import Floats, Ints
from tdray.core.errors import InputError
from tdray.recordings.readers import names as naming
from tdray.recordings.readers.base import Clock, Spikes
from tdray.recordings.readers.cells import (
    NOISE,
    SORTERS_LABELS,
    by_cell,
    cell_id,
    cell_label,
    distinct_ids,
    merged_labels,
    spike_times,
    with_tetrodes,
)
from tdray.recordings.readers.columns.arrays import ArrayColumns
from tdray.recordings.readers.columns.base import MISSING, Chunk, Columns
from tdray.recordings.readers.keys import Keys
from tdray.recordings.readers.names import USUAL, plain, shown
from tdray.recordings.readers.selection import Selection

MAX_COUNT = 10_000  # spikes of one cell in one frame
UNASSIGNED = ("-1", *MISSING)  # the "cell" of the spikes that could not be sorted
TRAINS = (*USUAL["spike_time"], "spikes", "spiketrains", "units", "cellts")
FRAME_ROLES = ("time", "frame", "x", "y")


def read_spikes(table: Columns, keys: Keys, clock: Clock) -> Spikes:
    """Return the spikes, in whichever layout the names of the columns show."""
    named_arrays = table if isinstance(table, ArrayColumns) and not table.is_table else None
    if named_arrays and (found := _of_named_arrays(named_arrays, keys, clock)):
        return found
    cell, time = table.chosen("columns.cell", keys), _chosen_time(table, keys)
    if table.numbered or (table.is_table and table.matrices):
        return _without_names(table, keys, clock, time, cell)
    if cell is None and keys.peek("columns.cell") is None:
        cell = _usual_cell(table, time)
    if cell is not None:
        time = _usual_time(table, cell) if time is None else time
        if time is None:
            raise keys.not_found.get("columns.time") or table.missing("spike_time")
        return _of_rows(table, keys, time, cell)
    if named_arrays:
        return _of_vectors(named_arrays, keys, table.named, chosen=False)
    return _of_padded_columns(table, keys) or _counts_of_columns(table, keys, clock)


def _of_padded_columns(table: Columns, keys: Keys) -> Spikes | None:
    """A table with each cell's spike times in a column. Counts, unlike these, are whole."""
    cells = cell_columns(table, keys)
    first = table.first_times(list(cells)[:50]).values()
    if len(cells) < len(table.names) - 1 or not any((times % 1 > 0).any() for times in first):
        return None
    if not all(map(_is_train, (times[np.nan_to_num(times) != 0] for times in first))):
        return None
    if table.usual("spike_time") is not None:
        return None
    chunks = list(table.chunks(list(cells)))
    columns = [np.concatenate([table.times(chunk, i) for chunk in chunks]) for i in cells]
    trains = _unpadded(np.column_stack(columns))
    if trains is None or len(trains) != len(cells):
        return None
    return Spikes(dict(zip(cells.values(), trains, strict=True)))


def _chosen_time(table: Columns, keys: Keys) -> int | None:
    if keys.peek("columns.spike_time") is not None:
        return table.chosen("columns.spike_time", keys)
    if not isinstance(keys.peek("columns.time"), str):  # a number is a place among the positions
        return None
    time = table.chosen("columns.time", keys, shared=True)
    # Arrays that hold both have times of their own for the spikes.
    own = None if table.is_table else table.usual("spike_time", words=naming.SPIKE_TIMES)
    return time if own is None else own


def _usual_cell(table: Columns, time: int | None) -> int | None:
    """Among arrays, "cells" may list each cell once, so those as long as the times come first."""
    time = table.usual("spike_time", words=naming.SPIKE_TIMES) if time is None else time
    beside = None if time is None else table.usual("cell", table.beside(time))
    return table.usual("cell") if beside is None else beside


def _usual_time(table: Columns, cell: int) -> int | None:
    """Arrays of positions have times too, which are not the spikes'."""
    frames = [] if table.is_table else table.every(USUAL["x"], table.named)
    for matrix in naming.usual_matches(table.matrices, USUAL["position"]):
        frames += table.columns_of(matrix)
    taken = {column for x in frames for column in table.beside(x)}
    taken -= set(table.every(naming.SPIKE_TIMES, table.named))
    for among in (table.beside(cell), table.named):
        if (time := table.usual("spike_time", [i for i in among if i not in taken])) is not None:
            return time
    return None


def _without_names(
    table: Columns, keys: Keys, clock: Clock, time: int | None, cell: int | None
) -> Spikes:
    """Two columns are time and cell, unless they are whole numbers for each frame."""
    columns, frames = table.numbered, len(clock.seconds)
    if time is not None or cell is not None:
        rest = [column for column in columns if column not in (time, cell)]
        if None in (time, cell) and len(rest) != 1:
            raise table.missing("cell" if cell is None else "spike_time")
        return _of_rows(table, keys, *(rest[0] if i is None else i for i in (time, cell)))
    lone = table.lone if isinstance(table, ArrayColumns) else None
    if len(columns) > 2:
        table.take_ids_from_first_row(frames)
    if lone is None and (found := _of_padded_columns(table, keys)):
        return found
    if (
        lone is not None
        and lone.ndim == 2
        and frames not in lone.shape
        and (trains := _unpadded(lone))
    ):
        return _of_trains(table, keys, trains, None)
    if len(columns) == 2:
        whole = table.count(columns[0]) - frames in (0, 1) and not any(
            (table.times(chunk, columns[0]) % 1 > 0).any() for chunk in table.chunks(columns)
        )
        if not whole:
            _refuse_swapped(table, *columns)
            return _of_rows(table, keys, columns[0], columns[1])
    table.take_ids_from_first_row(frames)
    size = (table.count(columns[0]), len(columns)) if lone is None else lone.shape
    if frames not in size and table.numbered == columns:
        raise InputError(
            f"{table.name}: has the shape {size}, and no names. It should have a row of time and "
            f"cell for each spike, or a row of counts for each of {frames:,} frames; or count "
            "its columns from 0, as in columns = { spike_time = 0, cell = 1 }"
        )
    if lone is None:
        return _counts_of_columns(table, keys, clock)
    return _counts_of_matrix(table, keys, lone[:, None] if lone.ndim == 1 else lone, frames)


def _refuse_swapped(table: Columns, time: int, cell: int) -> None:
    for chunk in islice(table.chunks([time, cell]), 1):
        times, cells = (len(chunk.columns[column].unique()) for column in (time, cell))
        if cells > max(2 * times, len(chunk.rows) / 2):
            raise InputError(
                f"{table.name}: its second column looks like the times; if so, set columns = "
                f"{{ spike_time = {cell}, cell = {time} }}"
            )


def _of_named_arrays(table: ArrayColumns, keys: Keys, clock: Clock) -> Spikes | None:
    """A matrix of counts or of spikes, a list of trains, or a group of an array for each cell."""
    wanted, whole = keys.use("columns.spikes"), [*table.matrices, *table.lists]
    frames = len(clock.seconds)
    untimed = [name for name, matrix in table.matrices.items() if frames not in matrix.shape]
    if wanted:
        groups = {name[:end] for name in table.names for end, c in enumerate(name) if c in "./"}
        name = naming.pick(sorted({*whole, *groups}), str(wanted), "columns.spikes", table.name)
    elif found := naming.usual_matches(table.matrices, USUAL["spikes"]):
        name = naming.only(found, "columns.spikes", table.name)
    elif (wanted := keys.peek("columns.spike_time")) is not None:
        if not (found := naming.matches([*table.lists, *untimed], str(wanted))):
            return _of_groups(table, keys, table.named, [plain(str(wanted))])
        keys.use("columns.spike_time")
        name = naming.only(found, "columns.spike_time", table.name)
    elif found := naming.usual_matches([*table.lists, *untimed], TRAINS):
        name = naming.only(found, "columns.spikes", table.name)
    else:
        return _of_groups(table, keys, table.named, naming.SPIKE_TIMES)
    trains = table.lists.get(name) or (_unpadded(table.matrices[name]) if name in untimed else None)
    if trains is None and name in untimed and len(columns := table.columns_of(name)) == 2:
        return _of_rows(table, keys, *columns)
    if trains is None and name in table.matrices:
        return _counts_of_matrix(table, keys, table.matrices[name], frames)
    if trains is None:
        inside = [i for i in table.named if table.names[i].startswith((f"{name}.", f"{name}/"))]
        found_in = _of_groups(table, keys, inside, USUAL["spike_time"])
        return found_in or _of_vectors(table, keys, inside)
    return _of_trains(table, keys, trains, naming.stated_unit(name))


def _of_trains(table: Columns, keys: Keys, trains: Sequence[Any], unit: str | None) -> Spikes:
    cells, labels = describe_cells(table, keys, len(trains))
    found = {
        cell: spike_times(_as_vector(train, table.name, cell), f"{table.name}, cell {cell}")
        for cell, train in zip(cells, trains, strict=True)
    }
    return Spikes(found, labels, unit=unit)


def _unpadded(matrix: Any) -> list[Floats] | None:
    """The trains, if each column or each row is one cell's spike times and then NaN or zeros."""
    if sparse.issparse(matrix) or matrix.dtype.kind not in "iuf":
        return None
    matrix = np.asarray(matrix, np.float64)
    for lines in sorted((matrix.T, matrix), key=len):
        ends = (np.flatnonzero(np.nan_to_num(line)).max(initial=-1) + 1 for line in lines)
        trains = list(
            takewhile(_is_train, (line[:end] for line, end in zip(lines, ends, strict=True)))
        )
        # One train beside zeros is the time and the id of cell 0.
        if len(trains) == len(lines) and sum(len(train) > 2 for train in trains) > 1:
            return trains
    return None


def _is_train(times: Floats) -> bool:
    """Whether the values are sorted, and unlike sorted ids seldom the same."""
    steps = np.diff(times)
    return bool((steps >= 0).all() and 2 * np.count_nonzero(steps) >= len(steps))


def _of_groups(
    table: ArrayColumns, keys: Keys, among: Sequence[int], words: Sequence[str]
) -> Spikes | None:
    """A group for each cell, such as units/5/spike_times, unless ids lie beside the times."""
    columns = [i for i in table.every(words, among) if re.search("[./]", table.names[i])]
    paths = [re.split("[./]", table.names[column]) for column in columns]
    siblings = len({(*path[:-2], path[-1]) for path in paths}) == 1
    if len(columns) < 2 or not siblings or keys.peek("columns.cell") is not None:
        return None
    if any(table.count(i) > 1 and table.every(USUAL["cell"], table.beside(i)) for i in columns[:9]):
        return None
    keys.use("columns.spike_time")
    return _trains_of_columns(table, keys, columns, [path[-2] for path in paths])


def _trains_of_columns(
    table: ArrayColumns, keys: Keys, columns: Sequence[int], ids: Sequence[str]
) -> Spikes:
    cells = distinct_ids(ids, table.name)
    trains, labels = {}, dict[str, str]()
    for cell, column in zip(cells, columns, strict=True):
        if keys.selects(cell):
            trains[cell] = spike_times(table.vector(column), f"{table.name}, cell {cell}")
        if keys.peek("columns.label") != "":
            labels |= merged_labels(
                [cell], [[each] for each in table.attribute(column, USUAL["label"])]
            )
    return Spikes(trains, labels)


def _as_vector(train: Any, name: str, cell: str) -> Any:
    if train.size not in (0, max(train.shape, default=1)):
        raise InputError(f"{name}: cell {cell} has the shape {train.shape}, not one column")
    return train.ravel()


def _of_vectors(
    table: ArrayColumns, keys: Keys, columns: Sequence[int], chosen: bool = True
) -> Spikes:
    """Each array is a cell's spike times, and is named by its id."""
    names = [table.names[column] for column in columns]
    other = {word for role in (*FRAME_ROLES, "position", "spike_time") for word in USUAL[role]}
    other |= {*naming.FRAME_RATES, *naming.SAMPLING_RATES}
    stems = {name.replace("/", ".").rpartition(".")[0] for name in names if not name[:1].isdigit()}
    unclear = not chosen and (table.matrices or table.lists or len(stems) > 1)
    if unclear or (chosen and not names) or any(naming.leaf(name) in other for name in names):
        everything = [*table.lists, *table.matrices, *names]
        raise InputError(
            f"{table.name}: has no spikes among {shown(everything)}; name them "
            "with columns.spike_time and columns.cell, or with columns.spikes if they are counts "
            "or an array for each cell; or set `spikes` or `activity`"
        )
    start = len(stem) + 1 if len(stems) == 1 and (stem := stems.pop()) else 0
    ids = [name[start if chosen or table.nested else 0 :] for name in names]
    # Beside numbered cells, a word with one value, or with one for each, describes them.
    numbered = sum(bool(re.search(r"\d", cell)) for cell in ids)
    for cell, column in zip(ids, columns, strict=True) if numbered > 1 else ():
        describes = table.is_scalar(column) or table.has_rows(column, numbered)
        if describes and not re.search(r"\d", cell) and not keys.options.cells:
            raise InputError(
                f"{table.name}: {cell!r} looks like no cell; list the cells in `cells`"
            )
    return _trains_of_columns(table, keys, columns, ids)


def describe_cells(table: Columns, keys: Keys, count: int) -> tuple[list[str], dict[str, str]]:
    """Return the ids and labels of `count` cells, from the arrays that have a value for each.

    Without ids, a cell is named by its place, from 0.
    """
    beside = [] if table.is_table else [i for i in table.named if table.has_rows(i, count)]
    column = table.find("cell", keys, beside)
    if column is None and keys.peek("columns.cell") is None and not table.is_table:
        column = table.usual("cell", beside, ("id", "ids"))
        column = table.usual("cell") if column is None else column
    ids = list(map(str, range(count))) if column is None else table.texts(column)
    if len(ids) != count or None in ids:
        raise InputError(
            f"{table.name}: {table.names[column or 0]!r} should have an id for each of {count:,} "
            'cells; name other ids with columns.cell, or set it to "" to number them'
        )
    beside = [i for i in beside if i != column]
    if (groups := groups_and_labels(table, keys, beside)[0]) and column is not None:
        ids = with_tetrodes(ids, [table.texts(group) for group in groups]).to_pylist()
    cells = distinct_ids(ids, table.name)
    return cells, labels_of(table, keys, cells, beside)


def labels_of(table: Columns, keys: Keys, cells: list[str], beside: list[int]) -> dict[str, str]:
    """Return the cells' labels, from the words and flags that have a row for each cell."""
    given = [table.texts(label) for label in groups_and_labels(table, keys, beside)[1]]
    if any(len(words) != len(cells) for words in given):
        raise InputError(f"{table.name}: columns.label should have a word for each cell")
    for column, value in _noise_flags(table, keys, beside).items():
        [chunk] = table.chunks([column], keep_blank=True)
        given.append(np.where(table.flags(chunk, column, value), NOISE, "good").tolist())
    return merged_labels(cells, given)


def _noise_flags(table: Columns, keys: Keys, beside: list[int]) -> dict[int, bool]:
    """The columns such as `is_noise` and `valid`, each with the value that means noise."""
    flags = {} if keys.peek("columns.label") == "" else naming.NOISE_FLAGS
    return {i: value for word, value in flags.items() for i in table.every([word], beside)}


def groups_and_labels(table: Columns, keys: Keys, beside: list[int]) -> tuple[list[int], list[int]]:
    """Return the columns within whose values the cells are numbered, and those that label them."""
    groups = table.every(USUAL["group"], beside)
    labels = [column for word in USUAL["label"] for column in table.every([word], beside)]
    for column in list(groups):  # Phy's "group" is the curator's verdict
        first = next(table.chunks([column], keep_blank=True), None)
        values = first.columns[column].unique().to_pylist() if first else []
        if any(cell_label(value) in SORTERS_LABELS for value in values):
            groups.remove(column)
            labels.insert(0, column)
    for role, found in (("group", groups), ("label", labels)):
        if keys.peek(f"columns.{role}") == "":
            found.clear()
        elif (chosen := table.chosen(f"columns.{role}", keys)) not in (None, *groups):
            found.insert(len(found) if role == "group" else 0, chosen)  # type: ignore[arg-type]
    return groups, list(dict.fromkeys(labels))


def _of_rows(table: Columns, keys: Keys, time: int, cell: int) -> Spikes:
    """A row for each spike."""
    beside = [column for column in table.beside(time) if column not in (time, cell)]
    animal = table.usual("individual", beside, naming.ANIMALS)
    if keys.peek("columns.individual") is not None:
        animal = table.chosen("columns.individual", keys, shared=True)
    segment = table.find("segment", keys, beside, shared=True)
    if segment is None and keys.peek("columns.segment") is None:
        # Times may count from each trial's start.
        segment = table.usual("segment", beside, ("trial", "trialid", "trialindex"))
    selection = Selection(table, keys, {"individual": animal, "segment": segment})
    groups, labels = groups_and_labels(table, keys, beside)
    unsure = [i for i in beside if naming.MAYBE_GROUP.fullmatch(naming.leaf(table.names[i]))]
    unsure = [] if keys.peek("columns.group") is not None else unsure
    unsure = [column for column in unsure if column not in (*groups, *labels)]
    flags = _noise_flags(table, keys, beside)
    flagged: dict[str, list[Floats]] = defaultdict(list)
    _refuse_stray_labels(table, keys, [*beside, time, cell])
    values: dict[int, dict[str, set[str]]] = {i: defaultdict(set) for i in (*labels, *unsure)}
    parts: dict[str, list[Floats]] = defaultdict(list)
    for chunk in table.chunks([time, cell, *groups, *values, *flags, *selection.columns]):
        times = table.times(chunk, time)
        if selection.columns:
            kept = selection.keeps(chunk, times)
            chunk, times = chunk.where(kept), times[kept]
        ids = table.ids(chunk, cell, "cell")
        if (table.numbered or pa.types.is_floating(ids.type)) and _are_fractions(ids):
            raise InputError(f"{table.name}: the cell ids are fractions; are they the spike times?")
        if groups:
            ids = with_tetrodes(ids, [table.ids(chunk, i, table.names[i]) for i in groups])
        _note_values(chunk, ids, values)
        sets = [(parts, times, ids)]
        if flags:
            bad = np.any([table.flags(chunk, i, value) for i, value in flags.items()], axis=0)
            sets = [(to, times[at], ids.filter(at)) for to, at in ((parts, ~bad), (flagged, bad))]
        for to, own, cells in sets:
            for name, train in by_cell(own, cells, table.name).items():
                if keys.selects(name):
                    to[name].append(train)
    selection.check()
    # A cell that is flagged throughout is noise. Another's flagged spikes are dropped and counted.
    noise = [name for name in flagged if name not in parts]
    for name, trains in flagged.items():
        parts[name] += trains if name in noise else [train * np.nan for train in trains]
    _refuse_mixed_cells(table, keys, values, unsure, list(parts))
    # A column that changes within a cell labels its spikes, by trial perhaps, and not the cell.
    steady = [values[i] for i in labels if all(len(each) < 2 for each in values[i].values())]
    words = [[next(iter(column[name]), None) for name in parts] for column in steady]
    found = merged_labels(list(parts), words)
    found |= {name: NOISE for name in parts if name in noise or name.lower() in UNASSIGNED}
    unit = "seconds" if time in table.dated else table.unit(time)
    rate = table.scalar(naming.SAMPLING_RATES) if unit == "samples" else None
    return Spikes(_joined(parts), found, unit=unit, rate=rate)


def _are_fractions(ids: pa.Array) -> bool:
    first = map(cell_id, ids.slice(0, 1000).to_pylist())
    return any(text.replace(".", "", 1).isdigit() and "." in text for text in first)


def _note_values(chunk: Chunk, ids: pa.Array, values: dict[int, dict[str, set[str]]]) -> None:
    """Adds the values that each cell has in some columns."""
    for column, seen in values.items():
        pairs = pa.table({"cell": ids, "value": chunk.columns[column]}).drop_null()
        for pair in pairs.group_by(["cell", "value"], use_threads=False).aggregate([]).to_pylist():
            seen[cell_id(pair["cell"])].add(cell_label(pair["value"]))


def _refuse_mixed_cells(
    table: Columns,
    keys: Keys,
    values: dict[int, dict[str, set[str]]],
    unsure: list[int],
    cells: list[str],
) -> None:
    chosen = table.chosen("columns.label", keys)
    for column, seen in values.items():
        name, mixed = table.names[column], [cell for cell in cells if len(seen[cell]) > 1]
        verdicts = any(label in SORTERS_LABELS for cell in cells for label in seen[cell])
        if mixed and (column in unsure or column == chosen or verdicts):
            advice = "should have one value for each cell; to ignore it, set columns = { label"
            if column in unsure:
                advice = (
                    f'may be what cells are numbered within; set columns = {{ group = "{name}" }}, '
                    "or if it is not, { group"
                )
            raise InputError(
                f"{table.name}: cell {mixed[0]} has the values {shown(sorted(seen[mixed[0]]))} of "
                f'{name!r}, which {advice} = "" }}'
            )


def _refuse_stray_labels(table: Columns, keys: Keys, known: list[int]) -> None:
    """An array of labels that is not as long as the spikes cannot be matched with their cells."""
    others = [column for column in table.named if column not in known]
    for column in table.every(USUAL["label"], others) if keys.peek("columns.label") is None else ():
        if NOISE in map(cell_label, table.texts(column)):
            raise InputError(
                f"{table.name}: {table.names[column]!r} marks noise, but has no value for each "
                'spike; choose the cells with `cells`, and set columns = { label = "" }'
            )


def cell_columns(table: Columns, keys: Keys) -> dict[int, str]:
    """Return the id of each column in a table that has a column for each cell."""
    roles = [*FRAME_ROLES, "activity_time"]
    roles += ["z", "confidence", "valid"] if table.every(USUAL["x"], table.named) else []
    taken = {word for role in roles for word in USUAL[role]}
    taken |= {plain(str(name)) for name in (keys.options.columns or {}).values()}
    taken |= set(naming.ROW_NUMBERS)
    columns = [column for column in table.named if plain(table.names[column]) not in taken]
    columns = table.numbered or columns
    return dict(
        zip(columns, distinct_ids((table.names[i] for i in columns), table.name), strict=True)
    )


def _counts_of_columns(table: Columns, keys: Keys, clock: Clock) -> Spikes:
    """A row for each frame, and a column for each cell."""
    every, no_cell = cell_columns(table, keys), table.missing("cell")
    if not every or keys.peek("columns.spike_time") is not None:
        raise no_cell
    cells = {column: cell for column, cell in every.items() if keys.selects(cell)}
    # Rows that say when they were taken have to agree with the frames.
    time = _chosen_time(table, keys)
    stamps = {"time": table.usual("spike_time") if time is None else time}
    stamps |= {"frame": table.usual("frame")}
    known = {"time": clock.timing.time, "frame": clock.timing.numbers}
    checks = [(r, c, k) for r, c in stamps.items() if c is not None and (k := known[r]) is not None]
    slack = {"time": 0.002 / keys.options.time_scale, "frame": 0}
    parts, done, frames = defaultdict(list), 0, len(clock.seconds)
    present = [column for column in stamps.values() if column is not None]
    for chunk in table.chunks([*present, *(cells or list(every)[:1])]):
        if done + len(chunk.rows) > frames:
            raise InputError(f"{no_cell}. As counts, it has more rows than there are frames")
        for role, column, expected in checks:
            apart = np.abs(table.times(chunk, column) - expected[done : done + len(chunk.rows)])
            if (wrong := apart > slack[role]).any():
                place = table.place(int(chunk.rows[wrong.argmax()]))
                raise InputError(f"{no_cell}. As counts, its {place} lacks its frame's {role}")
        try:
            for column, cell in cells.items():
                parts[cell].append(done + _count_column(table, chunk, column, cell))
        except InputError as error:
            raise InputError(
                f"{error}. Without a `cell` column, the file is read as counts by frame; real "
                "numbers by frame are `activity`"
            ) from error
        done += len(chunk.rows)
    if done != frames:
        raise InputError(f"{no_cell}. As counts, it has {done:,} rows for {frames:,} frames")
    return Spikes(_joined(parts), by_frame=True)


def _count_column(table: Columns, chunk: Chunk, column: int, cell: str) -> Ints:
    return _counted_frames(
        table.numbers(chunk, column, f"count for {cell!r}"),
        lambda index: f"{table.name}, {table.place(int(chunk.rows[index]))}, column {cell!r}",
    )


def _counts_of_matrix(table: Columns, keys: Keys, counts: Any, frames: int) -> Spikes:
    if counts.ndim != 2 or frames not in counts.shape or counts.dtype.kind not in "biuf":
        raise InputError(
            f"{table.name}: the counts are {counts.shape} of {counts.dtype}; they should be "
            f"numbers, with a row for each of {frames:,} frames"
        )
    counts = counts if sparse.issparse(counts) else np.asarray(counts)
    counts = counts if counts.shape[0] == frames else counts.T
    counts = sparse.csc_array(counts) if sparse.issparse(counts) else counts
    cells, labels = describe_cells(table, keys, counts.shape[1])

    def train(column: int) -> Ints:
        values = counts[:, [column]]
        values = values.toarray() if sparse.issparse(values) else values
        return _counted_frames(
            values.ravel().astype(np.float64),
            lambda frame: f"{table.name}, entry [{frame}, {column}]",
        )

    trains: dict[str, Any] = {c: train(i) for i, c in enumerate(cells) if keys.selects(c)}
    return Spikes(trains, labels, by_frame=True)


def _counted_frames(counts: Floats, place: Callable[[int], str]) -> Ints:
    """A frame's row for each spike of one cell's `counts` [frame]."""
    wrong = ~((counts >= 0) & (counts <= MAX_COUNT) & (counts == np.rint(counts)))
    if wrong.any():
        frame = int(wrong.argmax())
        raise InputError(f"{place(frame)}: {counts[frame]:g} is not a count of spikes")
    return np.repeat(np.arange(len(counts), dtype=np.int32), counts.astype(np.int64))


def _joined(parts: dict[str, list[Any]]) -> dict[str, Any]:
    """Each cell's parts are let go as they are joined, so memory does not double."""
    return {cell: np.concatenate(parts.pop(cell)) for cell in list(parts)}
