"""Maps of two epochs that differ in the cells alone, and not in where or how fast the animal ran.

A smoothed map leans away from where the animal spent most time, and a cell that is tuned to speed
fires otherwise where it slows down. Both change about a reward once it is learned, and both would
move the fields of cells that did not change.
"""

import numpy as np
from scipy import sparse

from tdray.core.arrays import Floats, blocks
from tdray.geometry.base import Geometry
from tdray.recordings.frames import Frames
from tdray.recordings.movement import Movement

SPEED_QUANTILES = (0.04, 0.1, 0.2, 0.35, 0.5, 0.7, 0.85)  # between the classes of speed
ROUNDS = 50
PRIOR = 0.002  # of a cell's activity, in each class of speed: it keeps the gains finite
MOST_BLURS = 25


def binned_rates(frames: Frames, zero: Floats | float) -> Floats:
    """Return each cell's rates [bin, cell] above `zero`, unsmoothed, and as if at one speed.

    The model is rate = map x gain(speed), fitted by maximum likelihood. So the gain is learned only
    from passes through one bin at different speeds.
    """
    kept, count = np.flatnonzero(frames.kept), len(frames.geometry.centres)
    speed, bins = Movement.of(frames).speed, frames.geometry.bin_of(frames.place[kept])
    classes = np.quantile(speed, SPEED_QUANTILES).searchsorted(speed)
    shape = count + len(SPEED_QUANTILES) + 1, len(frames.time)
    entries = np.ones(2 * len(kept), np.float32), (np.r_[bins, count + classes], np.r_[kept, kept])
    adding = sparse.csr_array(entries, shape=shape)
    parts = blocks(len(frames.cells), len(frames.time) // 8)
    sums = np.hstack([adding @ frames.counts[:, some] for some in parts])
    sums = sums - (adding @ frames.duration)[:, None] * zero
    by_bin, by_speed = np.split(sums.astype(np.float32), [count])

    time = np.zeros((count, len(by_speed)), np.float32)
    np.add.at(time, (bins, classes), frames.duration[kept])
    time += 1e-12
    active = by_bin.clip(0)
    prior = PRIOR * active.sum(axis=0) + 1e-20
    # Imaged noise below the floor is left out of the bins, so as much is put into each class.
    by_speed = (
        by_speed + np.outer(time.sum(axis=0), (active - by_bin).sum(axis=0)) / time.sum()
    ).clip(0)
    gains = np.ones_like(by_speed)
    for _ in range(ROUNDS):
        gains = (by_speed + prior) / (time.T @ (active / (time @ gains)) + prior)
    return np.asarray(by_bin / (time @ gains))


def smoothed_alike(
    geometry: Geometry, sigma: float, rates: list[Floats], dwells: list[Floats]
) -> list[Floats]:
    """Return two epochs' `rates` [bin, cell], smoothed over about `sigma` cm by the same weights.

    A bin weighs by the precision of the epochs' difference there, which their `dwells` [bin] give.
    """
    one, other = dwells
    weights = (one * other / (one + other + 1e-12))[:, None].astype(np.float32)
    sums = np.hstack([weights, *(weights * each for each in rates)])
    for _ in range(np.clip(round((sigma / geometry.bin) ** 2), 1, MOST_BLURS)):
        sums = geometry.blur(sums)
    return np.hsplit(sums[:, 1:] / np.where(sums[:, :1] > 0, sums[:, :1], np.nan), 2)
