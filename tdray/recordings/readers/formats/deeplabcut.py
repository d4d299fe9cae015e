"""DeepLabCut: the .csv or .h5 file of a video's poses, of one animal or of several."""

from collections.abc import Sequence

from tdray.core.errors import InputError
from tdray.recordings.readers.base import PositionReader, Positions
from tdray.recordings.readers.columns.arrays import ArrayColumns, is_hdf5, open_hdf5
from tdray.recordings.readers.columns.base import Columns
from tdray.recordings.readers.columns.text import Layout, TextColumns, split, split_alone
from tdray.recordings.readers.keys import Keys
from tdray.recordings.readers.pickles import listed_values
from tdray.recordings.readers.positions import read_positions

GROUPS = ("df_with_missing", "tracks")
QUANTITIES = ("x", "y", "z", "likelihood")


class DeepLabCut(PositionReader):
    """Columns under the levels scorer, individuals, bodyparts and coords, by frame number."""

    def recognises(self) -> bool:
        if not self.path.is_file():
            return False
        if is_hdf5(self.path):
            with open_hdf5(self.path, self.name) as file:
                return any(name in file and "pandas_type" in file[name].attrs for name in GROUPS)
        with self.path.open("rb") as stream:
            return stream.read(32).lstrip(b'\xef\xbb\xbf"').lower().startswith(b"scorer")

    def positions(self, keys: Keys) -> Positions:
        table = self._stored() if is_hdf5(self.path) else _Levels(self.path, self.name)
        return read_positions(table, keys)

    def _stored(self) -> Columns:
        """pandas pickles the names of a table's columns."""
        with open_hdf5(self.path, self.name, "DeepLabCut") as file:
            stored = next(file[name] for name in GROUPS if name in file).get("table")
            if stored is None or stored.dtype.names != ("index", "values_block_0"):
                raise InputError(f"{self.name}: is not as DeepLabCut saves it; export it as CSV")
            rows = stored[()]
            words = listed_values(bytes(stored.attrs["values_block_0_kind"])) or []
            columns = rows["values_block_0"].T
            levels = len(words) // len(columns)
            names = [_name(words[i : i + levels]) for i in range(0, len(words), levels)]
            arrays = dict(zip(names, columns, strict=True))
        return ArrayColumns(self.name, {"frame": rows["index"], **arrays})


def _name(levels: Sequence[object]) -> str:
    """Such as "head.x", or "mouse1/head.x" with individuals."""
    return f"{'/'.join(map(str, levels[1:-1]))}.{levels[-1]}"


class _Levels(TextColumns):
    def _find_layout(self, chosen: set[str]) -> Layout:
        delimiter = split_alone(self._head[0])[1]
        rows = [split(line, delimiter) for line in self._head[:4]]
        last = [number for number, row in enumerate(rows) if row and row[-1].lower() in QUANTITIES]
        levels = rows[: last[-1] + 1] if last else []
        if len(levels) < 3 or len({len(level) for level in levels}) > 1:
            raise InputError(f"{self.name}: lacks DeepLabCut's rows scorer, bodyparts and coords")
        self.names = ["frame", *map(_name, list(zip(*levels, strict=True))[1:])]
        return Layout(len(levels), delimiter, len(self.names))
