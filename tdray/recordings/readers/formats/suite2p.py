"""A folder of suite2p. Its ops.npy and stat.npy are pickles, and are never opened."""

import re
from pathlib import Path

from tdray.core.errors import InputError
from tdray.recordings.readers.activity import StoredTraces, cell_verdicts, imaged
from tdray.recordings.readers.base import ActivityReader, Clock, Imaged
from tdray.recordings.readers.columns.arrays import numpy_array
from tdray.recordings.readers.keys import Keys

DECONVOLVED, VERDICTS = "spks.npy", "iscell.npy"


class Suite2p(ActivityReader):
    """A plane's folder, the folder of all planes, or a .npy file beside iscell.npy."""

    traces = DECONVOLVED

    def _planes(self) -> dict[str, Path]:
        """Each plane's file of traces, by what its cells' ids start with."""
        if not self.path.is_dir():
            return {"": self.path}
        root = self.path / "suite2p" if (self.path / "suite2p").is_dir() else self.path
        found = (re.fullmatch(r"plane(\d+)", folder.name) for folder in root.iterdir())
        numbers = sorted(int(plane[1]) for plane in found if plane)
        planes = {f"P{number}C": root / f"plane{number}" / self.traces for number in numbers}
        return planes if len(planes) > 1 else {"": next(iter(planes.values()), root / self.traces)}

    def recognises(self) -> bool:
        if not (self.path.is_dir() or self.path.name in (DECONVOLVED, "F.npy", "F_chan2.npy")):
            return False
        return any(file.with_name(VERDICTS).is_file() for file in self._planes().values())

    def files(self) -> list[Path]:
        files = [
            f for traces in self._planes().values() for f in (traces, traces.with_name(VERDICTS))
        ]
        for file in files:
            if not file.is_file():
                raise InputError(f"{self.name}: has no {file.parent.name}/{file.name}")
        return files

    def activity(self, keys: Keys, clock: Clock) -> Imaged:
        if keys.peek("columns.activity"):
            raise InputError(
                f"{self.name}: `columns.activity` does not apply to suite2p's files. A folder "
                'gives spks.npy, and with format = "suite2p_f" it gives F.npy'
            )
        self.files()
        parts = []
        labels: dict[str, str] = {}
        for prefix, file in self._planes().items():
            parts.append(numpy_array(file))
            cells = [f"{prefix}{row}" for row in range(len(parts[-1]))]
            labels |= cell_verdicts(cells, numpy_array(file.with_name(VERDICTS)), str(file))
        # The last sweep through the planes may be cut short.
        lengths = sorted(part.shape[-1] for part in parts)
        if lengths[-1] > lengths[0] + 1:
            raise InputError(
                f"{self.name}: its planes have from {lengths[0]} to {lengths[-1]} samples"
            )
        unlabelled = keys.peek("columns.label") == ""
        traces = StoredTraces(
            parts, lambda _: (list(labels), {} if unlabelled else labels), cell_axis=0
        )
        return imaged(traces, keys, clock, self.name)


class Suite2pFluorescence(Suite2p):
    """The same folders, of which F.npy is read. Only `format` chooses it."""

    traces = "F.npy"

    def recognises(self) -> bool:
        return False
