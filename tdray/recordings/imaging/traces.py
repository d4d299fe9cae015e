"""Imaged activity, which has a clock of its own, summed over the frames of the path."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import ndimage, sparse

from tdray.core.arrays import Bools, Floats, Ints, Sparse, blocks
from tdray.core.errors import InputError
from tdray.recordings.counting import Spans, spans_of
from tdray.recordings.recording import Activity, EmptyEpochError


@dataclass(frozen=True, eq=False)
class Traces:
    """A read-only array [frame, cell] of activity x seconds, whose rows are computed when read.

    It stands where spike counts do, so that a sum over the time is the mean activity. It takes no
    memory beyond the samples', however fast the camera. An entry is NaN where the cell has no data.
    """

    samples: Spans
    values: Floats  # [sample, cell]
    frames: Spans
    seconds: Sparse  # [frame, sample]: each sample's part in each frame
    incomplete: Bools  # [cell]: it lacks some samples that other cells have
    tally: dict[str, float]  # columns of the `epochs` table

    @classmethod
    def of(
        cls, activity: Activity, cells: Sequence[str], frames: Spans, max_gap: float, name: str
    ) -> Self:
        """Return the `cells`' activity on `frames`. A sample that is NaN throughout is dropped."""
        column = {cell: number for number, cell in enumerate(activity.cells)}
        columns, given = np.array([column[cell] for cell in cells], np.intp), activity.values
        present, lacking = np.ones(len(given), bool), np.zeros(len(cells), bool)
        for rows in blocks(*given.shape):
            if (empty := np.isnan(given[rows])).any():
                present[rows] = ~empty.all(axis=1)
                lacking |= np.asarray(empty[present[rows]].any(axis=0))[columns]
        time, kept = activity.time[present], np.flatnonzero(present)
        if len(time) < 2:
            raise EmptyEpochError(
                f"{name}: its activity has fewer than two samples that are not NaN"
            )
        if time[-1] < frames.start[0] or time[0] > frames.end[-1]:
            raise InputError(
                f"{name}: the activity runs from {time[0]:.10g} to {time[-1]:.10g} s and the "
                f"positions from {frames.time[0]:.10g} to {frames.time[-1]:.10g} s; they should "
                "share one clock (see time_offset)"
            )
        if tuple(cells) == activity.cells and present.all() and not lacking.any():
            values = np.ascontiguousarray(given, np.float32)
        else:
            values = np.empty((len(time), len(cells)), np.float32)
            for rows in blocks(len(time), given.shape[1]):
                values[rows] = given[kept[rows]].take(columns, axis=1)
        filled = 0
        for some in blocks(len(cells), len(time) // 8) if lacking.any() else ():
            traces = values[:, some].T.copy()
            filled += sum(_bridge(time, trace, max_gap) for trace in traces)
            values[:, some], lacking[some] = traces.T, np.isnan(traces).any(axis=1)
        samples = spans_of(time, max_gap)
        tally: dict[str, float] = {
            "samples": len(time),
            "samples_empty": len(given) - len(time),
            "values_missing": filled,
        }
        return cls(samples, values, frames, _overlap(frames, samples), lacking, tally)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of frames and of cells."""
        return self.seconds.shape[0], self.values.shape[1]

    @property
    def covered(self) -> Bools:
        """[frame]: whether it was imaged."""
        return np.asarray(np.diff(self.seconds.indptr) > 0)

    def __getitem__(self, key: Any) -> Floats:
        """Return [frame, cell], for `traces[frames]` or `traces[frames, cells]`."""
        frames, cells = key if isinstance(key, tuple) else (key, slice(None))
        return np.asarray(self.seconds[frames] @ self.values[:, cells])

    def take(self, frames: Ints, axis: int = 0) -> Floats:
        """Return the rows of these `frames`, as an array's `take` does."""
        return self[frames]

    def deconvolved(self, decay: float, smoothing: float = 0.0) -> Floats:
        """Return [frame, cell]: the sum over each frame of y + `decay` dy/dt, less a constant.

        That undoes an indicator which decays exponentially. It is linear, so it adds no bias that
        depends on the noise, as a threshold would. The constant keeps an offset out of float32.
        `smoothing` is the sigma, in seconds, of a Gaussian that the samples pass through first.
        """
        start, end = (self._reading(edges) for edges in (self.frames.start, self.frames.end))
        weights = sparse.csr_array(self.seconds + decay * (end - start), dtype=np.float32)
        result = np.empty(self.shape, np.float32)
        for cells in blocks(self.shape[1], len(self.values)):
            values = self.values[:, cells] - np.fmin.reduce(self.values[:, cells], axis=0)
            if smoothing:
                values = ndimage.gaussian_filter1d(values, smoothing / self.samples.typical, axis=0)
            result[:, cells] = weights @ values
        result[~self.covered] = 0
        return result

    def _reading(self, times: Floats) -> Sparse:
        """Return [time, sample]: the weights that interpolate, though never across a gap."""
        time = self.samples.time
        before = (np.searchsorted(time, times) - 1).clip(0, len(time) - 2)
        share = ((times - time[before]) / (time[before + 1] - time[before])).clip(0, 1)
        share = np.where(self.samples.gap[before], share.round(), share)
        weights, columns = np.column_stack([1 - share, share]), before[:, None] + [0, 1]
        rows = weights.ravel(), columns.ravel(), 2 * np.arange(len(times) + 1)
        return sparse.csr_array(rows, shape=(len(times), len(time)))


def _bridge(time: Floats, trace: Floats, max_gap: float) -> int:
    """Return the number of NaNs in `trace`, and give each outside a gap its nearest sample."""
    known = ~np.isnan(trace)
    if 1 < np.count_nonzero(known) < len(trace):
        spans, empty = spans_of(time[known], max_gap), time[~known]
        owner = np.searchsorted(spans.end, empty).clip(max=len(spans.end) - 1)
        owned = (spans.start[owner] <= empty) & (empty <= spans.end[owner])
        trace[~known] = np.where(owned, trace[known][owner], np.nan)
    return int(np.count_nonzero(~known))


def _overlap(frames: Spans, samples: Spans) -> Sparse:
    """Return [frame, sample]: the seconds that each two share.

    A frame that is at least half imaged is filled from that part. Any other has an empty row.
    """
    first = np.searchsorted(samples.end, frames.start, "right")
    count = (np.searchsorted(samples.start, frames.end) - first).clip(0)
    frame = np.repeat(np.arange(len(first)), count)
    sample = np.arange(len(frame)) + (first - np.cumsum(count) + count)[frame]
    shared = np.minimum(frames.end[frame], samples.end[sample])
    shared -= np.maximum(frames.start[frame], samples.start[sample])
    imaged = (np.bincount(frame, shared, len(first)) / (frames.end - frames.start))[frame]
    used = imaged >= 0.5
    entries = (shared[used] / imaged[used]).astype(np.float32), (frame[used], sample[used])
    return sparse.csr_array(entries, shape=(len(first), len(samples.start)))
