"""Marks by which a stretch of spikes is known again, on any clock and under any names."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from tdray.core.arrays import Floats, Ints, blocks
from tdray.recordings.frames import Frames
from tdray.recordings.recording import Recording

TICK = 0.00473  # s: coarser than any file's rounding, and no divisor of a usual frame
RUN = 16  # successive intervals between one cell's spikes
DISTINCT = 9  # a run with so many different intervals does not recur by chance
PEAK_REACH = 0.5  # s either way, within which a peak of imaged activity is the highest value
MULTIPLIERS = np.random.default_rng(0).integers(2**63, size=RUN, dtype=np.uint64)


def spike_marks(trains: Iterable[Floats], frames: Frames) -> Ints:
    """Return a hash of each irregular run of spikes that begins with its longest interval.

    Only spikes in usable frames count, since two epochs may take theirs from one file.
    """
    first, last = np.flatnonzero(np.diff(frames.linked, prepend=False)).reshape(-1, 2).T
    edges = frames.time[np.column_stack([first, last]).ravel()]
    marks = [np.zeros(0, np.uint64)]
    for train in map(np.sort, trains):
        tracked = train[edges.searchsorted(train, "right") % 2 == 1]
        intervals = np.rint(np.diff(tracked) / TICK).astype(np.uint64)
        if len(intervals) >= RUN:
            runs = sliding_window_view(intervals, RUN)
            runs = runs[runs.argmax(axis=1) == 0]
            irregular = np.count_nonzero(np.diff(np.sort(runs)), axis=1) + 1 >= DISTINCT
            marks.append(runs[irregular] @ MULTIPLIERS)
    return np.unique(np.concatenate(marks))


def trains_of(recording: Recording, cells: Iterable[str]) -> Iterator[Floats]:
    """Yield the spike times of the `cells`, or if they were imaged, the times of their peaks.

    No gain, offset or window moves a peak.
    """
    if (activity := recording.activity) is None:
        yield from (recording.spikes.get(cell, np.empty(0)) for cell in cells)
        return
    width = 2 * max(3, round(PEAK_REACH / np.median(np.diff(activity.time)))) + 1
    columns = np.flatnonzero(np.isin(activity.cells, list(cells)))
    for some in blocks(len(columns), len(activity.time), least=16):
        values = np.ascontiguousarray(activity.values[:, columns[some]].T)
        values[np.isnan(values)] = -np.inf
        peaks = values == ndimage.maximum_filter1d(values, width)
        peaks[:, 1:] &= values[:, 1:] > values[:, :-1]
        yield from (activity.time[each] for each in peaks)
