"""NumPy arrays: in memory, in a .npy file or in a .npz file."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from tdray.core.arrays import Floats
from tdray.core.errors import InputError
from tdray.core.inputs import finite
from tdray.recordings.readers.base import (
    Counts,
    Format,
    ReadOptions,
    Track,
    by_cell,
    cell_id,
    counted_frames,
    spike_times,
    with_tetrodes,
)
from tdray.recordings.readers.names import (
    POSITION_NAMES,
    SPIKE_NAMES,
    SPIKE_TIMES,
    TETRODES,
    find_roles,
    missing_role,
    plain,
)

LONE = "arr_0"
POSITIONS = ("position", "positions", "xy", "pos")


class Arrays(Format):
    options = ("columns",)

    @cached_property
    def _arrays(self) -> dict[str, Any]:
        return self.source.arrays()

    def holds_spikes(self) -> bool:
        return LONE not in self._arrays

    def _named(self, *names: str) -> Any:
        return next((array for key, array in self._arrays.items() if plain(key) in names), None)

    def _vector(self, name: str) -> Any:
        array = self._arrays[name]
        if sparse.issparse(array) or (array.size != max(array.shape, default=1) and array.size):
            raise InputError(f"{self.name}: {name!r} has the shape {array.shape}, not one column")
        return array.ravel()

    def track(self, options: ReadOptions) -> Track:
        names = list(self._arrays)
        roles = find_roles(names, POSITION_NAMES, options.columns, self.name)
        columns = {role: self._vector(names[index]) for role, index in roles.items()}
        block = self._arrays.get(LONE, self._named(*POSITIONS))
        if block is not None and "x" not in columns:
            allowed = (2,) if LONE not in names else (2, 3)
            if sparse.issparse(block) or block.ndim != 2 or block.shape[1] not in allowed:
                raise InputError(
                    f"{self.name}: the positions have the shape {block.shape}; they should have a "
                    "row for each frame, of x and y, or in a lone array of time, x and y"
                )
            columns |= zip(("y", "x", "time"), block.T[::-1], strict=False)
        for role in ("x", "y"):
            if role not in columns:
                raise missing_role(role, names, options.columns, self.name)
        if len({len(column) for column in columns.values()}) > 1:
            lengths = ", ".join(f"{len(column):,} of {role}" for role, column in columns.items())
            raise InputError(f"{self.name}: the lengths differ: {lengths}")
        position = np.column_stack([columns["x"], columns["y"]])
        if position.dtype.kind not in "iuf":
            raise InputError(f"{self.name}: the positions are {position.dtype}, not numbers")
        time = finite(columns["time"], f"{self.name}, time") if "time" in columns else None
        numbers = finite(columns.get("frame", np.arange(len(position))), f"{self.name}, frame")
        return Track(self.frame_times(time, numbers, options), position.astype(np.float64))

    def spikes(self, options: ReadOptions, track: Track) -> dict[str, Floats] | Counts:
        names = list(self._arrays)
        roles = find_roles(names, SPIKE_NAMES, options.columns, self.name)
        ids = self._vector(names[roles["cell"]]) if "cell" in roles else None
        if (counts := self._named("counts", "spikecounts")) is not None:
            return self._counts(counts, ids, track)
        if names == [LONE]:
            return self._lone(self._arrays[LONE], track)
        with_positions = "x" in roles or self._named(*POSITIONS) is not None
        if ids is not None and "time" in roles:
            name = names[roles["time"]]
            if plain(name) in SPIKE_TIMES or not with_positions:
                return self._trains(self._vector(name), ids)
        if roles or with_positions:
            raise InputError(
                f"{self.name}: has no spikes among {names}; name them spike_time and spike_cell, "
                "or counts, or set `spikes`"
            )
        return {cell_id(n): spike_times(self._vector(n), f"{self.name}, cell {n}") for n in names}

    def _lone(self, array: Any, track: Track) -> dict[str, Floats] | Counts:
        array = finite(array, self.name, allow_nan=True)
        by_frame = array.ndim == 2 and array.shape[0] == len(track.time)
        if array.ndim == 2 and array.shape[1] == 2 and not sparse.issparse(array):
            if not (by_frame and not (array % 1 > 0).any()):
                return self._trains(*array.T)
        elif not by_frame:
            raise InputError(
                f"{self.name}: has the shape {array.shape}; it should have a row of time and cell "
                f"for each spike, or a row of counts for each of {len(track.time):,} frames"
            )
        return self._counts(array, None, track)

    def _trains(self, times: Any, ids: Any) -> dict[str, Floats]:
        if len(times) != len(ids):
            raise InputError(f"{self.name}: has {len(times):,} spike times, but {len(ids):,} cells")
        if ids.dtype.kind == "f" and (finite(ids, f"{self.name}, cell") % 1).any():
            raise InputError(f"{self.name}: the cell ids are fractions; are they the spike times?")
        tetrodes = [self._vector(name) for name in self._arrays if plain(name) in TETRODES]
        if tetrodes := [column for column in tetrodes if len(column) == len(ids)]:
            ids = with_tetrodes(ids, tetrodes)
        return by_cell(spike_times(times, f"{self.name}, spike times"), ids, self.name)

    def _counts(self, counts: Any, ids: Any, track: Track) -> Counts:
        """Without ids, a cell is named by its column's number, from 0."""
        if (
            counts.ndim != 2
            or counts.shape[0] != len(track.time)
            or counts.dtype.kind not in "biuf"
        ):
            raise InputError(
                f"{self.name}: the counts are {counts.shape} of {counts.dtype}; they should be "
                f"numbers, with a row for each of {len(track.time):,} frames"
            )
        cells = [cell_id(cell) for cell in (range(counts.shape[1]) if ids is None else ids)]
        if not len(cells) == len(set(cells)) == counts.shape[1]:
            raise InputError(f"{self.name}: needs a distinct id for each column of the counts")
        counts = sparse.csc_array(counts) if sparse.issparse(counts) else counts

        def frames(column: int) -> Any:
            values = counts[:, [column]]
            values = values.toarray() if sparse.issparse(values) else values
            return counted_frames(
                values.ravel().astype(np.float64),
                lambda frame: f"{self.name}, entry [{frame}, {column}]",
            )

        return Counts({cell: frames(column) for column, cell in enumerate(cells)})
