"""Rate maps (eq. 2.5), the bins in which they are valid, and their normalisation as features."""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np
from scipy import ndimage

from tdray.core.arrays import Bools, Floats, Ints
from tdray.recordings import kernel
from tdray.recordings.frames import Frames
from tdray.recordings.recording import EmptyEpochError
from tdray.recordings.settings import MapSettings
from tdray.tasks.arena import Arena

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
        """[bin of `bins`, cell], in Hz. The bins have to be valid."""
        return np.asarray(self.spikes[bins] / self.time[bins, None])

    def valid(self, arena: Arena, settings: MapSettings) -> Bools:
        """[bin]: ground that the path covered, with enough time near it.

        Slits of up to two bins between passes count as covered. The kernel's fringe beyond the
        path does not: its rates rest on a frame or two.
        """
        near = ndimage.maximum_filter(self.dwell.reshape(arena.lattice) > 0, 3)
        covered = ndimage.minimum_filter(near, 3).ravel()
        return np.asarray(covered & (self.time > settings.min_time) & arena.inside)

    def well_sampled(self, bins: Bools | Ints) -> Bools:
        """[bin of `bins`]: where a rate may count as a map's peak.

        The animal entered the bin, and spent PEAK_TIME near it. In a short epoch, the better
        sampled half of the entered bins will do.
        """
        time, entered = self.time[bins], self.dwell[bins] > 0
        if not entered.any():  # features from another epoch, whose path only came near
            entered = ~entered
        return np.asarray(entered & (time >= np.minimum(PEAK_TIME, np.median(time[entered]))))


def map_sums(frames: Frames, subset: Bools | Ints | slice | None = None) -> MapSums:
    """The sums over the kept frames in `subset`, at a cost in proportion to their number."""
    arena, chosen = frames.arena, frames.chosen(frames.kept, subset)
    position, duration = frames.position.take(chosen, axis=0), frames.duration[chosen]
    width = len(frames.cells) + 1

    def spikes_and_time(samples: Ints) -> Floats:
        values = np.empty((len(samples), width), np.float32)
        values[:, :-1] = frames.counts.take(chosen[samples], axis=0)
        values[:, -1] = duration[samples]
        return values

    sums = kernel.smooth(position, spikes_and_time, width, arena, frames.settings.sigma)
    dwell = np.bincount(arena.bin_of(np.asfortranarray(position)), duration, len(sums))
    return MapSums(sums[:, :-1], sums[:, -1], dwell.astype(np.float64))


def halves(frames: Frames) -> tuple[MapSums, MapSums]:
    """The sums over the earlier and the later half of the kept time."""
    elapsed = np.cumsum(frames.duration * frames.kept)
    middle = int(np.searchsorted(elapsed, elapsed[-1] / 2))
    return map_sums(frames, slice(middle)), map_sums(frames, slice(middle, None))


def correlation(first: Floats, second: Floats) -> Floats:
    """[cell]: Pearson's r between two sets of maps [bin, cell]; NaN where either is flat."""
    if len(first) < 3:
        return np.full(first.shape[1], np.nan)
    size = np.linalg.norm(first, axis=0), np.linalg.norm(second, axis=0)
    first, second = first - first.mean(axis=0), second - second.mean(axis=0)
    spread = np.linalg.norm([first, second], axis=1)
    varied = (spread > 1e-5 * np.array(size)).all(axis=0)  # by more than rounding
    return np.asarray((first * second).sum(axis=0) / np.where(varied, spread.prod(axis=0), np.nan))


def peak_scaled(rates: Floats, well_sampled: Bools) -> Floats:
    """Rate maps [state, cell], each over its peak on the `well_sampled` states, cut off at 1."""
    peaks = rates[well_sampled].max(axis=0)
    return np.asarray(np.minimum(rates, peaks) / np.where(peaks > 0, peaks, 1))


def power(features: Floats, visits: Floats | None = None) -> Floats:
    """The mean squared length of `features` [..., state, cell] under `visits` (equal, if None)."""
    return np.asarray(np.average(np.vecdot(features, features), axis=-1, weights=visits))


def power_scaled(rates: Floats, visits: Floats | None = None) -> Floats:
    """Rate maps [..., state, cell], all cells scaled together to a `power` of 1."""
    scale = np.sqrt(power(rates, visits)).astype(rates.dtype)[..., None, None]
    return np.asarray(rates / np.where(scale > 0, scale, 1))


def time_sums(frames: Frames) -> MapSums:
    """The whole epoch's sums without its cells, at a cost that is the same for any number."""
    return map_sums(replace(frames, cells=(), counts=frames.counts[:, :0]))


def valid_bins(frames: Frames) -> Bools:
    """[bin]: where the whole epoch's maps are valid."""
    valid = time_sums(frames).valid(frames.arena, frames.settings)
    if not valid.any():
        raise EmptyEpochError("no bin has maps.min_time seconds of running near it")
    return valid
