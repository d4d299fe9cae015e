"""Neurosuite: NAME.whl, with NAME.res and NAME.clu, or with a pair of them for each group."""

import re
from functools import cached_property
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from tdray.core.arrays import Floats
from tdray.core.errors import InputError
from tdray.core.inputs import Input
from tdray.recordings.readers.base import (
    Clock,
    PositionReader,
    Positions,
    SpikeReader,
    Spikes,
    Timing,
    matching_files,
    only_file,
)
from tdray.recordings.readers.cells import by_cell, cell_label, spike_times, tetrode_cell
from tdray.recordings.readers.columns.text import BareNumbers
from tdray.recordings.readers.keys import Keys

SAMPLING_RATE = 20_000.0
FRAME_RATE = 39.0625  # a frame for every 512 samples
MISSING = (-1, 1023)
FIRST_CELL = 2  # clusters 0 and 1 are artefacts and noise
END_SLACK = 0.01  # of the session, between its last frame and its last spike
_SPIKE_FILE = re.compile(r"(.+)\.(?:res|clu)(\.\d+)?")


class Neurosuite(PositionReader, SpikeReader):
    """The .whl file or its folder. For spikes alone, also a .res, .clu or .xml file."""

    def recognises(self) -> bool:
        if self.path.is_dir():
            patterns = ("*.whl", "*.clu", "*.clu.*")
            return any(matching_files(self.path, pattern) for pattern in patterns)
        known = self.path.suffix.lower() == ".whl" or _SPIKE_FILE.fullmatch(self.path.name)
        return bool(known or (self.path.suffix == ".xml" and self._groups))

    @cached_property
    def _leading(self) -> Path:
        """The file whose name the others share."""
        if not self.path.is_dir():
            return self.path
        stems = {_stem(file) for file in self.path.iterdir() if _SPIKE_FILE.fullmatch(file.name)}
        if len(stems) == 1 and not matching_files(self.path, "*.whl"):
            return self.path / f"{stems.pop()}.xml"
        return only_file(self.path, "*.whl", self.name)

    @cached_property
    def _stem(self) -> str:
        return _stem(self._leading)

    @cached_property
    def _groups(self) -> dict[str, str]:
        """For each group's number, its files' ending around "{}". A merged file's number is ""."""
        pattern = re.compile(re.escape(self._stem) + r"(\.\d+)?\.(?:res|clu)((?(1)|(?:\.\d+)?))")
        named = _SPIKE_FILE.fullmatch(self._leading.name)
        groups = {}
        for file in [self._leading] if named else sorted(self._leading.parent.iterdir()):
            if found := pattern.fullmatch(file.name):
                groups[(found[1] or found[2])[1:]] = f"{found[1] or ''}.{{}}{found[2]}"
        return {"": groups[""]} if "" in groups else dict(sorted(groups.items()))

    def _file(self, kind: str, ending: str = ".{}") -> Path:
        return self._leading.with_name(self._stem + ending.format(kind))

    def files(self) -> list[Path]:
        kinds = ("res", "clu", "des")
        groups = [self._file(kind, ending) for ending in self._groups.values() for kind in kinds]
        return list(
            filter(Path.is_file, dict.fromkeys([self._leading, *groups, self._file("xml")]))
        )

    def positions(self, keys: Keys) -> Positions:
        """Return the first two columns, which are the first LED's, or those of `columns`."""
        if self._leading.suffix == ".xml" or _SPIKE_FILE.fullmatch(self._leading.name):
            raise InputError(f"{self.name}: holds spikes; `position` should name the .whl file")
        axes = [0, 1]
        for axis, key in enumerate(("columns.x", "columns.y")):
            axes[axis] = keys.use(key) if isinstance(keys.peek(key), int) else axis
        if min(axes) < 0 or axes[0] == axes[1]:
            raise InputError(f"{self.name}: columns.x and columns.y should be two columns, from 0")
        position = _numbers(self._leading, columns=max(axes) + 1)[:, axes]
        position[np.isin(position, MISSING).any(axis=1)] = np.nan
        return Positions(position, Timing(rate=FRAME_RATE))

    def spikes(self, keys: Keys, clock: Clock) -> Spikes:
        if not self._groups:
            raise InputError(f"{self.name}: no {self._file('res').name} lies beside it")
        stated = keys.use("sampling_rate") or self._declared_rate()
        rate, last, count = stated or SAMPLING_RATE, 0.0, 0
        # Both rates may be off by one factor, which no comparison of the two would show.
        assumed = clock.timing.time is None and clock.timing.rate == FRAME_RATE
        frames_known = bool(keys.peek("frame_rate")) or not assumed
        if not stated and not frames_known and keys.peek("spike_time_scale") == 1:
            raise InputError(
                f"{self.name}: without {self._file('xml').name} nothing says how long a sample is; "
                "set sampling_rate to this recording's. Look it up: a wrong one scales every "
                "firing rate, and cannot be detected"
            )
        trains: dict[str, Floats] = {}
        labels: dict[str, str] = {}
        for group, ending in self._groups.items():
            res, clu = self._file("res", ending), self._file("clu", ending)
            if group and not clu.is_file() and self._is_left_out(group, keys, clu):
                continue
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
            found = {int(c): train for c, train in by_cell(samples, clusters, str(clu)).items()}
            words = self._labels(ending, max(found, default=0), bool(keys.peek("labels")))
            for number in sorted(found.keys() - range(FIRST_CELL)):
                cell = tetrode_cell(group, str(number)) if group else str(number)
                trains[cell] = found[number]
                labels |= {cell: words[number - FIRST_CELL]} if words else {}
        if count and not (stated and frames_known):
            self._check_ends(last * keys.peek("spike_time_scale"), count, rate, clock)
        return Spikes(trains, labels, unit="seconds")

    def _is_left_out(self, group: str, keys: Keys, clu: Path) -> bool:
        """Whether `cells` does without a group that was never clustered."""
        cells = keys.options.cells
        if not cells:
            raise InputError(
                f"{clu}: no such file; if group {group} was never clustered, list the other "
                "groups' cells in `cells`"
            )
        return not any(cell.startswith(f"T{group}C") for cell in cells)

    def _check_ends(self, last: float, spikes: int, rate: float, clock: Clock) -> None:
        """The files cover one session, so they end together unless an assumed rate is wrong."""
        end = float(np.nanmax(clock.seconds))
        slack = max(1, END_SLACK * end)
        # Few spikes may well stop early.
        if last > end + slack or last < end - max(slack, 200 * end / spikes):
            raise InputError(
                f"{self.name}: at {rate:,g} Hz the spikes end at {last:,.1f} s, but the positions "
                f"end at {end:,.1f} s; set both sampling_rate and, for a .whl file, frame_rate to "
                "this recording's. That is often a 512th of sampling_rate"
            )

    def _labels(self, ending: str, last_cluster: int, needed: bool) -> list[str]:
        """A line for each cluster, from 2."""
        des = self._file("des", ending)
        if not des.is_file() and not needed:
            return []
        try:
            labels = des.read_text(encoding="utf-8-sig").split()
        except (OSError, UnicodeError) as error:
            raise InputError(f"{des}: `labels` needs this file, as text") from error
        if len(labels) <= last_cluster - FIRST_CELL:
            raise InputError(
                f"{des}: has {len(labels)} labels, for clusters {FIRST_CELL} to {last_cluster}"
            )
        return list(map(cell_label, labels))

    def _declared_rate(self) -> float | None:
        xml = self._file("xml")
        if not xml.is_file():
            return None
        try:
            rate = float(ElementTree.parse(xml).findtext("acquisitionSystem/samplingRate", ""))
        except (ElementTree.ParseError, ValueError, OSError):
            rate = 0.0
        if not rate > 0:
            raise InputError(f"{xml}: states no samplingRate; set sampling_rate, in Hz")
        return rate


def _stem(file: Path) -> str:
    """The session's name. A group's number may stand before the ending, as may a session's own."""
    if not (found := _SPIKE_FILE.fullmatch(file.name)):
        return file.stem
    known = any(file.with_name(f"{found[1]}.{ending}").is_file() for ending in ("xml", "whl"))
    return found[1] if found[2] or known else re.sub(r"\.\d+$", "", found[1])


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
    text = BareNumbers(Input(path, Path(), "").files()[0], str(path))
    width = len(text.names)
    if not width:
        return np.empty((0, columns))
    if width < columns or (columns == 1 and width > 1):
        raise InputError(f"{path}: has {width} numbers on its first line, not {columns}")
    return np.concatenate(
        [
            np.column_stack([text.numbers(chunk, column, required) for column in range(columns)])
            for chunk in text.chunks(range(columns))
        ]
    )
