"""The Kavli layout: NAME_pos.mat, with a NAME_T<tetrode>C<cell>.mat beside it for each cell."""

import re
from functools import cached_property
from pathlib import Path

from tdray.core.arrays import Floats
from tdray.core.errors import InputError
from tdray.recordings.readers.base import (
    Clock,
    PositionReader,
    Positions,
    SpikeReader,
    Spikes,
    matching_files,
    only_file,
)
from tdray.recordings.readers.cells import spike_times
from tdray.recordings.readers.columns.arrays import ArrayColumns, matlab_arrays
from tdray.recordings.readers.keys import Keys
from tdray.recordings.readers.positions import read_positions

POSITIONS = "*pos.mat"


class Kavli(PositionReader, SpikeReader):
    """The file of positions, or its folder."""

    def recognises(self) -> bool:
        if self.path.is_dir():
            return bool(matching_files(self.path, POSITIONS))
        return self.path.suffix.lower() == ".mat" and bool(self._cell_files())

    @cached_property
    def _leading(self) -> Path:
        return only_file(self.path, POSITIONS, self.name) if self.path.is_dir() else self.path

    def _cell_files(self) -> dict[str, Path]:
        stem = re.sub(r"(?i)_?pos$", "", self._leading.stem)
        pattern = re.compile(re.escape(stem) + r"_?(t\d+c\d+)\.mat", re.IGNORECASE)
        files: dict[str, Path] = {}
        for file in sorted(self._leading.parent.iterdir()):
            if found := pattern.fullmatch(file.name):
                cell = found[1].upper()
                if files.setdefault(cell, file) != file:
                    raise InputError(f"{file} and {files[cell].name} are both cell {cell}")
        return files

    def files(self) -> list[Path]:
        return [self._leading, *self._cell_files().values()]

    def positions(self, keys: Keys) -> Positions:
        return read_positions(_variables(self._leading), keys)

    def spikes(self, keys: Keys, clock: Clock) -> Spikes:
        if not (files := self._cell_files()):
            raise InputError(
                f"{self.name}: no cell's file, such as NAME_T1C1.mat, lies beside "
                f"{self._leading.name}"
            )
        return Spikes({cell: _train(file) for cell, file in files.items() if keys.selects(cell)})


def _variables(path: Path) -> ArrayColumns:
    return ArrayColumns(str(path), matlab_arrays(path, str(path)), nested=True)


def _train(path: Path) -> Floats:
    variables = _variables(path)
    column = variables.usual("spike_time", words=("cellts", "ts"))
    if column is None:
        raise InputError(f"{path}: has no variable cellTS that is one row or column of numbers")
    return spike_times(variables.vector(column), str(path))
