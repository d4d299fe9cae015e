"""A folder of Kilosort or Phy."""

import re
from collections import Counter
from pathlib import Path

import numpy as np

from tdray.core.errors import InputError
from tdray.recordings.readers.base import Clock, SpikeReader, Spikes
from tdray.recordings.readers.cells import NOISE, by_cell, cell_label, spike_times
from tdray.recordings.readers.columns.arrays import numpy_array
from tdray.recordings.readers.columns.text import TextColumns
from tdray.recordings.readers.keys import Keys
from tdray.recordings.readers.names import pick, plain

TIMES = "spike_times.npy"
CLUSTERS = ("spike_clusters.npy", "spike_templates.npy")  # the second until Phy has saved
PARAMETERS = "params.py"
TABLES = (
    "cluster_KSLabel.tsv",
    "cluster_groups.csv",
    "cluster_group.tsv",
    "cluster_si_unit_ids.tsv",
)
SUMMARY = "cluster_info.tsv"  # repeats the others
OWN_IDS = "si_unit_id"  # SpikeInterface's export numbers the units afresh, and keeps their ids here
VERDICTS = ("group", "KSLabel")  # the curator's, and else Kilosort's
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

    def _tables(self) -> list[Path]:
        return self._present(*TABLES, *[SUMMARY] * (not self._present("cluster_group.tsv")))

    def files(self) -> list[Path]:
        return [self._clusters(), *self._present(TIMES, PARAMETERS), *self._tables()]

    def spikes(self, keys: Keys, clock: Clock) -> Spikes:
        clusters = np.ravel(numpy_array(self._clusters()))
        # Kilosort 2 may add columns, after that of the samples.
        stored = numpy_array(self._folder / TIMES)
        times = spike_times(stored[:, 0] if stored.ndim == 2 else stored, f"{self.name}, {TIMES}")
        trains = by_cell(times, clusters, self.name)
        known = self._described()
        wanted = keys.use("columns.label")
        first = [pick(known, str(wanted), "columns.label", self.name)] if wanted else []
        columns = [known[name] for name in (*first, *VERDICTS) if name in known and wanted != ""]
        labels = {cell: _label(cell, columns, known.get("group", {})) for cell in trains if columns}
        names = self._ids(list(trains), known, keys)
        trains = {names[cell]: train for cell, train in trains.items()}
        labels = {names[cell]: label for cell, label in labels.items()}
        if (times % 1 > 0).any():  # someone has saved seconds under this name
            return Spikes(trains, labels)
        return Spikes(trains, labels, unit="samples", rate=self._rate())

    def _described(self) -> dict[str, dict[str, str]]:
        """By a column's name and a cluster, its value. An earlier table is overruled."""
        known: dict[str, dict[str, str]] = {}
        for file in sorted(self._tables(), key=lambda file: file.name != SUMMARY):
            table = TextColumns(file, str(file))
            cluster = table.usual("cell", words=("clusterid", "id"))
            if cluster is None:
                raise InputError(f"{file}: has no column cluster_id")
            for name in (*VERDICTS, OWN_IDS):
                if (column := table.usual("label", words=[plain(name)])) is not None:
                    pairs = zip(table.texts(cluster), table.texts(column), strict=True)
                    known.setdefault(name, {}).update({c: v for c, v in pairs if c and v})
        # The curator's verdicts are of clusters, which a template's number need not name.
        if self._clusters() != self._present(*CLUSTERS)[0]:
            known.pop("group", None)
        return known

    def _ids(
        self, clusters: list[str], known: dict[str, dict[str, str]], keys: Keys
    ) -> dict[str, str]:
        """Each cluster's cell. One that the curator split or merged has no id of its own."""
        choices = ["cluster_id", *[OWN_IDS] * (OWN_IDS in known)]
        wanted = keys.use("columns.cell")
        if (
            pick(choices, str(wanted), "columns.cell", self.name) if wanted else choices[-1]
        ) != OWN_IDS:
            return {cluster: cluster for cluster in clusters}
        own = {cluster: known[OWN_IDS].get(cluster) for cluster in clusters}
        counts = Counter(own.values())
        return {c: cell if cell and counts[cell] == 1 else f"phy{c}" for c, cell in own.items()}

    def _rate(self) -> float | None:
        """params.py is Python, and is never run."""
        found = [_RATE.findall(file.read_bytes()) for file in self._present(PARAMETERS)]
        return float(found[0][-1][0]) if found and found[0] else None


def _label(cell: str, columns: list[dict[str, str]], curated: dict[str, str]) -> str:
    """The first verdict on a cluster. The curator's noise is noise whichever column is chosen."""
    words = [cell_label(column[cell]) for column in columns if cell in column]
    return NOISE if cell_label(curated.get(cell)) == NOISE else next(iter(words), "unsorted")
