"""Rate maps (eq. 2.5), the bins in which they are valid, and their normalisation as features."""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from tdray.core.arrays import Bools, Floats, Ints
from tdray.core.power import power
from tdray.recordings.frames import Frames
from tdray.recordings.recording import EmptyEpochError

Normalisation: TypeAlias = Literal["raw", "peak", "power"]

PEAK_TIME = 2.0  # kernel-weighted seconds: with less, one burst of spikes would make the peak


@dataclass(frozen=True, eq=False)
class MapSums:
    """The two sides of eq. 2.5, which add up over frames. The kernel is scaled to a peak of 1."""

    spikes: Floats  # [bin, cell]
    time: Floats  # [bin]: seconds near the bin
    dwell: Floats  # [bin]: seconds in the bin itself

    def __add__(self, other: "MapSums") -> "MapSums":
        return MapSums(self.spikes + other.spikes, self.time + other.time, self.dwell + other.dwell)

    def rates(self, bins: Bools | Ints) -> Floats:
        """Return the rates [bin of `bins`, cell], in Hz. The bins have to be valid."""
        return np.asarray(self.spikes[bins] / self.time[bins, None])

    def valid(self, frames: Frames) -> Bools:
        """Return [bin]: whether the path covered it, and spent enough time near it.

        Slits of up to two bins between passes count as covered. The kernel's fringe beyond the
        path does not: its rates rest on a frame or two.
        """
        touching = frames.geometry.adjacency
        covered = ~(touching @ ~(touching @ (self.dwell > 0)))
        return np.asarray(covered & (self.time > frames.settings.min_time) & frames.geometry.inside)

    def well_sampled(self, bins: Bools | Ints) -> Bools:
        """Return [bin of `bins`]: whether a rate there may count as a map's peak.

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
    width = len(frames.cells) + 1

    def spikes_and_time(samples: Ints) -> Floats:
        values = np.empty((len(samples), width), np.float32)
        values[:, :-1] = frames.counts.take(chosen[samples], axis=0)
        values[:, -1] = duration[samples]
        return values

    sums = geometry.smooth(place, spikes_and_time, width, frames.settings.sigma)
    dwell = np.bincount(geometry.bin_of(np.asfortranarray(place)), duration, len(sums))
    return MapSums(sums[:, :-1], sums[:, -1], dwell.astype(np.float64))


def halves(frames: Frames) -> tuple[MapSums, MapSums]:
    """Return the sums over the earlier and the later half of the kept time."""
    elapsed = np.cumsum(frames.duration * frames.kept)
    middle = int(np.searchsorted(elapsed, elapsed[-1] / 2))
    return map_sums(frames, slice(middle)), map_sums(frames, slice(middle, None))


def correlation(first: Floats, second: Floats) -> Floats:
    """Return [cell]: Pearson's r between two sets of maps [bin, cell]; NaN if either is flat."""
    if len(first) < 3:
        return np.full(first.shape[1], np.nan)
    size = np.linalg.norm(first, axis=0), np.linalg.norm(second, axis=0)
    first, second = first - first.mean(axis=0), second - second.mean(axis=0)
    spread = np.linalg.norm([first, second], axis=1)
    varied = (spread > 1e-5 * np.array(size)).all(axis=0)  # by more than rounding
    return np.asarray((first * second).sum(axis=0) / np.where(varied, spread.prod(axis=0), np.nan))


def peak_scaled(rates: Floats, well_sampled: Bools) -> Floats:
    """Return `rates` [state, cell] over their peaks on the `well_sampled` states, up to 1."""
    peaks = rates[well_sampled].max(axis=0)
    return np.asarray(np.minimum(rates, peaks) / np.where(peaks > 0, peaks, 1))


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
