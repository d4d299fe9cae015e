"""What a trace holds besides its cell: a baseline that drifts, and light that comes with running.

Neuropil and blood flow brighten every cell as the animal runs. Where it runs faster in one epoch
than in the other, that would look like a change of the maps.
"""

from dataclasses import replace

import numpy as np
from scipy import ndimage, sparse

from tdray.core.arrays import Floats, Ints, Sparse, blocks
from tdray.recordings.frames import Frames
from tdray.recordings.imaging.fields import map_along_path
from tdray.recordings.movement import Movement
from tdray.recordings.movement_gain import movement_terms

TREND_STEP, TREND_SIGMA = 5.0, 40.0  # s
IN_FIELD_WEIGHT = 1e-4  # so that a trend is known even while the animal stays in a field
RIDGE = 1.0  # s; it keeps the fit finite if the animal always moves in one way


def without_background(frames: Frames) -> Frames:
    """Return the frames with each cell's activity at 0 outside its fields, whenever and however
    the animal runs there. Only the kept frames' counts remain.

    The background is fitted where the map is below its median. A stretch that a cell lacks takes
    the cell's map. No step depends on a cell's gain or offset.
    """
    kept = np.flatnonzero(frames.kept)
    seconds = frames.duration[kept, None].astype(np.float32)
    step = ((frames.time[kept] - frames.time[kept[0]]) // TREND_STEP).astype(int)
    terms = movement_terms(Movement.of(frames))
    bins = np.unique(frames.geometry.bin_of(frames.place[kept]), return_inverse=True)[1]
    # Only what varies within a bin tells the movement from the map.
    within = terms - (_sums(bins) @ (terms * seconds) / (_sums(bins) @ seconds))[bins]
    products = (within[:, :, None] * within[:, None]).reshape(len(kept), -1)

    def mapped(counts: Floats) -> Floats:
        by_frame = np.zeros((len(frames.time), counts.shape[1]), np.float32)
        by_frame[kept] = counts
        return map_along_path(frames, by_frame)

    counts = np.zeros(frames.counts.shape, np.float32)
    for cells in blocks(counts.shape[1], len(kept) // 4):
        level = frames.counts[kept, cells] / seconds
        known = ~np.isnan(level)
        level = np.nan_to_num(level)
        level -= _trend(level, seconds * known, step)
        rates = mapped(level * known * seconds)
        if not known.all():
            rates /= np.maximum(mapped(known * seconds), 1e-3)
            level = np.where(known, level, rates)
        quiet = seconds * (rates <= np.median(rates, axis=0))
        normal = (quiet.T @ products).reshape(-1, *2 * terms.shape[1:])
        normal = normal + RIDGE * np.eye(terms.shape[1])
        slopes = np.linalg.solve(normal, ((quiet * level).T @ within)[..., None])[..., 0]
        level -= terms @ slopes.T.astype(np.float32)
        level -= _trend(level, quiet + IN_FIELD_WEIGHT * seconds, step)
        counts[kept, cells] = level * seconds
    return replace(frames, counts=counts)


def _sums(group: Ints) -> Sparse:
    """Return the matrix [group, frame] that adds up each group's frames."""
    return sparse.csr_array((np.ones(len(group), np.float32), (group, np.arange(len(group)))))


def _trend(level: Floats, weights: Floats, step: Ints) -> Floats:
    """Return [frame, cell]: the running weighted mean of `level`. `step` numbers the time."""
    total, weight = (
        ndimage.gaussian_filter1d(_sums(step) @ each, TREND_SIGMA / TREND_STEP, axis=0)
        for each in (level * weights, weights)
    )
    return np.asarray((total / np.maximum(weight, np.float32(1e-20)))[step])
