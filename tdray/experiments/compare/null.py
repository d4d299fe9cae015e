"""The maps that the same two paths could have given, had no cell changed.

This is a wild cluster bootstrap with the null imposed. One map for each cell, up to one gain for
each epoch, is fitted to all the spikes. What it leaves unexplained in a block of time is kept whole
and given a random sign, the same for all cells. So each draw has the real paths, the real amounts
of data, and the real bursts, drifts and correlations between cells within a block.
"""

import numpy as np
from scipy import sparse

from tdray.arrays import Floats, Sparse
from tdray.experiments.compare.pair import BLOCKS, FOLDS, Pair
from tdray.recordings import kernel

MAX_RATIO = 4.0
SIGN_STREAM = 6


def relative_gain(pair: Pair) -> float:
    """Post's rates over pre's, place by place, weighted by the time that both spent there."""
    pre, post = (total.time[pair.ground] for total in pair.totals)
    weights = pre * post / (pre + post)
    before, after = (weights @ total.rates(pair.ground).sum(axis=1) for total in pair.totals)
    return float(after / before)


class Null:
    def __init__(self, pair: Pair, seed: int) -> None:
        self.pair, self._seed = pair, seed
        gains = np.array([1, relative_gain(pair)])
        residuals, time = _residuals(pair, gains)

        # Weigh the epochs by their precision: twice the spikes halve the noise, but bursts do not.
        scatter = np.array([_scatter(*epoch) for epoch in zip(residuals, time, strict=True)])
        precision = 1 / np.maximum(scatter, 1e-6 * scatter.max() + np.finfo(np.float32).tiny)
        self._weights = precision[:, None] / (precision @ time.sum(axis=(1, 2)))  # [epoch, state]

        unexplained = residuals.sum(axis=2, dtype=float)
        spikes = pair.spikes / gains[:, None, None, None]
        self._fitted = spikes - self._centred(unexplained)
        spread = _null_spread(spikes.sum(axis=1), self._fitted.sum(axis=1))
        pooled = self._pooled(unexplained)
        for at in np.ndindex(time.shape[:3]):
            # The fit leans toward each block by its weight, which shrinks that block's residual.
            shrunk = np.sqrt(np.maximum(1 - self._weights[at[0]] * time[at], 1e-6))
            residuals[at] -= time[at][:, None] * pooled
            residuals[at] *= spread[at[0]] / shrunk[:, None]
        self._residuals = residuals

    def _pooled(self, spikes: Floats) -> Floats:
        """[state, cell]: the one map that best fits `spikes` [epoch, fold, state, cell]."""
        return np.asarray((self._weights[..., None] * spikes.sum(axis=1)).sum(axis=0))

    def _centred(self, spikes: Floats) -> Floats:
        return np.asarray(spikes - self.pair.time[..., None] * self._pooled(spikes))

    def maps(self, draw: int) -> Floats:
        """[state, epoch, fold, cell]. The signs depend on the seed and the draw alone."""
        random = np.random.default_rng([self._seed, SIGN_STREAM, draw])
        shape = self._residuals.shape[:3]
        signs = random.choice(np.array([-1, 1], np.float32), (*shape[:2], 1, shape[2]))
        noise = (signs @ self._residuals.reshape(*shape, -1)).reshape(self._fitted.shape)
        # The fitted spikes hold the real noise of the pooled data, so a draw may not add its own.
        return self.pair.rates(self._fitted + self._centred(noise))


def _null_spread(observed: Floats, fitted: Floats) -> Floats:
    """What scales residuals to the spread that the `fitted` spikes would have had.

    Counts are skewed: an epoch that by chance fired little near a reward also has small residuals
    there. Left so, the draws would be narrowest just when the effect is largest.
    """
    ratio = np.divide(fitted, observed, out=np.full(fitted.shape, np.inf), where=observed > 0)
    return np.asarray(np.sqrt(ratio.clip(1 / MAX_RATIO, MAX_RATIO)))


def _residuals(pair: Pair, gains: Floats) -> tuple[Floats, Floats]:
    """Smoothed surplus spikes [epoch, fold, block, state, cell], and the time [..., state].

    The surplus is taken frame by frame. A path that keeps to one side of a field tilts its map,
    with no change in the cell, and that tilt must stay in every draw.
    """
    arena, cells = pair.arena, pair.cells
    spikes = sum(total.spikes / gain for total, gain in zip(pair.totals, gains, strict=True))
    pooled = np.column_stack([spikes, sum(total.time for total in pair.totals)])
    shape = (len(gains), len(FOLDS), BLOCKS // 2, len(pair.states))
    residuals, time = np.empty((*shape, cells), np.float32), np.empty(shape)
    for epoch, fold, block in np.ndindex(shape[:3]):
        frames = pair.frames[epoch]
        chosen = frames.chosen(frames.kept, pair.blocks[epoch] == 2 * block + fold)
        position, duration = frames.position[chosen], frames.duration[chosen]
        near = _bilinear(kernel.in_bins(position, arena), arena.lattice) @ pooled
        share = np.divide(duration, near[:, -1], out=np.zeros(len(near)), where=near[:, -1] > 0)
        surplus = frames.counts[chosen] / gains[epoch] - share[:, None] * near[:, :-1]
        values = np.column_stack([surplus, duration])
        smoothed = kernel.smooth(position, values, arena, pair.settings.sigma)[pair.ground]
        residuals[epoch, fold, block], time[epoch, fold, block] = smoothed[:, :-1], smoothed[:, -1]
    return residuals, time


def _bilinear(points: Floats, lattice: tuple[int, int]) -> Sparse:
    """[point, bin]: the weights that interpolate between bin centres."""
    corners = np.floor(points)[:, None] + np.array([(0, 0), (0, 1), (1, 0), (1, 1)])
    weights = (1 - np.abs(points[:, None] - corners)).prod(axis=2)
    bins = np.ravel_multi_index(tuple(corners.astype(np.int64).T), lattice, mode="clip").T
    rows = (weights.ravel(), bins.ravel(), 4 * np.arange(len(points) + 1))
    return sparse.csr_array(rows, shape=(len(points), lattice[0] * lattice[1]))


def _scatter(residuals: Floats, time: Floats) -> float:
    """The variance of one epoch's blocks about that epoch's own maps, for each second of data."""
    total = time.sum(axis=(0, 1))
    own = residuals.sum(axis=(0, 1), dtype=float) / total[:, None]
    squares = sum(
        np.square(residuals[at] - time[at][:, None] * own).sum(axis=1)
        for at in np.ndindex(time.shape[:2])
    )
    freedom = (1 - np.square(time / total).sum(axis=(0, 1))).sum()
    return float(np.sum(squares / total) / max(freedom, 1))
