"""Rate maps (eq. 2.5), the bins in which they are valid, and their normalisation as features."""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from tdray.core.arrays import Bools, Floats, Ints, blocks
from tdray.core.power import power
from tdray.recordings.frames import Frames
from tdray.recordings.imaging.traces import Traces
from tdray.recordings.recording import EmptyEpochError

Normalisation: TypeAlias = Literal["raw", "peak", "power"]

PEAK_TIME = 2.0  # kernel-weighted seconds: with less, one burst of spikes would make the peak
LEAST_OBSERVED = 0.1  # kernel-weighted seconds
FLOOR_QUANTILE = 0.1
FLAT = 1e-5  # of a map's size: it varies by no more than rounding


@dataclass(frozen=True, eq=False)
class MapSums:
    """The two sides of eq. 2.5, which add up over frames. The kernel is scaled to a peak of 1."""

    spikes: Floats  # [bin, cell]
    time: Floats  # [bin]: seconds near the bin
    dwell: Floats  # [bin]: seconds in the bin itself
    observed: Floats | None = None  # [bin, cell]: each cell's part of `time`, if some lack data

    def __add__(self, other: "MapSums") -> "MapSums":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return MapSums(*(None if ours is None else ours + theirs for ours, theirs in pairs))  # type: ignore[arg-type]

    def rates(self, bins: Bools | Ints) -> Floats:
        """Return the rates [bin of `bins`, cell], in Hz or the activity's unit.

        The bins have to be valid. A rate is NaN where an imaged cell lacks nearly all the time.
        """
        spikes, time = self.spikes[bins], self.time[bins, None]
        if self.observed is None:
            return np.asarray(spikes / time)
        enough = self.observed[bins] > np.minimum(LEAST_OBSERVED, time / 2)
        return np.asarray(spikes / np.where(enough, self.observed[bins], np.nan))

    def valid(self, frames: Frames) -> Bools:
        """Return [bin]: whether the path covered it, and spent enough time near it.

        Slits of up to two bins between passes count as covered. The kernel's fringe beyond the
        path does not: its rates rest on a frame or two.
        """
        touching = frames.geometry.adjacency
        covered = ~(touching @ ~(touching @ (self.dwell > 0)))
        return np.asarray(covered & (self.time > frames.settings.min_time) & frames.geometry.inside)

    def well_sampled(self, bins: Bools | Ints) -> Bools:
        """Return [bin of `bins`]: whether a rate there can be trusted as it is.

        The animal entered the bin, and spent PEAK_TIME near it. In a short epoch, the better
        sampled half of the entered bins will do.
        """
        time, entered = self.time[bins], self.dwell[bins] > 0
        if not entered.any():  # features from another epoch, whose path only came near
            entered = ~entered
        return np.asarray(entered & (time >= np.minimum(PEAK_TIME, np.median(time[entered]))))


def map_sums(frames: Frames, subset: Bools | Ints | slice | None = None) -> MapSums:
    """Return the sums over the kept frames in `subset`, at a cost in proportion to them."""
    geometry, chosen = frames.geometry, frames.chosen(frames.kept, subset)
    place, duration = frames.place.take(chosen, axis=0), frames.duration[chosen]
    cells = len(frames.cells)
    incomplete = isinstance(frames.counts, Traces) and frames.counts.incomplete.any()
    width = (2 if incomplete else 1) * cells + 1

    def spikes_and_time(samples: Ints) -> Floats:
        values = np.empty((len(samples), width), np.float32)
        values[:, :cells] = frames.counts.take(chosen[samples], axis=0)
        values[:, cells:] = duration[samples, None]
        if incomplete:
            values[:, :-1][np.tile(np.isnan(values[:, :cells]), 2)] = 0
        return values

    sums = geometry.smooth(place, spikes_and_time, width, frames.settings.sigma)
    dwell = np.bincount(geometry.bin_of(np.asfortranarray(place)), duration, len(sums))
    observed = sums[:, cells:-1] if incomplete else None
    return MapSums(sums[:, :cells], sums[:, -1], dwell.astype(np.float64), observed)


