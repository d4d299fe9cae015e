"""The maps that the same two paths could have given, had no cell changed.

This is a wild cluster bootstrap with the null imposed. One map for each cell, up to one gain for
each epoch and the cell's gain for movement, is fitted to all the spikes. What it leaves unexplained
in a block of time is kept whole and given a random sign, the same for all cells. So each draw has
the real paths, the real amounts of data, and the real bursts, slow changes and correlations between
cells within a block.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from tdray.arrays import Floats, Ints, Sparse
from tdray.experiments.compare.cell_maps import CellMaps
from tdray.experiments.compare.pair import BLOCKS, FOLDS
from tdray.recordings import kernel

MAX_RATIO = 4.0
DRAWS_AT_ONCE = 4  # share one pass over the residuals
SIGNS, SIGN_STREAM = np.array([-1, 1], np.float32), 6
TINY = np.finfo(np.float32).tiny


class Null:
    def __init__(self, cells: CellMaps, seed: int) -> None:
        self.cells, self._seed = cells, seed
        residuals, time = _residuals(cells)

        # Weigh the epochs by their precision: twice the spikes halve the noise, but bursts do not.
        scatter = np.array([_scatter(*epoch) for epoch in zip(residuals, time, strict=True)])
        precision = 1 / np.maximum(scatter, 1e-6 * scatter.max() + TINY)
        weights = precision[:, None] / (precision @ time.sum(axis=(1, 2)))
        self._weights = weights.astype(np.float32)  # [epoch, state]

        unexplained = residuals.sum(axis=2)
        pooled = self._pooled(unexplained)
        self._fitted = cells.spikes - self._centred(unexplained)
        spread = _null_spread(cells.spikes.sum(axis=1), self._fitted.sum(axis=1))
        for at in np.ndindex(time.shape[:3]):
            # The fit leans toward each block by its weight, which shrinks that block's residual.
            shrunk = np.sqrt(np.maximum(1 - self._weights[at[0]] * time[at], 1e-6))
            residuals[at] -= time[at][:, None] * pooled
            residuals[at] *= spread[at[0]] / shrunk[:, None]
        self._residuals = residuals

    def _pooled(self, spikes: Floats) -> Floats:
        """[state, cell]: the one map that best fits `spikes` [epoch, fold, state, cell]."""
        return np.asarray(np.einsum("es,efsc->sc", self._weights, spikes))

    def _centred(self, spikes: Floats) -> Floats:
        """Takes the pooled map's spikes off `spikes`, in place."""
        pooled = self._pooled(spikes)
        for at in np.ndindex(spikes.shape[:2]):
            spikes[at] -= self.cells.time[at][:, None] * pooled
        return spikes

    def maps(self, draws: Sequence[int], mirrored: bool = False) -> Iterator[Floats]:
        """Each draw's maps [epoch, fold, state, cell]. They depend on the seed and the draw alone.

        If `mirrored`, each is followed by its twin with all signs turned round. The mean of a
        statistic over such twins is far more precise than over as many separate draws.
        """
        for first in range(0, len(draws), DRAWS_AT_ONCE):
            for noise in self._noises(draws[first : first + DRAWS_AT_ONCE]):
                yield self.cells.rates(self._fitted + noise)
                if mirrored:
                    yield self.cells.rates(self._fitted - noise)

    def _noises(self, draws: Sequence[int]) -> Iterator[Floats]:
        shape = self._residuals.shape[:3]
        streams = (np.random.default_rng([self._seed, SIGN_STREAM, draw]) for draw in draws)
        signs = np.stack([each.choice(SIGNS, shape) for each in streams], axis=2)
        noises = signs @ self._residuals.reshape(*shape, -1)
        for number in range(len(draws)):
            # The fitted spikes hold the pooled data's real noise, so a draw may not add its own.
            yield self._centred(noises[:, :, number].reshape(self._fitted.shape))


