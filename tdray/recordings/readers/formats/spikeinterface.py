"""A sorting that SpikeInterface saved: as a folder, within an analyzer's folder, or as .npz."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from tdray.core.errors import InputError
from tdray.recordings.readers.base import Clock, SpikeReader, Spikes, matching_files, whole
from tdray.recordings.readers.cells import distinct_ids, merged_labels
from tdray.recordings.readers.columns.arrays import ArrayColumns, numpy_array, numpy_arrays
from tdray.recordings.readers.keys import Keys
from tdray.recordings.readers.names import USUAL, pick, plain
from tdray.recordings.readers.spikes import read_spikes

VECTOR, INFO, CACHED = "spikes.npy", "numpysorting_info.json", "sorting_cached.npz"
LABELS = (*USUAL["label"], "bombcelllabel", "unitrefinelabel", "decoderlabel")


class SpikeInterface(SpikeReader):
    """The folder or its spikes.npy, or an .npz file. A spike vector alone is a plain table."""

    @property
    def _folder(self) -> Path:
        if not self.path.is_dir():
            return self.path.parent
        return self.path / "sorting" if (self.path / "sorting").is_dir() else self.path

    @property
    def _npz(self) -> Path | None:
        if self.path.suffix.lower() == ".npz":
            return self.path
        return self._folder / CACHED if (self._folder / CACHED).is_file() else None

    def recognises(self) -> bool:
        if self._npz is None:
            named = self.path.is_dir() or self.path.name == VECTOR
            return named and (self._folder / INFO).is_file()
        if self.source.path is None or not zipfile.is_zipfile(self._npz):
            return False
        with whole(self.name, "NumPy"), zipfile.ZipFile(self._npz) as archive:
            return "spike_indexes_seg0.npy" in archive.namelist()

    def _properties(self) -> list[Path]:
        alone = self._npz is not None and self._npz.name != CACHED
        files = [] if alone else matching_files(self._folder / "properties", "*.npy")
        return sorted((f for f in files if plain(f.stem) in LABELS), key=_rank)

    def files(self) -> list[Path]:
        files = [self._npz] if self._npz else [self._folder / VECTOR, self._folder / INFO]
        for file in files:
            if not file.is_file():
                raise InputError(f"{self.name}: has no {file.name}")
        return [*files, *self._properties()]

    def spikes(self, keys: Keys, clock: Clock) -> Spikes:
        with whole(self.name, "SpikeInterface"):
            units, rate, columns = self._of_npz(self._npz) if self._npz else self._of_folder()
        found = read_spikes(ArrayColumns(self.name, columns), _without_columns(keys), clock)
        cells = distinct_ids(units, self.name)
        trains = {c: found.trains.get(str(i), np.empty(0)) for i, c in enumerate(cells)}
        files = {file.stem: file for file in self._properties()}
        wanted = keys.use("columns.label")
        first = [pick(files, str(wanted), "columns.label", self.name)] if wanted else []
        given = [numpy_array(files[name]) for name in (*first, *files) if wanted != ""]
        with whole(self.name, "SpikeInterface"):
            return Spikes(trains, merged_labels(cells, given), unit="samples", rate=rate)

    def _of_folder(self) -> tuple[Any, float, dict[str, Any]]:
        info = json.loads((self._folder / INFO).read_bytes())
        vector = numpy_array(self._folder / VECTOR)
        columns = {name: vector[name] for name in ("sample_index", "unit_index", "segment_index")}
        return info["unit_ids"], float(info["sampling_frequency"]), columns

    def _of_npz(self, path: Path) -> tuple[Any, float, dict[str, Any]]:
        arrays = numpy_arrays(path, self.name)
        segments = range(int(np.ravel(arrays["num_segment"])[0]))
        times = [arrays[f"spike_indexes_seg{segment}"] for segment in segments]
        units = arrays["unit_ids"]
        given = [arrays[f"spike_labels_seg{segment}"].astype(units.dtype) for segment in segments]
        order = np.argsort(units)
        columns = {
            "sample_index": np.concatenate(times),
            "unit_index": order[np.searchsorted(units[order], np.concatenate(given))],
            "segment_index": np.repeat(segments, [len(each) for each in times]),
        }
        return units, float(np.ravel(arrays["sampling_frequency"])[0]), columns


def _rank(file: Path) -> int:
    return LABELS.index(plain(file.stem))


def _without_columns(keys: Keys) -> Keys:
    """The vector's columns are known, and its units are numbered by their place."""
    return Keys(
        keys.options.model_copy(
            update={"columns": None, "cells": None, "segment": keys.use("segment")}
        )
    )
