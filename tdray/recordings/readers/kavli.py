"""The Kavli layout: NAME_pos.mat, with a NAME_T<tetrode>C<cell>.mat beside it for each cell."""

import re
from pathlib import Path

import numpy as np

from tdray.core.arrays import Floats
from tdray.core.errors import InputError
from tdray.core.inputs import finite
from tdray.recordings.readers.base import Format, ReadOptions, Track, spike_times


class Kavli(Format):
    def _cell_files(self) -> dict[str, Path]:
        stem = re.sub(r"(?i)_?pos$", "", self.path.stem)
        pattern = re.compile(re.escape(stem) + r"_?(t\d+c\d+)\.mat", re.IGNORECASE)
        files: dict[str, Path] = {}
        for file in sorted(self.path.parent.iterdir()):
            if found := pattern.fullmatch(file.name):
                cell = found[1].upper()
                if files.setdefault(cell, file) != file:
                    raise InputError(f"{file} and {files[cell].name} are both cell {cell}")
        return files

    def files(self) -> list[Path]:
        return [self.path, *self._cell_files().values()]

    def track(self, options: ReadOptions) -> Track:
        time, x, y = _vectors(self.path, ["post"], ["posx"], ["posy"])
        if not len(time) == len(x) == len(y):
            raise InputError(
                f"{self.path}: post, posx and posy have {len(time):,}, {len(x):,} and {len(y):,} "
                "entries"
            )
        time = finite(time, f"{self.path}, post")
        return Track(self.frame_times(time, time, options), np.column_stack([x, y]))

    def spikes(self, options: ReadOptions, track: Track) -> dict[str, Floats]:
        files = self._cell_files()
        if not files:
            raise InputError(
                f"{self.name}: no cell's file, such as NAME_T1C1.mat, lies beside {self.path.name}"
            )
        return {
            cell: spike_times(_vectors(file, ["cellTS", "ts"])[0], str(file))
            for cell, file in files.items()
            if options.selects(cell)
        }


def _vectors(path: Path, *spellings: list[str]) -> list[Floats]:
    """One variable for each list of `spellings`, whether it was saved as a row or a column."""
    from scipy.io import loadmat

    try:
        variables = {name.lower(): value for name, value in loadmat(path).items()}
    except NotImplementedError as error:
        raise InputError(f"{path}: is a version 7.3 file; save it again with -v7") from error
    except Exception as error:  # SciPy raises whatever its parser trips over
        raise InputError(f"{path}: not a whole MATLAB file") from error
    vectors: list[Floats] = []
    for names in spellings:
        value = next((variables[n.lower()] for n in names if n.lower() in variables), None)
        if value is None:
            hint = "; `position` should name the NAME_pos.mat file" if len(spellings) > 1 else ""
            raise InputError(f"{path}: has no variable {names[0]}{hint}")
        if (
            not isinstance(value, np.ndarray)
            or value.dtype.kind not in "iuf"
            or min(value.shape) > 1
        ):
            raise InputError(f"{path}: {names[0]} should be one row or column of numbers")
        vectors.append(value.astype(np.float64).ravel())
    return vectors