def in_first_half(frames: Frames) -> Bools:
    """Return [frame]: whether it lies in the earlier half of the kept time."""
    elapsed = np.cumsum(frames.duration * frames.kept)
    return np.asarray(elapsed < elapsed[-1] / 2)


def halves(frames: Frames) -> tuple[MapSums, MapSums]:
    """Return the sums over the earlier and the later half of the kept time."""
    early = in_first_half(frames)
    return map_sums(frames, early), map_sums(frames, ~early)


def correlation(first: Floats, second: Floats) -> Floats:
    """Return [cell]: Pearson's r between two sets of maps [bin, cell]; NaN if either is flat."""
    known = ~np.isnan(first + second)
    first, second = np.where(known, [first, second], 0)
    size = np.linalg.norm([first, second], axis=1)
    count = known.sum(axis=0)
    first, second = (known * (each - each.sum(axis=0) / count.clip(1)) for each in (first, second))
    spread = np.linalg.norm([first, second], axis=1)
    varied = (spread > FLAT * size).all(axis=0) & (count >= 3)
    return np.asarray((first * second).sum(axis=0) / np.where(varied, spread.prod(axis=0), np.nan))


def reliability(frames: Frames, early: MapSums, late: MapSums) -> Floats:
    """Return [cell]: the correlation of two halves' maps, over the bins that are valid in both."""
    both = early.valid(frames) & late.valid(frames)
    return correlation(early.rates(both), late.rates(both))


def totals(frames: Frames) -> tuple[Floats, Floats]:
    """Return each cell's spikes, or activity x seconds, in the kept frames, and its seconds."""
    kept = np.flatnonzero(frames.kept)
    total, seconds = np.zeros((2, len(frames.cells)))
    seconds += frames.duration[kept].sum()
    for some in blocks(len(kept), len(frames.cells)):
        counts = frames.counts[kept[some]]
        if frames.imaged and (lacking := np.isnan(counts)).any():
            seconds -= frames.duration[kept[some]] @ lacking
            counts[lacking] = 0
        total += counts.sum(axis=0, dtype=float)
    return total, np.where(seconds > 1e-6, seconds, np.nan)


def floors(rates: Floats, well_sampled: Bools) -> Floats:
    """Return [cell]: the background of imaged `rates` [state, cell], whose zero means nothing.

    It is a low quantile over the `well_sampled` states, and NaN for a map that is flat or unknown.
    """
    result = np.full(rates.shape[1], np.nan)
    for cell, column in enumerate(rates.T):
        known = ~np.isnan(column)
        firm = column[known & well_sampled]
        if len(firm) and np.ptp(column[known]) > FLAT * np.abs(firm).max():
            result[cell] = np.quantile(firm, FLOOR_QUANTILE)
    return result


def above_floor(rates: Floats, well_sampled: Bools) -> Floats:
    """Return imaged `rates` [state, cell] less their `floors`, with 0 where that is unknown."""
    return np.asarray(np.nan_to_num(rates - floors(rates, well_sampled)))


def power_scaled(rates: Floats, visits: Floats | None = None) -> Floats:
    """Return `rates` [..., state, cell], with all cells scaled together to a `power` of 1."""
    scale = np.sqrt(power(rates, visits)).astype(rates.dtype)[..., None, None]
    return np.asarray(rates / np.where(scale > 0, scale, 1))


def time_sums(frames: Frames) -> MapSums:
    """Return the whole epoch's sums without its cells, at the same cost for any number."""
    return map_sums(replace(frames, cells=(), counts=frames.counts[:, :0]))


def valid_bins(frames: Frames) -> Bools:
    """Return [bin]: whether the whole epoch's maps are valid there."""
    valid = time_sums(frames).valid(frames)
    if not valid.any():
        raise EmptyEpochError("no bin has maps.min_time seconds of running near it")
    return valid