def _null_spread(observed: Floats, fitted: Floats) -> Floats:
    """What scales residuals to the spread that the `fitted` spikes would have had.

    Counts are skewed: an epoch that by chance fired little near a reward also has small residuals
    there. Left so, the draws would be narrowest just when the effect is largest.
    """
    with np.errstate(over="ignore"):
        ratio = np.divide(fitted, observed, out=np.full_like(fitted, np.inf), where=observed > 0)
    return np.asarray(np.sqrt(ratio.clip(1 / MAX_RATIO, MAX_RATIO)))


def _residuals(cells: CellMaps) -> tuple[Floats, Floats]:
    """Smoothed surplus spikes [epoch, fold, block, state, cell], and the time [..., state]."""
    pair = cells.pair
    spikes = np.einsum("ec,efbc->bc", cells.scales, cells.counted)
    pooled = np.hstack([spikes, cells.exposure.sum(axis=(0, 1))])
    shape = (len(pair.travelling), len(FOLDS), BLOCKS // 2, len(pair.states))
    residuals, time = np.empty((*shape, pair.cells), np.float32), np.empty(shape, np.float32)
    for epoch, fold, block in np.ndindex(shape[:3]):
        smoothed = _surplus(cells, pooled, epoch, 2 * block + fold)[pair.ground]
        residuals[epoch, fold, block], time[epoch, fold, block] = smoothed[:, :-1], smoothed[:, -1]
    residuals *= cells.time_over_exposure()[:, :, None]
    return residuals, time


def _surplus(cells: CellMaps, pooled: Floats, epoch: int, block: int) -> Floats:
    """[bin, each cell's spikes beyond the `pooled` spikes and exposure's, and the time].

    The surplus is taken frame by frame. A path that keeps to one side of a field tilts its map,
    with no change in the cell, and that tilt must stay in every draw.
    """
    pair, frames = cells.pair, cells.pair.travelling[epoch]
    chosen = frames.chosen(frames.kept, pair.blocks[epoch] == block)
    position, duration = frames.position[chosen], frames.duration[chosen, None].astype(np.float32)
    between = _bilinear(kernel.in_bins(position, pair.arena), pair.arena.lattice)
    spikes, exposure = np.split(between @ pooled, 2, axis=1)
    expected = (
        spikes / np.maximum(exposure, TINY) * cells.movement_gain.at(epoch, chosen) * duration
    )
    values = np.hstack([frames.counts[chosen] * cells.scales[epoch] - expected, duration])

    def some(samples: Ints) -> Floats:
        return values[samples]

    return kernel.smooth(position, some, pair.cells + 1, pair.arena, pair.settings.sigma)


def _bilinear(points: Floats, lattice: tuple[int, int]) -> Sparse:
    """[point, bin]: the weights that interpolate between bin centres."""
    corners = np.floor(points)[:, None] + np.array([(0, 0), (0, 1), (1, 0), (1, 1)])
    weights = (1 - np.abs(points[:, None] - corners)).prod(axis=2).astype(np.float32)
    bins = np.ravel_multi_index(tuple(corners.astype(np.int64).T), lattice, mode="clip").T
    rows = (weights.ravel(), bins.ravel(), 4 * np.arange(len(points) + 1))
    return sparse.csr_array(rows, shape=(len(points), lattice[0] * lattice[1]))


def _scatter(residuals: Floats, time: Floats) -> float:
    """The variance of one epoch's blocks about that epoch's own maps, for each second of data."""
    total = time.sum(axis=(0, 1))
    own = residuals.sum(axis=(0, 1)) / total[:, None]
    squares = sum(
        np.square(residuals[at] - time[at][:, None] * own).sum(axis=1, dtype=float)
        for at in np.ndindex(time.shape[:2])
    )
    freedom = (1 - np.square(time / total).sum(axis=(0, 1))).sum()
    return float(np.sum(squares / total) / max(freedom, 1))
