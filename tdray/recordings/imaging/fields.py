"""What takes the place of Poisson statistics: an imaged cell's field, and the noise within it."""

from dataclasses import replace

import numpy as np

from tdray.core.arrays import Bools, Floats
from tdray.recordings.frames import Frames
from tdray.recordings.rate_maps import map_sums

NOISE_SECONDS = 0.5  # about a pass through the kernel; a deconvolution's noise cancels within it
LEAST_SHARE = 0.1  # of the variance in the field, that is taken to come from the events
TINY = 1e-100


def map_along_path(frames: Frames, counts: Floats) -> Floats:
    """Return [kept frame, column]: the map of `counts` [frame, column], in the frame's bin."""
    columns = replace(frames, cells=("",) * counts.shape[1], counts=counts)
    sums = map_sums(columns)
    rates = sums.spikes / np.maximum(sums.time[:, None], 1e-12)
    return np.asarray(rates.astype(np.float32)[frames.geometry.bin_of(frames.place[frames.kept])])


def field_and_noise(frames: Frames, cells: slice) -> tuple[Floats, Floats, Floats]:
    """Return the map above its background [kept frame, cell], and each cell's `offset` and `size`.

    At a rate r, a second's activity has the variance size x (r + offset): as if the cell fired
    Poisson events of that size, on top of a steady rate that stands for the microscope's noise.
    The two are fitted in the quieter half of the time and in the field.
    """
    counts, seconds = frames.counts[:, cells], frames.duration[frames.kept, None]
    rates = map_along_path(frames, counts)
    field, expected = rates.clip(0), rates * seconds.astype(np.float32)
    starts = np.flatnonzero(np.diff(np.cumsum(seconds) // NOISE_SECONDS, prepend=-1))
    observed, expected, time = (
        np.add.reduceat(each, starts, dtype=float)
        for each in (counts[frames.kept], expected, seconds)
    )
    squares, rate = np.square(observed - expected), expected / time

    def mean(sums: Floats, weights: Floats | Bools) -> Floats:
        return np.asarray((sums * weights).sum(axis=0) / (time * weights).sum(axis=0).clip(TINY))

    floor = mean(squares, rate <= np.median(rate, axis=0))
    variance, height = mean(squares, rate.clip(0)), mean(expected, rate.clip(0))
    size = np.maximum(variance - floor, LEAST_SHARE * np.maximum(variance, floor)) / height.clip(
        TINY
    )
    size[size == 0] = np.inf  # a flat trace is no evidence
    return field, floor / size, size
