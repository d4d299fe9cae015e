"""Neurosuite: NAME.whl, with NAME.res and NAME.clu, or a pair NAME.res.N for each group N."""

import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from tdray.core.arrays import Floats
from tdray.core.errors import InputError
from tdray.core.inputs import Input
from tdray.core.settings import suggest
from tdray.recordings.readers.base import (
    Format,
    ReadOptions,
    Track,
    by_cell,
    spike_times,
    tetrode_cell,
)
from tdray.recordings.readers.text import Text

SAMPLING_RATE = 20_000.0
FRAME_RATE = 39.0625
MISSING = (-1, 1023)
FIRST_CELL = 2  # clusters 0 and 1 are artefacts and noise
END_SLACK = 0.01  # of the session, between its last frame and its last spike


class Neurosuite(Format):
    options = ("sampling_rate", "labels")

    def _beside(self, ending: str) -> Path:
        return self.path.with_name(f"{self.path.stem}.{ending}")

    def _groups(self) -> list[str]:
        """The endings after "res": "" alone if there is a merged file, else ".1", ".2"..."""
        pattern = re.compile(re.escape(self.path.stem) + r"\.(?:res|clu)(|\.\d+)")
        found = {m[1] for file in self.path.parent.iterdir() if (m := pattern.fullmatch(file.name))}
        return [""] if "" in found else sorted(found)

    def files(self) -> list[Path]:
        endings = [kind + group for group in self._groups() for kind in ("res", "clu", "des")]
        return [self.path, *filter(Path.is_file, map(self._beside, [*endings, "xml"]))]

    def track(self, options: ReadOptions) -> Track:
        """The first two columns, which are the first LED's."""
        position = _numbers(self.path, columns=2)
        position[np.isin(position, MISSING).any(axis=1)] = np.nan
        rate = (options.frame_rate or FRAME_RATE) * options.time_scale
        return Track(np.arange(len(position)) / rate, position)

    def spikes(self, options: ReadOptions, track: Track) -> dict[str, Floats]:
        groups = self._groups()
        if not groups:
            raise InputError(f"{self.name}: no {self._beside('res').name} lies beside it")
        stated = options.sampling_rate or self._declared_rate()
        rate, last, count = stated or SAMPLING_RATE, 0.0, 0
        trains: dict[str, Floats] = {}
        labels: set[str] = set()
        for group in groups:
            res, clu = self._beside(f"res{group}"), self._beside(f"clu{group}")
            # The header, a count of clusters, is often wrong.
            clusters = _numbers(clu, required="number")[1:, 0].astype(np.int32)
            samples = _samples(res, len(clusters))
            if len(samples) != len(clusters):
                raise InputError(
                    f"{res} has {len(samples):,} spikes, but {clu.name} has {len(clusters):,} "
                    "after its header line; is one cut short?"
                )
            samples /= rate
            last, count = float(np.nanmax(samples, initial=last)), count + len(samples)
            found = by_cell(samples, clusters, str(clu))
            cells = {int(c): train for c, train in found.items() if int(c) >= FIRST_CELL}
            if options.labels:
                kinds = self._labels(group, max(cells, default=0))
                labels |= set(kinds)
                cells = {c: t for c, t in cells.items() if kinds[c - FIRST_CELL] in options.labels}
            for cell, train in cells.items():
                trains[tetrode_cell(group[1:], str(cell)) if group else str(cell)] = train
        if count and not (stated and options.frame_rate):
            self._check_ends(last * options.spike_time_scale, count, rate, track, options)
        for label in options.labels or ():
            if label not in labels and not trains:
                raise InputError(
                    f"{self.name}: no cell is labelled {label!r}; {suggest(label, labels)}"
                )
        return trains

    def _check_ends(
        self, last: float, spikes: int, rate: float, track: Track, options: ReadOptions
    ) -> None:
        """The files cover one session, so they end together unless an assumed rate is wrong."""
        end = track.time.max() * options.time_scale
        slack = max(1, END_SLACK * end)
        # Few spikes may well stop early.
        if last > end + slack or last < end - max(slack, 200 * end / spikes):
            raise InputError(
                f"{self.name}: at {rate:,g} Hz the spikes end at {last:,.1f} s, but at "
                f"{options.frame_rate or FRAME_RATE:g} Hz the positions end at {end:,.1f} s; set "
                "both sampling_rate and frame_rate to this recording's"
            )

    def _labels(self, group: str, last_cluster: int) -> list[str]:
        """A line for each cluster, from 2."""
        des = self._beside(f"des{group}")
        try:
            labels = des.read_text(encoding="utf-8-sig").split()
        except (OSError, UnicodeError) as error:
            raise InputError(f"{des}: `labels` needs this file, as text") from error
        if len(labels) <= last_cluster - FIRST_CELL:
            raise InputError(
                f"{des}: has {len(labels)} labels, for clusters {FIRST_CELL} to {last_cluster}"
            )
        return labels

    def _declared_rate(self) -> float | None:
        xml = self._beside("xml")
        if not xml.is_file():
            return None
        try:
            rate = float(ElementTree.parse(xml).findtext("acquisitionSystem/samplingRate", ""))
        except (ElementTree.ParseError, ValueError, OSError):
            rate = 0.0
        if not rate > 0:
            raise InputError(f"{xml}: states no samplingRate; set sampling_rate, in Hz")
        return rate


def _samples(res: Path, spikes: int) -> Floats:
    """Each spike's sample number, or NaN. Empty lines are spikes if the count needs them all."""
    samples = spike_times(_numbers(res)[:, 0], str(res))
    if len(samples) < spikes:
        with res.open(encoding="utf-8-sig") as stream:
            filled = np.fromiter((bool(line.strip()) for line in stream), bool)
        if len(filled) == spikes and filled.sum() == len(samples):
            by_line = np.full(spikes, np.nan)
            by_line[filled] = samples
            return by_line
    return samples


def _numbers(path: Path, columns: int = 1, required: str = "") -> Floats:
    """[line, column]. What is missing is NaN, unless `required` names it."""
    source = Input(path, Path(), "")
    text = Text(source, source.files()[0])
    width = text.without_header()
    if not width:
        return np.empty((0, columns))
    if width < columns or (columns == 1 and width > 1):
        raise InputError(f"{path}: has {width} numbers on its first line, not {columns}")
    return np.concatenate(
        [
            np.column_stack([text.numbers(batch, column, required) for column in range(columns)])
            for batch in text.batches(range(columns))
        ]
    )
