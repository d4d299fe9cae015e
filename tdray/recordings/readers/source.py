"""An input of a recording, and its format. One line in `FORMATS` registers a format."""

import copy
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Self

from tdray.core.errors import InputError
from tdray.core.inputs import Input
from tdray.recordings.readers.base import ActivityReader, PositionReader, Reader, SpikeReader
from tdray.recordings.readers.objects import as_arrays

_GENERIC, _TOOLS = "tdray.recordings.readers.generic", "tdray.recordings.readers.formats"
# Of the formats that recognise an input, the last reads it.
FORMATS = {
    "text": f"{_GENERIC}:Text",
    "parquet": f"{_GENERIC}:Parquet",
    "numpy": f"{_GENERIC}:Numpy",
    "matlab": f"{_GENERIC}:Matlab",
    "hdf5": f"{_GENERIC}:Hdf5",
    "deeplabcut": f"{_TOOLS}.deeplabcut:DeepLabCut",
    "sleap": f"{_TOOLS}.sleap:Sleap",
    "kavli": f"{_TOOLS}.kavli:Kavli",
    "neurosuite": f"{_TOOLS}.neurosuite:Neurosuite",
    "phy": f"{_TOOLS}.phy:Phy",
    "spikeinterface": f"{_TOOLS}.spikeinterface:SpikeInterface",
    "suite2p": f"{_TOOLS}.suite2p:Suite2p",
    "suite2p_f": f"{_TOOLS}.suite2p:Suite2pFluorescence",
    "pynapple": f"{_TOOLS}.pynapple:Pynapple",
    "nwb": f"{_TOOLS}.nwb:Nwb",
}
KINDS: dict[str, Any] = {
    "position": PositionReader,
    "spikes": SpikeReader,
    "activity": ActivityReader,
}


class Source(Input):
    """A file, a folder or arrays, as the value of a key such as `position`."""

    def __init__(self, given: Any, folder: Path, key: str) -> None:
        super().__init__(as_arrays(given, key), folder, key)
        self.key = key
        self.format: str | None = None

    def in_format(self, name: str) -> Self:
        """Return this input, to be read in a format whatever its name says."""
        other = copy.copy(self)
        other.format = name
        vars(other).pop("digest", None)
        return other

    @property
    def reader(self) -> Reader:
        """Return a reader of the stated format, or of the one that recognises the input."""
        if self.path is not None and not self.path.is_dir():
            [file] = super().files()
            if not file.stat().st_size:
                raise InputError(f"{self.name}: {file.name} is empty")
        if self.format is not None:
            return resolve_name(FORMATS[self.format])(self)  # type: ignore[no-any-return]
        readers: list[Reader] = [resolve_name(each)(self) for each in reversed(FORMATS.values())]
        # A folder may hold one tool's positions and another's spikes.
        readers.sort(key=lambda reader: not isinstance(reader, KINDS.get(self.key, Reader)))
        try:
            return next(reader for reader in readers if reader.recognises())
        except StopIteration:
            problem = "is a folder of no layout that tdray knows; name the file itself"
            if self.name.rstrip("/").endswith(".zarr"):
                problem = (
                    "is Zarr, which tdray does not read; save it as a binary_folder, or as NWB"
                )
            raise InputError(f"{self.name}: {problem}") from None
        except OSError as error:
            raise InputError(f"{self.name}: {error.strerror}") from error

    def reader_of(self, kind: Any, what: str) -> Any:
        """Return the reader, which has to be of a kind that reads `what`."""
        reader = self.reader
        if not isinstance(reader, kind):
            raise InputError(
                f"{self.name}: is in {type(reader).__name__}'s format, which has no {what}"
            )
        return reader

    def files(self) -> list[Path]:
        return self.reader.files() if self.path else []

    @cached_property
    def digest(self) -> str:
        """Return the SHA-256 of what is read."""
        return self.reader.digest() or super().digest
