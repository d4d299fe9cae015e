"""Telling a whole part from a damaged one. A fault of the storage is neither: it is raised."""

from tdray.results import checksum
from tdray.results.folder import Folder, Stamp

_MAGIC = b"PAR1"  # opens and closes every Parquet file


class Inspector:
    """Reads each part once, for as long as its size and time stay the same."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._whole: dict[str, Stamp] = {}

    def is_whole(self, name: str, stamp: Stamp | None, decode: bool = False) -> bool:
        """Whether a part is as it was written. `stamp` is from a listing; None if that lacks it.

        A part without a checksum is judged by its two ends, or with `decode` by reading its rows.
        """
        if stamp is None:
            return False
        if self._whole.get(name) == stamp:
            return True
        data = self._folder.read(name) or b""
        whole = checksum.matches(data)
        if whole is None:
            if not decode:
                return data.startswith(_MAGIC) and data.endswith(_MAGIC)
            from tdray.results.parquet import decoded  # pyarrow is slow to import

            whole = decoded(data) is not None
        if whole:
            self._whole[name] = stamp
        return whole
