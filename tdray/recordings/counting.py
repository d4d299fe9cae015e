"""The time that each frame owns, and the spikes in it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tdray.core.arrays import Bools, Floats, Ints

MAX_EDGES_A_TICK = 4


class Spans(NamedTuple):
    """The time that belongs to each frame: halfway to its neighbours, and never across a gap."""

    time: Floats
    start: Floats
    end: Floats
    gap: Bools  # [frame - 1]
    typical: float  # the median interval


def spans_of(time: Floats, max_gap: float) -> Spans:
    """Return the spans of frames at `time`. A gap is longer than `max_gap` and three frames."""
    interval = np.diff(time)
    typical = float(np.median(interval))
    gap = interval > max(max_gap, 3 * typical) + 1e-4  # slack for the rounding of large clocks
    middle = time[:-1] + interval / 2
    start = np.r_[time[0] - typical / 2, np.where(gap, time[1:] - typical / 2, middle)]
    end = np.r_[np.where(gap, time[:-1] + typical / 2, middle), time[-1] + typical / 2]
    return Spans(time, start, end, gap, typical)


class _Edges:
    """A sorted search by table: frames are nearly even, and it is three times as fast."""

    def __init__(self, edges: Floats) -> None:
        self.edges = np.r_[edges, np.inf]
        self.ticks = 3 * len(edges) // 2
        self.scale = self.ticks / (edges[-1] - edges[0])
        within = np.bincount(self._tick(edges), minlength=self.ticks + 1)
        self.before, self.crowd = np.cumsum(within) - within, int(within.max())

    def _tick(self, times: Floats) -> Ints:
        ticks = times - self.edges[0]
        ticks *= self.scale
        return np.asarray(ticks.clip(0, self.ticks, out=ticks).astype(np.intp))

    def passed(self, times: Floats) -> Ints:
        """The number of edges at or before each time."""
        if self.crowd > MAX_EDGES_A_TICK:
            return np.searchsorted(self.edges, times, "right")
        passed = self.before.take(self._tick(times))
        for _ in range(self.crowd):
            passed += self.edges.take(passed) <= times
        return passed


def count_spikes(trains: Sequence[Floats], start: Floats, end: Floats) -> tuple[Ints, Ints]:
    """Return the spikes in [start, end) as [frame, cell], in the least type, and as [frame]."""
    frames = len(start)
    # Slots are the frames, the gaps between them, and the times before and after all of them.
    before_gap = np.flatnonzero(np.r_[end[:-1] < start[1:], True])
    edges = _Edges(np.insert(start, before_gap + 1, end[before_gap]))
    frame_of_slot = np.r_[frames, np.insert(np.arange(frames), before_gap + 1, frames)]
    for kind in (np.uint8, np.uint16, np.uint32):
        counts: Any = np.zeros((frames + 1, len(trains)), kind)
        total = 0
        for column, train in zip(counts.T, trains, strict=True):
            frame = frame_of_slot.take(edges.passed(train))
            np.add.at(column, frame, kind(1))
            total += int(np.count_nonzero(frame < frames))
        per_frame = np.einsum("fc->f", counts[:-1], dtype=np.uint32)
        if per_frame.sum() == total:  # no count wrapped round
            break
    return counts[:-1], per_frame
