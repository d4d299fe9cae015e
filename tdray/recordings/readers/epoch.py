"""An epoch's files, in any format, as a `Recording`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pkgutil import resolve_name
from typing import Self

import numpy as np
from pydantic import model_validator

from tdray.core.arrays import Floats, Ints
from tdray.core.errors import InputError
from tdray.core.settings import optional, suggest
from tdray.recordings.readers.base import (
    ActivityReader,
    Clock,
    Imaged,
    PositionReader,
    Positions,
    SpikeReader,
    Spikes,
    Timing,
)
from tdray.recordings.readers.cells import MAX_CELLS, NOISE
from tdray.recordings.readers.clock import frame_clock, frame_order, read_timing, since, spike_scale
from tdray.recordings.readers.columns.base import Columns
from tdray.recordings.readers.generic import Generic, Numpy
from tdray.recordings.readers.keys import (
    CELL_KEYS,
    POSITION_KEYS,
    SHARED_KEYS,
    Keys,
    ReadOptions,
)
from tdray.recordings.readers.source import FORMATS, KINDS, Source
from tdray.recordings.readers.validity import observed_frames, within, without_lost_markers
from tdray.recordings.recording import EmptyEpochError, Recording
from tdray.recordings.units import (
    check_frame_rate,
    check_frame_times,
    check_spike_times,
    check_spikes_cover,
)

SCALE_FOR = {"m": "= 100", "mm": "= 0.1", "pixels": "to the centimetres in one"}
FILE_KEYS = ("position", "frame_times", "spikes", "activity", "activity_times")


class EpochKeys(ReadOptions):
    """Every key of an epoch, with none required: the base of any section that takes them."""

    position: Source | None = None
    spikes: Source | None = None  # left out where the positions' files hold them too
    activity: Source | None = optional()  # in place of spikes
    frame_times: Source | None = optional()
    activity_times: Source | None = optional()
    format: str | dict[str, str] | None = optional()

    @model_validator(mode="after")
    def _check_files(self) -> Self:
        if self.spikes is not None and self.activity is not None:
            raise ValueError("set `spikes` or `activity`, not both")
        given = [key for key in FILE_KEYS if getattr(self, key) is not None]
        formats = {"": self.format} if isinstance(self.format, str) else self.format or {}
        for key, name in formats.items():
            if name not in FORMATS:
                raise ValueError(f"unknown format {name!r}; {suggest(name, FORMATS)}")
            reader = resolve_name(FORMATS[name])
            fitting = [
                k for k in given if key in ("", k) and issubclass(reader, KINDS.get(k, Generic))
            ]
            if not fitting:
                raise ValueError(f"format {name!r} cannot read {key or 'any of the files given'}")
            if getattr(self, fitting[0]).path is None and not issubclass(reader, Numpy):
                raise ValueError(f"format {name!r} is of files, and `{fitting[0]}` is arrays")
            vars(self)[fitting[0]] = getattr(self, fitting[0]).in_format(name)
        return self

    @property
    def inputs(self) -> tuple[Source, ...]:
        """Return the files and arrays that the keys name."""
        return tuple(source for key in FILE_KEYS if (source := getattr(self, key)) is not None)


class EpochSettings(EpochKeys):
    """One epoch of a recording: its files, and how to read them."""

    position: Source

    def read(self, with_spikes: bool = True) -> Recording:
        """Return the epoch in seconds and centimetres, with its cells if `with_spikes`.

        Raises InputError. A cell of `cells` that the files lack is left out: see `check_cells`.
        """
        keys, name = Keys(self), self.position.name
        found: Positions = self.position.reader_of(PositionReader, "positions").positions(keys)
        file = self.frame_times
        times = None if file is None else (_times(file, keys, "time"), file.name)
        clock = frame_clock(found, times, keys, name)
        keys.refuse_unused(POSITION_KEYS, name)
        # Without its cells, a key that may be meant for them still has to be found there.
        pending = keys.unused & SHARED_KEYS.keys() and (self.spikes or self.activity)
        cells = self._cells(keys, clock) if with_spikes or pending else None
        keys.refuse_unused(SHARED_KEYS, " and ".join(source.name for source in self.inputs))

        order = frame_order(found, clock.seconds, name)
        time = clock.seconds[order]
        check_frame_times(name, time, self.time_scale)
        inside = self.in_window(time)
        if np.count_nonzero(inside) < 2:
            raise InputError(
                f"{name}: `window` holds no frames; they run from {time[0]:.10g} to "
                f"{time[-1]:.10g} s"
            )
        position = self._centimetres(found, order, keys)[inside]
        if found.invalid is not None:
            position[within(time[inside] - (self.time_offset or 0), found.invalid)] = np.nan
        timed = int(np.count_nonzero(~np.isnan(clock.seconds)))
        recording = Recording(
            name,
            time[inside],
            position,
            {},
            repeated_frames=timed - len(order),
            frames_outside_window=int(np.count_nonzero(~inside)) + len(clock.seconds) - timed,
            stated_unit=found.unit if found.convert else None,
        )
        if cells is None or not with_spikes:
            return recording
        if cells.invalid is not None:
            position[within(recording.time, cells.invalid)] = np.nan
        if isinstance(cells, Imaged):
            return replace(recording, activity=cells.activity, labels=cells.labels)
        return self._with_spikes(recording, cells, clock, order)

    def _centimetres(self, found: Positions, order: Ints, keys: Keys) -> Floats:
        if found.unit in SCALE_FOR and not found.convert and not keys.is_set("position_scale"):
            raise InputError(
                f"{self.position.name}: says that its positions are in {found.unit}; set "
                f"position_scale {SCALE_FOR[found.unit]}"
            )
        position = without_lost_markers(found.position[order].astype(np.float64, copy=False))
        position = found.convert(position) if found.convert else position
        axes = position.shape[1]
        scale = np.broadcast_to(self.position_scale, 2)[:axes]
        return np.asarray(position * scale + self.position_offset[:axes])

    def _cells(self, keys: Keys, clock: Clock) -> Spikes | Imaged:
        """The chosen cells, with their times in seconds."""
        source = self.activity or self.spikes or self.position
        found: Spikes | Imaged
        if self.activity is not None:
            if self.activity_times is not None:
                clock = clock._replace(samples=_times(self.activity_times, keys, "activity_time"))
            found = source.reader_of(ActivityReader, "activity").activity(keys, clock)
            cells: Sequence[str] = found.activity.cells
        elif self.activity_times is not None:
            raise InputError(f"{self.activity_times.name}: `activity_times` needs `activity`")
        else:
            found = self._spikes(source, keys, clock)
            cells = list(found.trains)
        if not cells and not self.cells:
            raise EmptyEpochError(f"{source.name}: holds no spikes")
        if isinstance(found, Spikes) and found.by_frame and self.time_offset:
            raise InputError(
                f"{source.name}: has a row for each frame, and no clock of its own, so "
                "`time_offset` would change nothing"
            )
        if found.labels or not cells:
            keys.use("labels")
        keys.refuse_unused(CELL_KEYS, source.name)
        labels = {cell: found.labels[cell] for cell in cells if cell in found.labels}
        return found._replace(labels=labels)

    def _spikes(self, source: Source, keys: Keys, clock: Clock) -> Spikes:
        reader = source.reader
        if source is self.position and not (
            isinstance(reader, PositionReader) and reader.holds_spikes()
        ):
            raise InputError(
                f"{source.name}: set `spikes` to the spikes that go with it, or "
                "`activity` to the imaged cells"
            )
        found: Spikes = source.reader_of(SpikeReader, "spikes").spikes(keys, clock)
        if len(found.trains) > MAX_CELLS:
            raise InputError(f"{source.name}: has more than {MAX_CELLS:,} cells")
        scale = 1 if found.by_frame else spike_scale(found, keys, source.name)
        trains = {}
        for cell in list(filter(keys.selects, found.trains)):
            train = found.trains.pop(cell)  # so that memory does not double
            trains[cell] = train if scale == 1 else train * scale
            trains[cell] = trains[cell] if found.by_frame else since(clock.origin, trains[cell])
        return found._replace(trains=trains, rate=1 / scale)

    def _with_spikes(
        self, recording: Recording, found: Spikes, clock: Clock, order: Ints
    ) -> Recording:
        name, trains = (self.spikes or self.position).name, found.trains
        if found.by_frame:
            times = np.full(len(clock.seconds), np.nan)  # a repeated frame's counts go with it
            times[order] = clock.seconds[order]
            trains = {cell: times[trains.pop(cell).astype(np.intp)] for cell in list(trains)}
        without_time = _drop_without_time(trains, name)
        if not found.by_frame:
            check_spike_times(name, trains, clock.seconds[order], 1 / (found.rate or 1))
            if clock.timing.time is None and self.frame_rate and not self.window:
                check_frame_rate(name, trains, clock.seconds[order], self.frame_rate)
        used = [cell for cell in trains if self._is_used(found.labels.get(cell))]
        spans = {cell: found.observed[cell] for cell in used if cell in found.observed}
        recording.position[~observed_frames(recording.time, spans, name)] = np.nan
        check_spikes_cover(name, trains, recording.time[~np.isnan(recording.position[:, 0])])
        before = sum(len(trains[cell]) for cell in used)
        if self.window:
            for cell, train in trains.items():
                trains[cell] = train[self.in_window(train)]
        return replace(
            recording,
            spikes=trains,
            labels=found.labels,
            spikes_outside_window=before - sum(len(trains[cell]) for cell in used),
            spikes_without_time=without_time,
        )

    def _is_used(self, label: str | None) -> bool:
        return label in self.labels if self.labels else label != NOISE or bool(self.cells)


@contextmanager
def open_columns(source: Source, keys: Keys | None = None) -> Iterator[Columns]:
    """Return the columns of a table or of a file of arrays, for a `with` block."""
    with source.reader_of(Generic, "plain columns").open(keys or Keys(ReadOptions())) as table:
        yield table


def _times(source: Source, keys: Keys, role: str) -> Timing:
    with open_columns(source, keys) as table:
        return read_timing(table, keys, role)


def _drop_without_time(trains: dict[str, Floats], name: str) -> int:
    """The number of NaN times, which are taken out of `trains`."""
    dropped = 0
    for cell, train in trains.items():
        if (empty := np.isnan(train)).any():
            trains[cell], dropped = train[~empty], dropped + int(empty.sum())
    if dropped and not any(map(len, trains.values())):
        raise InputError(f"{name}: none of its {dropped:,} spikes has a time")
    return dropped


def check_cells(wanted: Sequence[str] | None, recordings: Sequence[Recording]) -> None:
    """Raise InputError for a chosen cell that no epoch has. Some epochs may lack it."""
    present = {
        cell
        for each in recordings
        for cell in (each.activity.cells if each.activity else each.spikes)
    }
    for cell in wanted or ():
        if cell not in present:
            raise InputError(f"cells: the spikes of {recordings[0].name} have no cell {cell!r}")
