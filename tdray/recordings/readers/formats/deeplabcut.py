"""DeepLabCut: the .csv or .h5 file of a video's poses, of one animal or of several."""

from tdray.core.errors import InputError
from tdray.recordings.readers.base import PositionReader, Positions
from tdray.recordings.readers.columns.arrays import ArrayColumns, is_hdf5, open_hdf5
from tdray.recordings.readers.columns.base import Columns
from tdray.recordings.readers.columns.text import TextColumns
from tdray.recordings.readers.keys import Keys
from tdray.recordings.readers.names import pose_name
from tdray.recordings.readers.pickles import listed_values
from tdray.recordings.readers.positions import read_positions

GROUPS = ("df_with_missing", "tracks")


class DeepLabCut(PositionReader):
    """Columns under the levels scorer, individuals, bodyparts and coords, by frame number."""

    def recognises(self) -> bool:
        if not is_hdf5(self.path):
            return False  # its .csv file is read as any text is
        with open_hdf5(self.path, self.name) as file:
            return any(name in file and "pandas_type" in file[name].attrs for name in GROUPS)

    def positions(self, keys: Keys) -> Positions:
        table = self._stored() if is_hdf5(self.path) else TextColumns(self.path, self.name)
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
            names = [pose_name(words[i + 1 : i + levels]) for i in range(0, len(words), levels)]
            arrays = dict(zip(names, columns, strict=True))
        return ArrayColumns(self.name, {"frame": rows["index"], **arrays})
