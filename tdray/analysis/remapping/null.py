"""The maps that the same two paths could have given, had no cell changed.

This is a wild cluster bootstrap with the null imposed. One map for each cell, up to one gain for
each epoch and the cell's gain for movement, is fitted to all the spikes. What it leaves unexplained
in a block of time is kept whole and given a random sign, the same for all cells. So each draw has
the real paths, the real amounts of data, and the real bursts, slow changes and correlations between
cells within a block.

Where the cells did change, those residuals hold the change too, and most of it in the shorter
epoch. That does no harm to a test of no change, but it would bias the estimate of what the two
paths give. So the draws for that estimate take their residuals about each epoch's own maps.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tdray.analysis.remapping.cell_maps import CellMaps
from tdray.analysis.remapping.pair import BLOCKS
from tdray.core.arrays import Floats, Ints

MAX_RATIO = 4.0
# A power of 1/2 undoes a fit's lean if noise grows with time. Where one block holds most of a bin's
# time it does not. With this power the two kinds of draw agree on cells that did not change.
OWN_STRETCH = 0.8
SIGNS, SIGN_STREAM = np.array([-1, 1], np.float32), 6
TINY = np.finfo(np.float32).tiny


class _Residuals(NamedTuple):
    """Smoothed surplus spikes, with a row for each block and each state that it came near."""

    block: Ints  # [row]: a number for each block of each epoch
    place: Ints  # [row]: the flat index of its epoch, fold and state
    time: Floats  # [row]
    spikes: Floats  # [row, cell]

    def summed(self, weights: Floats, values: Floats, like: Floats) -> Floats:
        """[epoch, fold, state, k], shaped `like`: the sums of `weights` x `values` [row, k]."""
        entries = weights.astype(np.float32), (self.place, np.arange(len(weights)))
        adding = sparse.csr_array(entries, shape=(like.size, len(weights)))
        return np.asarray(adding @ values).reshape(*like.shape, -1)

    def by_block(self, shape: tuple[int, ...]) -> Iterator[tuple[slice, int, Ints]]:
        """Each block's rows, its epoch, and their states. `shape` is [epoch, fold, state]."""
        edges = np.flatnonzero(np.diff(self.block, prepend=-1, append=-1)).tolist()
        for rows in map(slice, edges, edges[1:]):
            epoch, _, states = np.unravel_index(self.place[rows], shape)
            yield rows, int(epoch[0]), states


class _Centring(NamedTuple):
    """The fit about which residuals are taken."""

    surplus: Floats  # [epoch or 1, 1, state, cell]: its rates beyond those first taken off
    stretch: Floats  # [row]: a fit leans toward each block, which shrinks that block's residual


class Null:
    """Draws of both epochs' maps under the hypothesis that no cell changed."""

    def __init__(self, cells: CellMaps, seed: int) -> None:
        self.cells, self._seed = cells, seed
        self._residuals = residuals = _residuals(cells)
        unexplained = residuals.summed(np.ones(len(residuals.time)), residuals.spikes, cells.time)
        time = cells.time.sum(axis=1)  # [epoch, state]
        own = unexplained.sum(axis=1) / time[..., None]

        # Weigh the epochs by their precision: twice the spikes halve the noise, but bursts do not.
        scatter = _scatter(residuals, own, cells.time)
        precision = 1 / np.maximum(scatter, 1e-6 * scatter.max() + TINY)
        self._weights = (precision[:, None] / (precision @ time)).astype(np.float32)

        epoch, _, state = np.unravel_index(residuals.place, cells.time.shape)
        stretches = (
            np.maximum(1 - weights[epoch, state] * residuals.time, 1e-6) ** -power
            for weights, power in ((self._weights, 0.5), (1 / time, OWN_STRETCH))
        )
        fits = self._pooled(unexplained)[None, None], own[:, None]
        self._about_both, self._about_own = map(_Centring, fits, stretches)
        self._fitted = cells.spikes - self._centred(unexplained)
        observed, fitted = cells.spikes.sum(axis=1), self._fitted.sum(axis=1)
        if cells.pair.imaged:
            floor, slope = _variance_by_rate(residuals, own, observed, cells.time)
            observed, fitted = (floor + slope * each.clip(0) for each in (observed, fitted))
        self._spread = _null_spread(observed, fitted)[:, None]

    def _pooled(self, spikes: Floats) -> Floats:
        """[state, cell]: the one map that best fits `spikes` [epoch, fold, state, cell]."""
        return np.asarray(np.einsum("es,efsc->sc", self._weights, spikes))

    def _centred(self, spikes: Floats) -> Floats:
        """Takes the pooled map's spikes off `spikes`, in place."""
        pooled = self._pooled(spikes)
        for at in np.ndindex(spikes.shape[:2]):
            spikes[at] -= self.cells.time[at][:, None] * pooled
        return spikes

    def maps(self, draws: Iterable[int]) -> Iterator[Floats]:
        """Yield the maps [epoch, fold, state, cell] of each draw for the test of no change."""
        for draw in draws:
            yield self.cells.rates(self._fitted + self._noise(draw, self._about_both))

    def baseline_maps(self, draws: Iterable[int]) -> Iterator[Floats]:
        """Yield two versions of the maps for each draw, to estimate what paths and noise give.

        The second has all signs turned round, so their mean is far more precise than two draws'.
        """
        for draw in draws:
            noise = self._noise(draw, self._about_own)
            yield self.cells.rates(self._fitted + noise)
            yield self.cells.rates(self._fitted - noise)

    def _noise(self, draw: int, centring: _Centring) -> Floats:
        """Its signs depend on the seed and the draw alone."""
        residuals, time = self._residuals, self.cells.time
        random = np.random.default_rng([self._seed, SIGN_STREAM, draw])
        weights = random.choice(SIGNS, len(time) * BLOCKS)[residuals.block] * centring.stretch
        noise = residuals.summed(weights, residuals.spikes, time)
        noise -= residuals.summed(weights, residuals.time[:, None], time) * centring.surplus
        noise *= self._spread
        # The fitted spikes hold the pooled data's real noise, so a draw may not add its own.
        return self._centred(noise)


