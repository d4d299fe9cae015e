"""A folder of Kilosort or Phy."""

import re
from pathlib import Path

import numpy as np

from tdray.core.errors import InputError
from tdray.recordings.readers.base import Clock, SpikeReader, Spikes
from tdray.recordings.readers.cells import by_cell, cell_label, spike_times
from tdray.recordings.readers.columns.arrays import numpy_array
from tdray.recordings.readers.columns.text import TextColumns
from tdray.recordings.readers.keys import Keys

TIMES = "spike_times.npy"
CLUSTERS = ("spike_clusters.npy", "spike_templates.npy")  # the second until Phy has saved
PARAMETERS = "params.py"
# Kilosort's verdicts, and then the curator's, which replace them.
LABELS = ("cluster_KSLabel.tsv", "cluster_groups.csv", "cluster_group.tsv")
_RATE = re.compile(rb"(?m)^sample_rate\s*=\s*(?:[\w.]+\()?(\d+\.?\d*(?:[eE]\+?\d+)?)\)?\s*(#.*)?$")


class Phy(SpikeReader):
    """The folder, or its spike_times.npy, spike_clusters.npy or params.py."""

    @property
    def _folder(self) -> Path:
        return self.path if self.path.is_dir() else self.path.parent

    def recognises(self) -> bool:
        named = self.path.is_dir() or self.path.name in (TIMES, *CLUSTERS, PARAMETERS)
        return named and (self._folder / TIMES).is_file() and bool(self._present(*CLUSTERS))

    def _present(self, *names: str) -> list[Path]:
        return [self._folder / name for name in names if (self._folder / name).is_file()]

    def _clusters(self) -> Path:
        if not (self._present(TIMES) and (found := self._present(*CLUSTERS))):
            raise InputError(f"{self.name}: should have {TIMES} and {CLUSTERS[0]}")
        return self.path if self.path in found else found[0]

    def files(self) -> list[Path]:
        return [self._clusters(), *self._present(TIMES, PARAMETERS, *LABELS)]

    def spikes(self, keys: Keys, clock: Clock) -> Spikes:
        clusters = np.ravel(numpy_array(self._clusters()))
        # Kilosort 2 may add columns, after that of the samples.
        stored = numpy_array(self._folder / TIMES)
        times = spike_times(stored[:, 0] if stored.ndim == 2 else stored, f"{self.name}, {TIMES}")
        trains = by_cell(times, clusters, self.name)
        labels = dict.fromkeys(trains, "unsorted") if self._present(*LABELS) else {}
        # The curator's verdicts are of clusters, which a template's number need not name.
        curated = self._clusters() == self._present(*CLUSTERS)[0]
        for file in self._present(*LABELS[: None if curated else 1]):
            table = TextColumns(file, str(file))
            if len(table.names) < 2:
                raise InputError(f"{file}: should have a column of clusters and one of labels")
            pairs = zip(table.texts(0), table.texts(1), strict=True)
            labels |= {cell: cell_label(label) for cell, label in pairs if cell and label}
        if (times % 1 > 0).any():  # someone has saved seconds under this name
            return Spikes(trains, labels)
        return Spikes(trains, labels, unit="samples", rate=self._rate())

    def _rate(self) -> float | None:
        """params.py is Python, and is never run."""
        found = [_RATE.findall(file.read_bytes()) for file in self._present(PARAMETERS)]
        return float(found[0][-1][0]) if found and found[0] else None
