"""Each map's peak: its highest rate that the data bear out.

Where the animal spent little time, one burst can give any rate. Yet in a short epoch a whole field
may lie there. So a thinly sampled bin holds the peak only if several visits found the cell active.
"""

import numpy as np

from tdray.core.arrays import Bools, Floats, Ints
from tdray.recordings.frames import Frames
from tdray.recordings.rate_maps import MapSums, floors

VISIT_GAP = 1.0  # s away from a place, after which a new visit begins
NEAR = 1.5  # sigmas
REPEATED = 0.5  # of a rate: what has to remain without any one visit
# The highest of many noisy bins overshoots. A thin one may be only so many times the map's 99th
# percentile, unless the well-sampled bins have missed the field.
OVERSHOOT, MISSED = 1.5, 0.4


def peak_states(frames: Frames, sums: MapSums, bins: Ints) -> Ints:
    """Return [cell]: the place among `bins` of each map's peak."""
    rates, firm = sums.rates(bins), sums.well_sampled(bins)
    floor = floors(rates, firm) if frames.imaged else np.zeros(rates.shape[1])
    heights = np.nan_to_num(rates - floor, nan=-1e30)
    peaks = np.flatnonzero(firm)[heights[firm].argmax(axis=0)]
    sure = heights[peaks, np.arange(len(peaks))]
    usual = heights <= OVERSHOOT * np.quantile(heights, 0.99, axis=0)
    higher = (heights > sure) & (usual | (MISSED * heights > sure)) & (sums.dwell[bins, None] > 0)
    visits = _Visits(frames)
    for cell in np.flatnonzero(higher.any(axis=0)).tolist():
        states = np.flatnonzero(higher[:, cell])
        for state in states[np.argsort(-heights[states, cell])]:
            repeated = visits.least_rate(bins[state], cell) - floor[cell]
            if repeated >= REPEATED * heights[state, cell]:
                peaks[cell] = state
                break
    return np.asarray(peaks)


def peak_scaled(rates: Floats, peaks: Ints) -> Floats:
    """Return `rates` [state, cell] over those in each cell's state of `peaks`, within [0, 1]."""
    highest = rates[peaks, np.arange(len(peaks))].clip(0)
    return np.asarray(rates.clip(0, highest) / np.where(highest > 0, highest, 1))


class _Visits:
    """The kept frames by bin."""

    def __init__(self, frames: Frames) -> None:
        self._frames, kept = frames, np.flatnonzero(frames.kept)
        bins = frames.geometry.bin_of(frames.place[kept])
        order = np.argsort(bins)
        edges = np.searchsorted(bins[order], np.arange(1, len(frames.geometry.centres)))
        self._in_bin = np.split(kept[order], edges)

    def least_rate(self, number: int, cell: int) -> float:
        """Return a cell's rate near a bin without the visit that raises it most; NaN if unknown."""
        frames, geometry = self._frames, self._frames.geometry
        first, last = geometry.adjacency.indptr[number : number + 2]
        touching = geometry.adjacency.indices[first:last]
        ways = geometry.distance(geometry.centres[number], geometry.centres[touching])
        near: Bools = ways <= NEAR * frames.settings.sigma
        there = np.sort(np.concatenate([self._in_bin[each] for each in touching[near]]))
        counts = frames.counts[there][:, cell].astype(float)
        there, counts = there[~np.isnan(counts)], counts[~np.isnan(counts)]
        starts = np.flatnonzero(np.diff(frames.time[there], prepend=-np.inf) > VISIT_GAP)
        if len(starts) < 2:
            return np.nan
        spikes, time = (np.add.reduceat(each, starts) for each in (counts, frames.duration[there]))
        return float(((spikes.sum() - spikes) / (time.sum() - time)).min())