def _null_spread(observed: Floats, fitted: Floats) -> Floats:
    """What scales residuals to the spread that the `fitted` spikes would have had.

    Counts are skewed: an epoch that by chance fired little near a reward also has small residuals
    there. Left so, the draws would be narrowest just when the effect is largest.
    """
    with np.errstate(over="ignore"):
        ratio = np.divide(fitted, observed, out=np.full_like(fitted, np.inf), where=observed > 0)
    return np.asarray(np.sqrt(ratio.clip(1 / MAX_RATIO, MAX_RATIO)))


def _variance_by_rate(
    residuals: _Residuals, own: Floats, observed: Floats, time: Floats
) -> tuple[Floats, Floats]:
    """Return the floor and the slope of the variance of imaged sums [epoch, state, cell].

    The variance of spikes is in proportion to their number. That of activity has a floor from the
    microscope, so each cell's is regressed on its `observed` rate. Neither part may be negative.
    """
    squares, total = np.zeros_like(observed), time.sum(axis=1)[..., None]
    for rows, epoch, states in residuals.by_block(time.shape):
        strays = residuals.spikes[rows] - residuals.time[rows, None] * own[epoch, states]
        squares[epoch, states] += strays**2

    def mean(sums: Floats) -> Floats:
        return np.asarray(sums.sum(axis=1, keepdims=True) / total.sum(axis=1, keepdims=True))

    active = observed.clip(0)
    rate, centred = mean(active) + TINY, active / total - mean(active)
    slope = mean(centred * squares) / (mean(centred * active) + TINY)
    slope = slope.clip(0, mean(squares) / rate)
    return (mean(squares) - slope * rate).clip(0) * total, slope


def _residuals(cells: CellMaps) -> _Residuals:
    pair, shape = cells.pair, cells.time.shape
    spikes = np.einsum("ec,efbc->bc", cells.scales, cells.counted)
    pooled = np.hstack([spikes, cells.exposure.sum(axis=(0, 1))])
    at_gain_one = cells.time_over_exposure()
    # Memory is taken only as rows are written, and a block comes near about half of the states.
    surplus = np.empty((shape[0] * BLOCKS * shape[2], pair.cells), np.float32)
    rows, filled = [], 0
    for number, (epoch, fold, block) in enumerate(np.ndindex(*shape[:2], BLOCKS // 2)):
        smoothed = _surplus(cells, pooled, epoch, 2 * block + fold)
        states = np.flatnonzero(smoothed[pair.common, -1])
        near = smoothed[pair.states.bins[states]]
        surplus[filled : filled + len(near)] = near[:, :-1] * at_gain_one[epoch, fold, states]
        filled += len(near)
        places = np.ravel_multi_index((epoch, fold, states), shape)
        rows.append((np.full(len(near), number), places, near[:, -1].astype(np.float32)))
    blocks, places, time = map(np.concatenate, zip(*rows, strict=True))
    return _Residuals(blocks, places, time, surplus[:filled])


def _surplus(cells: CellMaps, pooled: Floats, epoch: int, block: int) -> Floats:
    """[bin, each cell's spikes beyond the `pooled` spikes and exposure's, and the time].

    The surplus is taken frame by frame. A path that keeps to one side of a field tilts its map,
    with no change in the cell, and that tilt must stay in every draw.
    """
    pair, frames = cells.pair, cells.pair.travelling[epoch]
    chosen = frames.chosen(frames.kept, pair.blocks[epoch] == block)
    place, duration = frames.place[chosen], frames.duration[chosen, None].astype(np.float32)
    spikes, exposure = np.split(pair.geometry.interpolation(place) @ pooled, 2, axis=1)
    expected = (
        spikes / np.maximum(exposure, TINY) * cells.movement_gain.at(epoch, chosen) * duration
    )
    values = np.hstack([frames.counts[chosen] * cells.scales[epoch] - expected, duration])
    return pair.geometry.smooth(place, values.__getitem__, pair.cells + 1, pair.settings.sigma)


def _scatter(residuals: _Residuals, own: Floats, time: Floats) -> Floats:
    """[epoch]: the variance of its blocks about its `own` surplus rates, per second of data."""
    total = time.sum(axis=1)
    squares, freedom = np.zeros(len(total)), np.full(len(total), float(total.shape[1]))
    for rows, epoch, states in residuals.by_block(time.shape):
        seconds = residuals.time[rows]
        strays = residuals.spikes[rows] - seconds[:, None] * own[epoch, states]
        squares[epoch] += (np.vecdot(strays, strays) / total[epoch, states]).sum()
        freedom[epoch] -= np.square(seconds / total[epoch, states]).sum()
    return np.asarray(squares / np.maximum(freedom, 1))
