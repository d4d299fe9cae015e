"""The lag of the spikes behind the path, from a camera's delay or from cells that look ahead.

A lag shifts each field along the direction of travel. Foraging averages that away, and runs along
one route do not, so it would look like a change of the maps.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse, special
from scipy.interpolate import CubicSpline

from tdray.core.arrays import Floats
from tdray.recordings.frames import LOST, UNIMAGED, Frames
from tdray.recordings.imaging.fields import field_and_noise
from tdray.recordings.movement_gain import MovementGain, spike_events

LAGS = np.linspace(-1, 1, 11)  # s
FAR_LAGS = np.outer([-1, 1], [1.7, 2.6, 3.7, 5]).ravel()
FAR_BETTER, FAR_MARGIN = 1.1, 100.0  # a factor on the information, and nats
LEAST_INFORMATION = 0.1  # nats a spike; a fast cell with less would only add noise
SQUARE = 3.0  # cm, which is also the smoothing's sigma
MAX_SQUARES = 100  # along a side; a larger arena gets larger squares
# Nats for each squared second. With few spikes they keep the lags near 0 and near each other.
PENALTY, DIFFERENCE_PENALTY = 200.0, 2000.0
CELLS_AT_ONCE = 128


class Lags(NamedTuple):
    """By epoch, in seconds. A lag is positive if the spikes come after the place."""

    near: tuple[float, float]  # within LAGS
    far: tuple[float | None, float | None]  # one of FAR_LAGS, if it fits far better: a clock is off


def spike_lags(first: Frames, second: Frames) -> Lags:
    """Return the shifts of two epochs' paths at which their spikes say most about place."""
    fine = np.arange(100 * LAGS[0], 100 * LAGS[-1] + 1) / 100
    gain, scores, far = MovementGain([first, second]), [], []
    for epoch, frames in enumerate((first, second)):
        by_cell, events = _information(frames, gain, epoch)
        tuned = by_cell.max(axis=0) > LEAST_INFORMATION * events
        near, beyond = np.split(by_cell[:, tuned].sum(axis=1), [len(LAGS)])
        scores.append(CubicSpline(LAGS, near)(fine) - PENALTY * fine**2)
        off = beyond.max() > FAR_BETTER * near.max() + FAR_MARGIN
        far.append(float(FAR_LAGS[beyond.argmax()]) if off else None)
    score = scores[0][:, None] + scores[1] - DIFFERENCE_PENALTY * (fine[:, None] - fine) ** 2
    row, column = np.unravel_index(score.argmax(), score.shape)
    return Lags((float(fine[row]), float(fine[column])), (far[0], far[1]))


def _information(frames: Frames, gain: MovementGain, epoch: int) -> tuple[Floats, Floats]:
    """The spatial information [lag, cell] of all of a cell's spikes, in nats, and their number.

    It is taken beyond the `gain`: by a wall, a cell's tuning to heading tells where the animal was.
    Imaged activity counts as the events that would be as noisy, and their number is given as 0.
    """
    geometry, kept = frames.geometry, np.flatnonzero(frames.kept)
    squares = geometry.rebinned(max(SQUARE, (geometry.high - geometry.low).max() / MAX_SQUARES))
    sums = []
    for lag in (*LAGS, *FAR_LAGS):
        square = squares.bin_of(frames.place_at(frames.time[kept] - lag)).clip(0)
        entries = np.ones(len(kept), np.float32), square, np.arange(len(kept) + 1)
        sums.append(sparse.csc_array(entries, shape=(len(squares.centres), len(kept))))

    information, events = np.zeros((len(sums), len(frames.cells))), np.zeros(len(frames.cells))
    for first in range(0, len(frames.cells), CELLS_AT_ONCE):
        some = slice(first, first + CELLS_AT_ONCE)
        exposure = gain.at(epoch, kept, some) * frames.duration[kept, None]
        counts = frames.counts[kept, some]
        if frames.imaged:
            _, offset, size = field_and_noise(frames, some)
            counts = (counts + offset * exposure) / size
        else:
            events[some], counts = np.count_nonzero(counts, axis=0), spike_events(counts)
        values = np.hstack([counts, exposure], dtype=np.float32)
        for number, by_square in enumerate(sums):
            spikes, time = np.split(squares.blur(by_square @ values), 2, axis=1)
            spikes = spikes.clip(0)
            overall = special.rel_entr(
                spikes.sum(axis=0, dtype=float), time.sum(axis=0, dtype=float)
            )
            information[number, some] = (
                special.rel_entr(spikes, time).sum(axis=0, dtype=float) - overall
            )
    return information, events


def aligned(frames: Frames, lag: float) -> Frames:
    """Return the frames with the same spikes, and the path as it was `lag` seconds earlier."""
    time, earlier = frames.time, frames.time - lag
    source = np.searchsorted((time[1:] + time[:-1]) / 2, earlier)  # the nearest frame
    known = np.abs(time[source] - earlier) <= frames.duration[source]
    known &= ~np.isin(frames.fate, [LOST, UNIMAGED])
    return replace(
        frames,
        position=frames.position_at(earlier),
        place=frames.place_at(earlier),
        fate=np.where(known, frames.fate[source], LOST),
        linked=frames.linked[source] & frames.linked & known & np.r_[known[1:], False],
    )
