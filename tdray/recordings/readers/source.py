"""An input of a recording, and the format that its name implies. One line registers a format."""

import re
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name

from tdray.core.errors import InputError
from tdray.core.inputs import Input
from tdray.recordings.readers.base import Format

FORMATS = {
    ".npy": "arrays:Arrays",
    ".npz": "arrays:Arrays",
    ".parquet": "parquet:Parquet",
    ".pq": "parquet:Parquet",
    ".mat": "kavli:Kavli",
    ".whl": "neurosuite:Neurosuite",
    ".nwb": "nwb:Nwb",
}
OTHERWISE = "text:Text"
_LEADS_A_FOLDER = re.compile(r"(?!\.).*(pos\.mat|\.whl)", re.IGNORECASE)
_FOLLOWS_A_WHL = re.compile(r".*\.(res|clu)(\.\d+)?")


class Source(Input):
    @cached_property
    def format(self) -> Format:
        path = self._leading_file() if self.path else Path("memory.npz")
        reader = resolve_name(f"{__package__}.{FORMATS.get(path.suffix.lower(), OTHERWISE)}")
        return reader(self, path)  # type: ignore[no-any-return]

    def _leading_file(self) -> Path:
        """The file itself, or the one that holds the positions in a Kavli or Neurosuite folder."""
        if self.path is None or not self.path.is_dir():
            [path] = super().files()
            if _FOLLOWS_A_WHL.fullmatch(path.name):
                raise InputError(f"{self.name}: name the .whl file beside it, which leads to it")
        else:
            found = sorted(f for f in self.path.iterdir() if _LEADS_A_FOLDER.fullmatch(f.name))
            if len(found) != 1:
                raise InputError(
                    f"{self.name}: is a folder with {len(found)} files named *_pos.mat or *.whl; "
                    "name the file itself"
                )
            [path] = found
        if not path.stat().st_size:
            raise InputError(f"{self.name}: {path.name} is empty")
        return path

    def files(self) -> list[Path]:
        return self.format.files() if self.path else []
