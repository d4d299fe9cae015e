"""Rate maps (eq. 2.5), the bins in which they are valid, and their normalisation as features."""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np
from scipy import ndimage

from tdray.arrays import Bools, Floats, Ints
from tdray.recordings import kernel
from tdray.recordings.frames import Frames
from tdray.recordings.recording import EmptyEpochError
from tdray.recordings.settings import MapSettings
from tdray.tasks.arena import Arena

Normalisation: TypeAlias = Literal["raw", "peak", "power"]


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


def map_sums(frames: Frames, subset: Bools | Ints | slice | None = None) -> MapSums:
    """The sums over the kept frames in `subset`, at a cost in proportion to their number."""
    arena, chosen = frames.arena, frames.chosen(frames.kept, subset)
    position, duration = frames.position.take(chosen, axis=0), frames.duration[chosen]
    total = np.zeros((*arena.lattice, len(frames.cells) + 1))
    # Single precision within a block, and double across them, is good to a part in a million.
    for samples, window, weights in kernel.blocks(
        position, arena, frames.settings.sigma, np.float32
    ):
        values = np.empty((len(samples), total.shape[-1]), np.float32)
        values[:, :-1] = frames.counts.take(chosen[samples], axis=0)
        values[:, -1] = duration[samples]
        part = total[window]
        part += (weights @ values).reshape(part.shape)
    sums = total.reshape(-1, total.shape[-1])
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


def normalise(rates: Floats, how: Normalisation, visits: Floats | None = None) -> Floats:
    """Rate maps [state, cell] as features. Silent cells stay 0.

    "peak" scales each cell to a maximum of 1. "power" scales all cells together, so that the
    squared length of the feature vector averages 1 under `visits` (equal, if None).
    """
    if how == "raw":
        return rates
    if how == "peak":
        scale = rates.max(axis=0)
    else:
        scale = np.sqrt(np.average(np.square(rates).sum(axis=1), weights=visits))
    return np.asarray(rates / np.where(scale > 0, scale, 1))


def valid_bins(frames: Frames) -> Bools:
    """[bin]: where the whole epoch's maps are valid, at a cost that is the same for any cells."""
    sums = map_sums(replace(frames, cells=(), counts=frames.counts[:, :0]))
    valid = sums.valid(frames.arena, frames.settings)
    if not valid.any():
        raise EmptyEpochError("no bin has maps.min_time seconds of running near it")
    return valid
