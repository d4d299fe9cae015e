"""An epoch's files, in any format, as a `Recording`."""

from collections.abc import Sequence

import numpy as np

from tdray.core.arrays import Bools, Floats, Ints
from tdray.core.errors import InputError
from tdray.recordings.readers.base import MAX_CELLS, Counts, Format, ReadOptions, Track
from tdray.recordings.readers.source import Source
from tdray.recordings.recording import EmptyEpochError, Recording
from tdray.recordings.units import check_frame_times, check_spike_times, check_spikes_cover

FORMAT_OPTIONS = ("columns", "sampling_rate", "labels", "series")
LOST_MARKERS = (-1, 1023)  # in both x and y; they outlive a conversion from Neurosuite
MAX_FRAMES = 50_000_000


class EpochSettings(ReadOptions):
    position: Source
    spikes: Source | None = None  # left out where the positions' files hold them too

    def read(self, with_spikes: bool = True) -> Recording:
        """Raises InputError. A cell of `cells` that the files lack is left out: see check_cells."""
        positions, spikes = self.position.format, (self.spikes or self.position).format
        for option in FORMAT_OPTIONS:
            if getattr(self, option) and option not in positions.options + spikes.options:
                raise InputError(f"{positions.name}: `{option}` does not apply to such a file")

        track = positions.track(self)
        order = _frame_order(track, positions.name)
        time = track.time[order] * self.time_scale
        check_frame_times(positions.name, time, self.time_scale)
        inside = self._in_window(time)
        if np.count_nonzero(inside) < 2:
            raise InputError(
                f"{positions.name}: `window` holds no frames; they run from {time[0]:.10g} to "
                f"{time[-1]:.10g} s"
            )

        position = self._centimetres(track.position[order[inside]])
        trains: dict[str, Floats] = {}
        without_time = 0
        if with_spikes:
            trains, without_time = self._trains(spikes, track, order, time)
            position[~spikes.observed(self, time[inside])] = np.nan
            check_spikes_cover(spikes.name, trains, time[inside][~np.isnan(position[:, 0])])
        total = sum(map(len, trains.values()))
        if self.window:
            for cell, train in trains.items():
                trains[cell] = train[self._in_window(train)]
        return Recording(
            positions.name,
            time[inside],
            position,
            trains,
            repeated_frames=len(track.time) - len(order),
            frames_outside_window=int(np.count_nonzero(~inside)),
            spikes_outside_window=total - sum(map(len, trains.values())),
            spikes_without_time=without_time,
        )

    def _in_window(self, time: Floats) -> Bools:
        windows = self.window or [(-np.inf, np.inf)]
        return np.asarray(
            np.any([(start <= time) & (time < end) for start, end in windows], axis=0)
        )

    def _centimetres(self, position: Floats) -> Floats:
        marked = (position[:, 0] == position[:, 1]) & np.isin(position[:, 0], LOST_MARKERS)
        position[marked | ~np.isfinite(position).all(axis=1)] = np.nan
        return np.asarray(position * self.position_scale + self.position_offset)

    def _trains(
        self, files: Format, track: Track, order: Ints, time: Floats
    ) -> tuple[dict[str, Floats], int]:
        """The chosen cells' spikes in seconds, and the number of those that have no time."""
        if self.spikes is None and not files.holds_spikes():
            raise InputError(f"{files.name}: set `spikes` to the file of spikes that goes with it")
        found = files.spikes(self, track)
        cells = list(found.frames if isinstance(found, Counts) else found)
        if len(cells) > MAX_CELLS:
            raise InputError(f"{files.name}: has more than {MAX_CELLS:,} cells")
        if not cells and not self.cells:
            raise EmptyEpochError(f"{files.name}: holds no spikes")
        cells = list(filter(self.selects, cells))
        if isinstance(found, Counts):
            times = np.full(len(track.time), np.nan)  # a repeated frame's counts go with it
            times[order] = time
            trains = {cell: times[found.frames.pop(cell)] for cell in cells}
            return trains, _drop_without_time(trains, files.name)
        scale = self.spike_time_scale
        trains = {cell: found[cell] if scale == 1 else found.pop(cell) * scale for cell in cells}
        without_time = _drop_without_time(trains, files.name)
        check_spike_times(files.name, trains, time, scale)
        return trains, without_time


def _drop_without_time(trains: dict[str, Floats], name: str) -> int:
    """The number of NaN times, which are taken out of `trains`."""
    dropped = 0
    for cell, train in trains.items():
        if (empty := np.isnan(train)).any():
            trains[cell], dropped = train[~empty], dropped + int(empty.sum())
    if dropped and not any(map(len, trains.values())):
        raise InputError(f"{name}: none of its {dropped:,} spikes has a time")
    return dropped


def _frame_order(track: Track, name: str) -> Ints:
    """The frames in order of time, the first of any that share a time."""
    if len(track.time) > MAX_FRAMES:
        raise InputError(f"{name}: has more than {MAX_FRAMES:,} frames")
    order = np.unique(track.time, return_index=True)[1]
    if len(order) < 2:
        raise InputError(f"{name}: has fewer than two frames")
    # Sorting is harmless, unless it interleaves two runs of a clock or hides a coarse one.
    repeated = np.ones(len(track.time), bool)
    repeated[order] = False
    twin = order[np.searchsorted(track.time[order], track.time[repeated])]
    clashes = np.abs(track.position[repeated] - track.position[twin]).max(axis=1) > 0
    if np.count_nonzero(clashes) > 0.01 * len(order):
        place = track.place(int(np.flatnonzero(repeated)[clashes][0]))
        raise InputError(
            f"{name}, {place}: an earlier frame has this time and another position, as for "
            f"{np.count_nonzero(clashes):,} frames in all; is the clock reset, or rounded?"
        )
    backward = np.flatnonzero(np.diff(track.time) < 0)
    if len(backward):
        given, in_order = (_usual_step(p) for p in (track.position, track.position[order]))
        if in_order > 3 * given:
            raise InputError(
                f"{name}, {track.place(int(backward[0]) + 1)}: the clock goes back, and the rows "
                "in order of time are no path; does the file hold two recordings?"
            )
    return order


def _usual_step(position: Floats) -> float:
    steps = np.abs(np.diff(position, axis=0)).sum(axis=1)
    steps = steps[np.isfinite(steps)]
    return float(steps.mean()) if len(steps) else 0.0


def check_cells(wanted: Sequence[str] | None, recordings: Sequence[Recording]) -> None:
    """A selected cell may be silent, and so absent, in some epochs, but not in all."""
    present = {cell for recording in recordings for cell in recording.spikes}
    for cell in wanted or ():
        if cell not in present:
            raise InputError(f"cells: the spikes of {recordings[0].name} have no cell {cell!r}")
