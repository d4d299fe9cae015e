"""pynapple's Tsd, TsdFrame, Ts and TsGroup: their saved .npz files, or the objects themselves."""

import re
import zipfile
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np

from tdray.core.arrays import Floats
from tdray.core.errors import InputError
from tdray.recordings.readers.activity import StoredTraces, imaged
from tdray.recordings.readers.base import Clock, Imaged, Spikes, Timing, whole
from tdray.recordings.readers.cells import MEANS_NOISE, by_cell, distinct_ids, spike_times
from tdray.recordings.readers.columns.arrays import ArrayColumns, Unreadable
from tdray.recordings.readers.generic import Numpy, Opened
from tdray.recordings.readers.keys import Keys
from tdray.recordings.readers.names import pick
from tdray.recordings.readers.spikes import labels_of

NAMES = {"t", "start", "end", "type"}
_MAY_MARK_NOISE = re.compile(rf"{MEANS_NOISE.pattern}|is_?cell|accepted|is_?valid".encode(), re.I)


class Pynapple(Numpy):
    """Times in `t`, values in `d`, and the time support in `start` and `end`."""

    def recognises(self) -> bool:
        if self.source.path is None:
            return isinstance(self.source.value, Mapping) and self.source.value.keys() >= NAMES
        if not super().recognises() or not zipfile.is_zipfile(self.path):
            return False
        with whole(self.name, "NumPy"), zipfile.ZipFile(self.path) as archive:
            return {name.removesuffix(".npy") for name in archive.namelist()} >= NAMES

    def holds_spikes(self) -> bool:
        return False

    def _of_type(self, *kinds: str) -> dict[str, Any]:
        arrays: dict[str, Any] = self.arrays()
        with whole(self.name, "pynapple"):
            kind = str(np.ravel(arrays["type"])[0])
        if kind not in kinds:
            raise InputError(f"{self.name}: is a {kind}, where a {' or a '.join(kinds)} is needed")
        for name in ("t", "d", "columns", "index", "keys"):
            if isinstance(arrays.get(name), Unreadable):
                raise InputError(f"{self.name}: {name!r} {arrays[name].reason}")
        return arrays

    def open(self, keys: Keys) -> Opened:
        arrays = self._of_type("TsdFrame", "Tsd", "Ts")
        columns, names = {"time": arrays["t"]}, [str(name) for name in arrays.get("columns", ())]
        if names == list(map(str, range(len(names)))):
            columns |= {"position": arrays["d"]} if "d" in arrays else {}
        else:
            columns |= dict(zip(names, arrays["d"].T, strict=True))
        return nullcontext(ArrayColumns(self.name, columns))

    def spikes(self, keys: Keys, clock: Clock) -> Spikes:
        arrays = self._of_type("TsGroup", "Tsd", "Ts")
        times = spike_times(arrays["t"], self.name)
        # `to_tsd` gives each spike its cell as its value.
        stored: list[str] = [name for name in ("index", "d") if name in arrays]
        if wanted := keys.use("columns.cell"):
            stored = [pick(stored, str(wanted), "columns.cell", self.name)]
        trains = by_cell(times, arrays[stored[0]] if stored else np.zeros(len(times)), self.name)
        if any("." in cell for cell in trains):
            raise InputError(f"{self.name}: its values are no cell ids; a TsGroup holds spikes")
        cells = distinct_ids(arrays.get("keys", trains), self.name)
        trains = {cell: trains.get(cell, times[:0]) for cell in cells}
        unobserved = _outside_support(arrays, times) * keys.peek("spike_time_scale")
        return Spikes(trains, self._labels(arrays, cells, keys), invalid=unobserved)

    def activity(self, keys: Keys, clock: Clock) -> Imaged:
        arrays = self._of_type("TsdFrame", "Tsd")
        values = arrays["d"].reshape(len(arrays["d"]), -1)
        cells = distinct_ids(arrays.get("columns", ["0"]), self.name)
        labels = self._labels(arrays, cells, keys)
        traces = StoredTraces([values], lambda _: (cells, labels), Timing(arrays["t"]), cell_axis=1)
        return imaged(traces, keys, clock, self.name)

    def _labels(self, arrays: dict[str, Any], cells: list[str], keys: Keys) -> dict[str, str]:
        """From an object's metadata. A saved file's are a pickle, so noise in them is refused."""
        if "_metadata" in arrays and not keys.options.cells and keys.peek("columns.label") != "":
            with zipfile.ZipFile(self.path) as archive:
                # NumPy's strings take four bytes a letter.
                text = archive.read("_metadata.npy").replace(b"\0", b"")
            if found := _MAY_MARK_NOISE.search(text):
                raise InputError(
                    f"{self.name}: its metadata mention {found[0].decode()}, but are a pickle, "
                    "which tdray never loads. Save only the cells you want, list them in `cells`, "
                    'or set columns = { label = "" } to keep all'
                )
        metadata = {name: each for name, each in arrays.items() if name.startswith("metadata.")}
        table = ArrayColumns(self.name, metadata)
        return labels_of(table, keys, cells, table.named)


def _outside_support(arrays: dict[str, Any], times: Floats) -> Floats:
    """[interval, 2]. The default support, from the first spike to the last, says nothing."""
    start, end = np.array(arrays["start"], np.float64), np.array(arrays["end"], np.float64)
    if len(times) and len(start):
        start[0] = -np.inf if start[0] == times.min() else start[0]
        end[-1] = np.inf if end[-1] == times.max() else end[-1]
    before, after = np.nextafter(start, -np.inf), np.nextafter(end, np.inf)
    return np.column_stack([np.r_[-np.inf, after], np.r_[before, np.inf]])
