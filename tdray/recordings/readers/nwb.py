"""NWB 2, through pynwb: the units table and one spatial series."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tdray.core.arrays import Bools, Floats
from tdray.core.errors import InputError
from tdray.core.inputs import finite
from tdray.core.settings import suggest
from tdray.recordings.readers.base import Format, ReadOptions, Track, cell_id, spike_times

CENTIMETRES = {"m": 100.0, "cm": 1.0, "mm": 0.1}
SPELLINGS = {"meter": "m", "centimeter": "cm", "millimeter": "mm"}
MIN_SHARED = 0.9  # of the frames in which any unit was observed, those in which all were


class Nwb(Format):
    options = ("series",)

    @contextmanager
    def _open(self) -> Iterator[Any]:
        try:
            from pynwb import NWBHDF5IO
        except ImportError as error:
            raise InputError(f"{self.name}: reading NWB needs pynwb; install tdray[nwb]") from error
        try:
            with NWBHDF5IO(self.path, "r") as io:
                yield io.read()
        except (InputError, MemoryError):
            raise
        except Exception as error:  # HDF5, HDMF and pynwb each raise their own
            raise InputError(f"{self.name}: not a whole NWB 2 file") from error

    def _series(self, file: Any, wanted: str | None) -> Any:
        from pynwb.behavior import EyeTracking, SpatialSeries

        found = {
            _path(series): series
            for series in file.objects.values()
            if isinstance(series, SpatialSeries)
            and not isinstance(series.parent, EyeTracking)
            and len(series.data.shape) == 2
            and series.data.shape[1] >= 2
        }
        if not found:
            raise InputError(f"{self.name}: has no spatial series of x and y")
        chosen = sorted(path for path in found if not wanted or f"/{path}".endswith(f"/{wanted}"))
        if not chosen:
            raise InputError(f"{self.name}: has no series {wanted!r}; {suggest(wanted, found)}")
        if len(chosen) > 1:
            raise InputError(f"{self.name}: has several positions; set series to one of {chosen}")
        return found[chosen[0]]

    def track(self, options: ReadOptions) -> Track:
        with self._open() as file:
            series = self._series(file, options.series)
            position = (
                np.asarray(series.data[:, :2], np.float64) * series.conversion + series.offset
            )
            time = finite(np.asarray(series.get_timestamps()[:]), f"{self.name}, timestamps")
            unit = str(series.unit).strip().lower().replace("metre", "meter").removesuffix("s")
            scale = CENTIMETRES.get(SPELLINGS.get(unit, unit))
            if scale is None and options.position_scale == 1:
                raise InputError(
                    f"{self.name}: {series.name} is in {series.unit!r}; set position_scale to the "
                    "centimetres in one of them"
                )
        if len(time) != len(position):
            raise InputError(
                f"{self.name}: has {len(time):,} times for {len(position):,} positions"
            )
        return Track(self.frame_times(time, time, options), position * (scale or 1))

    def spikes(self, options: ReadOptions, track: Track) -> dict[str, Floats]:
        with self._open() as file:
            if file.units is None or "spike_times" not in file.units.colnames:
                raise InputError(f"{self.name}: has no units with spike times")
            cells = [cell_id(cell) for cell in file.units.id[:]]
            if len(set(cells)) < len(cells):
                raise InputError(f"{self.name}: two of its units have the same id")
            return {
                cell: spike_times(
                    np.asarray(file.units["spike_times"][row]), f"{self.name}, unit {cell}"
                )
                for row, cell in enumerate(cells)
                if options.selects(cell)
            }

    def observed(self, options: ReadOptions, time: Floats) -> Bools:
        """Within every chosen unit's `obs_intervals`, and outside the file's `invalid_times`."""
        time = time / options.spike_time_scale
        valid = np.ones(len(time), bool)
        by_all, by_any, shares = valid.copy(), ~valid, {}
        with self._open() as file:
            if (invalid := file.invalid_times) is not None:
                valid = ~_within(time, np.c_[invalid.start_time[:], invalid.stop_time[:]])
            if "obs_intervals" in file.units.colnames:
                for row, cell in enumerate(map(cell_id, file.units.id[:])):
                    if options.selects(cell) and len(spans := file.units["obs_intervals"][row]):
                        seen = _within(time, spans)
                        by_all, by_any, shares[cell] = by_all & seen, by_any | seen, seen.mean()
        if by_all.sum() < MIN_SHARED * by_any.sum():
            cell = min(shares, key=shares.__getitem__)
            raise InputError(
                f"{self.name}: the units' obs_intervals differ, and unit {cell}'s hold only "
                f"{shares[cell]:.0%} of the frames; set `cells` and `window` to units and times "
                "that were observed together"
            )
        return valid & by_all


def _within(time: Floats, intervals: Floats) -> Bools:
    inside = np.zeros(len(time), bool)
    for start, end in intervals:
        inside[np.searchsorted(time, start) : np.searchsorted(time, end, "right")] = True
    return inside


def _path(container: Any) -> str:
    """Such as "behavior/Position/head"."""
    parent = container.parent
    return str(container.name) if parent.parent is None else f"{_path(parent)}/{container.name}"
