"""The lag of the spikes behind the path, from a camera's delay or from cells that look ahead.

A lag shifts each field along the direction of travel. Foraging averages that away, and runs along
one route do not, so it would look like a change of the maps.
"""

from dataclasses import replace

import numpy as np
from scipy import ndimage, sparse, special
from scipy.interpolate import CubicSpline

from tdray.arrays import Floats
from tdray.recordings.frames import LOST, Frames
from tdray.recordings.movement_gain import MovementGain, spike_events

LAGS = np.linspace(-1, 1, 11)  # s
SQUARE = 3.0  # cm, which is also the smoothing's sigma
MAX_SQUARES = 100  # along a side; a larger arena gets larger squares
# Nats for each squared second. With few spikes they keep the lags near 0 and near each other.
PENALTY, DIFFERENCE_PENALTY = 200.0, 2000.0
CELLS_AT_ONCE = 128


def spike_lags(first: Frames, second: Frames) -> tuple[float, float]:
    """For each epoch, the seconds by which spikes come after the place that they say most about."""
    fine = np.arange(100 * LAGS[0], 100 * LAGS[-1] + 1) / 100
    gain = MovementGain([first, second])
    one, other = (
        CubicSpline(LAGS, _information(frames, gain, epoch))(fine) - PENALTY * fine**2
        for epoch, frames in enumerate((first, second))
    )
    score = one[:, None] + other - DIFFERENCE_PENALTY * (fine[:, None] - fine) ** 2
    row, column = np.unravel_index(score.argmax(), score.shape)
    return float(fine[row]), float(fine[column])


def _information(frames: Frames, gain: MovementGain, epoch: int) -> Floats:
    """[lag]: the spatial information of all the spikes, in nats, up to a constant.

    It is taken beyond the `gain`: by a wall, a cell's tuning to heading tells where the animal was.
    """
    arena, kept = frames.arena, np.flatnonzero(frames.kept)
    side = max(SQUARE, (arena.high - arena.low).max() / MAX_SQUARES)
    shape = tuple(((arena.high - arena.low) // side + 1).astype(int))
    sums = []
    for lag in LAGS:
        corners = ((frames.position_at(frames.time[kept] - lag) - arena.low) // side).astype(int)
        squares = np.ravel_multi_index(tuple(corners.T), shape, mode="clip")
        entries = np.ones(len(kept), np.float32), squares, np.arange(len(kept) + 1)
        sums.append(sparse.csc_array(entries, shape=(np.prod(shape), len(kept))))

    score = np.zeros(len(LAGS))
    for first in range(0, len(frames.cells), CELLS_AT_ONCE):
        some = slice(first, first + CELLS_AT_ONCE)
        exposure = gain.at(epoch, kept, some) * frames.duration[kept, None]
        values = np.hstack([spike_events(frames.counts[kept, some]), exposure], dtype=np.float32)
        for number, by_square in enumerate(sums):
            binned = (by_square @ values).reshape(*shape, -1)
            smoothed = ndimage.gaussian_filter(binned, 1, mode="constant", radius=2, axes=(0, 1))
            score[number] += special.rel_entr(*np.split(smoothed, 2, axis=2)).sum(dtype=float)
    return score


def aligned(frames: Frames, lag: float) -> Frames:
    """The frames with the same spikes, and the path as it was `lag` seconds earlier."""
    time, earlier = frames.time, frames.time - lag
    source = np.searchsorted((time[1:] + time[:-1]) / 2, earlier)  # the nearest frame
    known = (np.abs(time[source] - earlier) <= frames.duration[source]) & (frames.fate != LOST)
    return replace(
        frames,
        position=frames.position_at(earlier),
        fate=np.where(known, frames.fate[source], LOST),
        linked=frames.linked[source] & frames.linked & known & np.r_[known[1:], False],
    )
