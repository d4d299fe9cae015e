"""NWB 2, read as the HDF5 that it is, so that nothing but the chosen series is touched."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

import numpy as np

from tdray.core.arrays import Floats, blocks
from tdray.core.errors import InputError
from tdray.recordings.readers import names as naming
from tdray.recordings.readers.activity import StoredTraces, imaged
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
from tdray.recordings.readers.cells import cell_id, distinct_ids, spike_times, with_tetrodes
from tdray.recordings.readers.columns.arrays import ArrayColumns, hdf5_objects, open_hdf5
from tdray.recordings.readers.keys import Keys
from tdray.recordings.readers.positions import read_positions
from tdray.recordings.readers.spikes import labels_of
from tdray.recordings.readers.validity import rises

CENTIMETRES = {"m": 100.0, "cm": 1.0, "mm": 0.1}
SORTERS_IDS = ("unitname", "unitid", "clusterid", "originalclusterid")
NO_PLACES = ("EyeTracking", "CompassDirection")
NO_UNITS = ("", "n.a.", "n/a", "na", "none", "unknown")
MAX_FRAME_RATE = 1000  # Hz; a plain series that is faster is a voltage
RAW_BYTES = 2**24  # a file with more than this of what is never read is hashed without it
Objects = Mapping[str, Any]  # by path


class Nwb(PositionReader, SpikeReader, ActivityReader):
    """Spatial series, tables of units and series of regions' responses, wherever they lie."""

    def recognises(self) -> bool:
        return self.path.suffix.lower() == ".nwb" and self.path.is_file()

    @contextmanager
    def _open(self) -> Iterator[Objects]:
        with open_hdf5(self.path, self.name, "NWB 2") as file:
            if not _text(file.attrs.get("nwb_version", "")).removeprefix("NWB-").startswith("2"):
                raise InputError(f"{self.name}: not an NWB 2 file")
            yield hdf5_objects(file)

    def _choose(self, found: Objects, wanted: Any, key: str, what: str) -> Any:
        if wanted:
            return found[naming.pick(found, str(wanted), key, self.name)]
        if not found:
            raise InputError(f"{self.name}: has no {what}")
        return found[naming.only(sorted(found), key, self.name)]

    def positions(self, keys: Keys) -> Positions:
        key = "series" if keys.peek("columns.position") is None else "columns.position"
        with self._open() as objects:
            found = {path: each for path, each in objects.items() if _may_be_positions(each)}
            if not (wanted := keys.take(key)):
                found = {path: each for path, each in found.items() if _is_place(each)}
                flat = {path: each for path, each in found.items() if each["data"].shape[1:] > (1,)}
                found = flat or found
            what = "spatial series; `series` can name another series of positions"
            series = self._choose(found, wanted, key, what)
            name, data = f"{self.name}, {series.name[1:]}", series["data"]
            timing, stored = _timing(series, len(data)), data[()]
            confidence = series["confidence"][()] if "confidence" in series else None
            factor, offset = _conversion(data)
            stated = _text(data.attrs.get("unit", ""))
            scale = keys.peek("time_scale")
            assert timing.time is not None
            end = np.nanmax(timing.time, initial=0) * scale
            invalid = _in_seconds(_intervals(objects), end, scale)
        columns = stored.reshape(len(stored), -1)
        if len(timing.time) != len(stored) or columns.shape[1] > len(stored):
            raise InputError(
                f"{name}: has the shape {stored.shape}, and {len(timing.time):,} times; it should "
                "have a row for each frame"
            )
        unit = naming.known_unit(stated)
        if unit not in CENTIMETRES and not keys.is_set("position_scale"):
            raise InputError(
                f"{name}: is in {stated!r}; set position_scale to the centimetres in one of them"
            )
        length = CENTIMETRES.get(unit or "", 1)
        return read_positions(_named(columns, confidence, keys, name), keys)._replace(
            timing=timing,
            unit=unit,
            convert=lambda position: (position * factor + offset) * length,
            invalid=invalid,
        )

    def spikes(self, keys: Keys, clock: Clock) -> Spikes:
        with self._open() as objects:
            found = {
                path: each for path, each in objects.items() if _has(each, "spike_times_index")
            }
            wanted = keys.use("columns.spikes")
            found = {"units": found["units"]} if "units" in found and not wanted else found
            what = "units with spike times; for imaged cells, set `activity` to this file"
            units = self._choose(found, wanted, "columns.spikes", what)
            self._check_zero(units.file, keys, clock)
            cells, labels = self._describe(units, keys)
            trains = {
                cell: spike_times(train, f"{self.name}, unit {cell}")
                for cell, train in _ragged(units, "spike_times", cells, keys)
            }
            end, scale = float(np.nanmax(clock.seconds)), keys.peek("spike_time_scale")
            observed = {
                cell: _in_seconds(spans, end, scale)
                for cell, spans in _ragged(units, "obs_intervals", cells, keys)
                if len(spans)
            }
            invalid = _in_seconds(_intervals(objects), end, scale)
        return Spikes(trains, labels, unit="seconds", observed=observed, invalid=invalid)

    def activity(self, keys: Keys, clock: Clock) -> Imaged:
        with self._open() as objects:
            found = {path: each for path, each in objects.items() if _has(each, "rois", "data")}
            wanted, what = keys.use("columns.activity"), "series of imaged regions"
            series = self._choose(found, wanted, "columns.activity", what)
            rows, data = series["rois"][()], series["data"]
            every, labels = self._describe(series.file[series["rois"].attrs["table"]], keys)
            cells = distinct_ids((every[row] for row in rows), self.name)
            name, unit = f"{self.name}, {series.name[1:]}", _text(data.attrs.get("unit", ""))
            values = data if data.ndim > 1 else data[()][:, None]
            if len(cells) not in values.shape:
                raise InputError(f"{name}: has the shape {data.shape}, for {len(cells):,} regions")
            axis = int(values.shape[1] == len(cells))
            self._check_zero(series.file, keys, clock)
            traces = StoredTraces(
                [values],
                lambda _: (cells, labels),
                _timing(series, values.shape[1 - axis]),
                cell_axis=axis,
                unit=None if unit.lower() in NO_UNITS else unit,
                conversion=_conversion(data),
            )
            return imaged(traces, keys, clock, name)._replace(invalid=_intervals(objects))

    def _check_zero(self, file: Any, keys: Keys, clock: Clock) -> None:
        """Positions from another NWB file may count their times from another moment."""
        own, other = _zero(file), clock.timing.zero
        if own and other and own != other and not keys.is_set("time_offset"):
            raise InputError(
                f"{self.name}: its timestamps_reference_time is not that of the positions; set "
                f"time_offset = {other - own:.10g} if both are right, or to 0 if the times share a "
                "clock all the same"
            )

    def _describe(self, table: Any, keys: Keys) -> tuple[list[str], dict[str, str]]:
        """The ids and labels of the rows of a table of units or regions."""
        stored = _plain_columns(table)
        # suite2p's `iscell` is a verdict and its probability.
        first = {name: each[:, 0] if each.ndim > 1 else each for name, each in stored.items()}
        columns = ArrayColumns(self.name, first)
        column = columns.chosen("columns.cell", keys)
        # Ids that only count the rows name other units in another session.
        if column is None and np.array_equal(stored["id"], np.arange(len(stored["id"]))):
            column = columns.usual("cell", words=SORTERS_IDS)
        ids = stored["id"] if column is None else columns.texts(column)
        if (group := columns.chosen("columns.group", keys)) is not None:
            ids = with_tetrodes(list(map(cell_id, ids)), [columns.texts(group)]).to_pylist()
        if column is not None and len(set(ids)) < len(ids):
            raise InputError(
                f"{self.name}: two units have the same {columns.names[column]!r}; set "
                "columns.group to the column that they are numbered within, such as a shank, or "
                "columns.cell to one that tells them apart in every epoch"
            )
        cells = distinct_ids(ids, self.name)
        return cells, labels_of(columns, keys, cells, columns.named)

    def digest(self) -> str | None:
        with self._open() as objects:
            read = {each.name: each for group in objects.values() for each in _readable(group)}
            size = sum(each.id.get_storage_size() for each in read.values())
            if self.path.stat().st_size < size + RAW_BYTES:
                return None
            digest = hashlib.sha256()
            for path, dataset in sorted(read.items()):
                attributes = {key: str(dataset.attrs.get(key)) for key in _ATTRIBUTES}
                digest.update(f"{path} {dataset.shape} {dataset.dtype} {attributes}".encode())
                rows = len(dataset) if dataset.ndim else 0
                for block in blocks(rows, dataset.size // max(1, rows)) if rows else [()]:
                    values = np.asarray(dataset[block])
                    digest.update(
                        repr(values.tolist()).encode()
                        if values.dtype.hasobject
                        else values.tobytes()
                    )
        return digest.hexdigest()


_ATTRIBUTES = ("conversion", "offset", "unit", "rate")
_SERIES_PARTS = ("data", "timestamps", "starting_time", "confidence", "rois")


def _readable(group: Any) -> list[Any]:
    """The datasets of a group that some choice of keys would read."""
    if _may_be_positions(group) or _has(group, "rois", "data"):
        return [group[name] for name in _SERIES_PARTS if name in group]
    is_regions = any(_has(group, "id", f"{kind}_mask") for kind in ("image", "pixel", "voxel"))
    if _has(group, "spike_times_index") or is_regions or group.name == "/intervals/invalid_times":
        ragged = [name + end for name in ("spike_times", "obs_intervals") for end in ("", "_index")]
        return [*_plain_columns(group).values(), *(group[name] for name in ragged if name in group)]
    return []


def _text(value: Any) -> str:
    return cell_id(value) if isinstance(value, bytes) else str(value).strip()


def _kind(group: Any) -> str:
    return _text(group.attrs.get("neurodata_type", ""))


def _has(group: Any, *names: str) -> bool:
    return hasattr(group, "keys") and all(group.get(name) is not None for name in names)


def _is_place(series: Any) -> bool:
    """Whether this is a spatial series, or an extension's kind of one, of where the animal is."""
    spatial = _kind(series) == "SpatialSeries" or "reference_frame" in series
    angle = _text(series["data"].attrs.get("unit", "")).lower().startswith(("rad", "deg"))
    return spatial and not angle and _kind(series.parent) not in NO_PLACES


def _may_be_positions(series: Any) -> bool:
    if not _has(series, "data") or not hasattr(series["data"], "shape"):
        return False
    if _kind(series) != "TimeSeries":
        return _kind(series) == "SpatialSeries" or "reference_frame" in series
    if "timestamps" in series:
        first = series["timestamps"][:100]
        rate = (
            (len(first) - 1) / (first[-1] - first[0])
            if len(first) > 1 and first[-1] > first[0]
            else 0
        )
    else:
        rate = series["starting_time"].attrs["rate"]
    return bool(
        rate <= MAX_FRAME_RATE and series["data"].shape[1:] <= (3,) and series["data"].ndim < 3
    )


def _named(columns: Floats, confidence: Floats | None, keys: Keys, name: str) -> ArrayColumns:
    """A series' columns are x, y and z, unless the keys pick them by number."""
    arrays = {} if confidence is None else {"confidence": confidence}
    if keys.peek("columns.x") is not None:
        return ArrayColumns(name, arrays | {f"data.{i}": each for i, each in enumerate(columns.T)})
    timed = int(columns.shape[1] > 1 and rises(columns[:, 0]))
    if timed or columns.shape[1] > 3:
        raise InputError(
            f"{name}: has {columns.shape[1]} columns{', the first like times' * timed}; say which "
            f"are x and y, counting from 0, as in columns = {{ x = {timed}, y = {timed + 1} }}"
        )
    return ArrayColumns(name, arrays | dict(zip("xyz", columns.T, strict=False)))


def _timing(series: Any, rows: int) -> Timing:
    """A rate comes as times, so that a key cannot contradict it."""
    if "timestamps" in series:
        return Timing(np.asarray(series["timestamps"], np.float64), zero=_zero(series.file))
    start = series["starting_time"]
    return Timing(np.arange(rows) / float(start.attrs["rate"]) + start[()], zero=_zero(series.file))


def _zero(file: Any) -> float | None:
    """The date from which the file's times count."""
    with suppress(KeyError, ValueError):
        date = datetime.fromisoformat(_text(file["timestamps_reference_time"][()]))
        return date.replace(tzinfo=date.tzinfo or UTC).timestamp()
    return None


def _conversion(data: Any) -> tuple[float, float]:
    return float(data.attrs.get("conversion", 1)), float(data.attrs.get("offset", 0))


def _plain_columns(table: Any) -> dict[str, Any]:
    """A table's columns that have a word or a few numbers for each row."""
    import h5py

    rows = len(table["id"])
    return {
        name: column
        for name, column in table.items()
        if getattr(column, "shape", None) in ((rows,), (rows, 2))
        and not (name.endswith("_index") and name.removesuffix("_index") in table)
        and f"{name}_index" not in table
        and not (column.dtype.names or h5py.check_ref_dtype(column.dtype))
    }


def _ragged(table: Any, name: str, cells: list[str], keys: Keys) -> Iterator[tuple[str, Any]]:
    """The chosen cells' parts of a column that has any number of values for each."""
    if name in table:
        ends = table[f"{name}_index"][()].astype(np.int64)
        for cell, start, end in zip(cells, np.r_[0, ends], ends, strict=False):
            if keys.selects(cell):
                yield cell, table[name][start:end]


def _intervals(objects: Objects) -> Floats:
    """[interval, 2]: the file's `invalid_times`."""
    table = objects.get("intervals/invalid_times")
    return np.empty((0, 2)) if table is None else np.c_[table["start_time"], table["stop_time"]]


def _in_seconds(intervals: Floats, end: float, scale: float) -> Floats:
    """Intervals should be seconds even where times are not, but some files scale them alike."""
    finite = intervals[np.isfinite(intervals)]
    return intervals * scale if finite.max(initial=0) > 10 * end else intervals
