"""DeepLabCut: the .csv or .h5 file of a video's poses, of one animal or of several."""

from typing import Any

from tdray.core.errors import InputError
from tdray.recordings.readers.base import PositionReader, Positions
from tdray.recordings.readers.columns.arrays import ArrayColumns, is_hdf5, open_hdf5
from tdray.recordings.readers.columns.base import Columns
from tdray.recordings.readers.columns.text import TextColumns
from tdray.recordings.readers.keys import Keys
from tdray.recordings.readers.names import pose_name
from tdray.recordings.readers.pickles import listed_values
from tdray.recordings.readers.positions import read_positions


class DeepLabCut(PositionReader):
    """Columns under the levels scorer, individuals, bodyparts and coords, by frame number."""

    def recognises(self) -> bool:
        if not is_hdf5(self.path):
            return False  # its .csv file is read as any text is
        with open_hdf5(self.path, self.name) as file:
            return bool(_frames(file))

    def positions(self, keys: Keys) -> Positions:
        table = self._stored() if is_hdf5(self.path) else TextColumns(self.path, self.name)
        return read_positions(table, keys)

    def _stored(self) -> Columns:
        """pandas pickles the names of a table's columns."""
        with open_hdf5(self.path, self.name, "DeepLabCut") as file:
            stored = _frames(file)[0].get("table") if len(_frames(file)) == 1 else None
            if stored is None or stored.dtype.names != ("index", "values_block_0"):
                raise InputError(f"{self.name}: is not as DeepLabCut saves it; export it as CSV")
            rows = stored[()]
            words = listed_values(bytes(stored.attrs["values_block_0_kind"])) or []
            columns = rows["values_block_0"].T
            levels = len(words) // len(columns)
            if levels < 3:
                raise InputError(f"{self.name}: is a table of pandas; export it as CSV")
            names = [pose_name(words[i + 1 : i + levels]) for i in range(0, len(words), levels)]
            arrays = dict(zip(names, columns, strict=True))
        return ArrayColumns(self.name, {"frame": rows["index"], **arrays})


def _frames(file: Any) -> list[Any]:
    """The data frames that pandas stored, under whatever key."""
    return [group for group in file.values() if group is not None and "pandas_type" in group.attrs]
