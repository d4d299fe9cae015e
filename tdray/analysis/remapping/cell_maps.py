"""The maps that are compared: corrected for movement, and weighted so that no one cell decides."""

import numpy as np

from tdray.analysis.remapping.levels import Levels
from tdray.analysis.remapping.pair import FOLDS, Pair
from tdray.core.arrays import Floats, Ints
from tdray.recordings.movement_gain import MovementGain

LEAST_WEIGHT = 1e-4  # so that there are features even if no cell has a field


class CellMaps:
    """Both epochs' maps, as arrays over [epoch, fold, state, cell].

    A rate is spikes over exposure: time, weighted by the cell's gain for the way the animal moved.
    Each cell then has one scale for both epochs, and each epoch one for all cells. Imaged cells
    have one in each epoch, and every version of their maps is brought to the same `Levels`.
    """

    def __init__(self, pair: Pair) -> None:
        self.pair = pair
        self.movement_gain = MovementGain(pair.travelling)
        shape = len(pair.travelling), len(FOLDS), len(pair.common)
        # Over all bins, as the null reads rates between the bins' centres.
        self.counted, self.exposure = np.empty((2, *shape, pair.cells), np.float32)
        time = np.empty(shape, np.float32)
        for at in np.ndindex(shape[:2]):
            sums = self._sums(*at)
            self.counted[at], self.exposure[at] = np.split(sums[:, :-1], 2, axis=1)
            time[at] = sums[:, -1]
        self.time = time[:, :, pair.common]  # [epoch, fold, state]
        self.own = self.time > pair.settings.min_time  # where a fold has data enough

        # The spikes that each fold's time would have held at a gain of 1.
        spikes = self.counted[:, :, pair.common] * self.time_over_exposure()
        rates = self._plain_rates(spikes)
        reliable = self._reliable_variance(rates)
        power = np.square(rates).mean(axis=(1, 2), dtype=float)  # [epoch, cell]
        self._levels = Levels(self.time) if pair.imaged else None
        if self._levels:
            gains = self._levels.gains(rates, self.own)
        else:
            shares = np.divide(reliable, power, out=np.zeros(power.shape), where=power > 0)
            gains = np.array([[1], [self._relative_gain(spikes, shares.clip(0).prod(axis=0))]])
        reliable, power = ((each / gains**2).mean(axis=0) for each in (reliable, power))
        fires = power > 0
        power[~fires] = 1
        # [cell]: each one's share of the power is the part of its own that is a repeatable map.
        self.weights = fires * (reliable / power).clip(LEAST_WEIGHT, 1)
        self.scales = (np.sqrt(self.weights / power) / gains).astype(np.float32)
        self.spikes = spikes * self.scales[:, None, None]
        self.maps = self.rates(self.spikes)

    def _sums(self, epoch: int, fold: int) -> Floats:
        """[bin, each cell's spikes, each cell's exposure, and the time]"""
        pair, frames = self.pair, self.pair.travelling[epoch]
        chosen = frames.chosen(frames.kept, pair.blocks[epoch] % 2 == fold)

        def values(samples: Ints) -> Floats:
            at = chosen[samples]
            duration = frames.duration[at, None].astype(np.float32)
            exposure = duration * self.movement_gain.at(epoch, at)
            return np.hstack([frames.counts[at], exposure, duration], dtype=np.float32)

        return pair.geometry.smooth(
            frames.place[chosen], values, 2 * pair.cells + 1, pair.settings.sigma
        )

    def time_over_exposure(self) -> Floats:
        """Return the factor that brings counted spikes to a movement gain of 1."""
        exposure = self.exposure[:, :, self.pair.common]
        return np.asarray(self.time[..., None] / np.maximum(exposure, np.float32(1e-20)))

    def rates(self, spikes: Floats) -> Floats:
        """Return the maps that a version of `spikes` gives."""
        rates = self._plain_rates(spikes)
        return self._levels.matched(rates) if self._levels else rates

    def _plain_rates(self, spikes: Floats) -> Floats:
        """Return `spikes` over the time.

        Where a fold has no data of its own it takes its whole epoch's. To drop every bin that one
        of the four lacks would leave few bins in a recording of ordinary length.
        """
        time = self.time + ~self.own * self.time[:, ::-1]
        rates = spikes / time[..., None]
        epoch, fold, state = lacking = np.nonzero(~self.own)
        rates[lacking] += spikes[epoch, 1 - fold, state] / time[lacking][:, None]
        return np.asarray(rates)

    def _reliable_variance(self, rates: Floats) -> Floats:
        """[epoch, cell]: the covariance over places of the two folds' maps."""
        covariances = []
        for folds, own in zip(rates, self.own, strict=True):
            both = folds[:, own.all(axis=0)].astype(float)
            count = max(1, both.shape[1])
            even, odd = both - both.sum(axis=1, keepdims=True) / count
            covariances.append((even * odd).sum(axis=0) / count)
        return np.array(covariances)

    def _relative_gain(self, spikes: Floats, reliability: Floats) -> float:
        """Post's rates over pre's: a median over the cells, weighted by their `reliability`.

        The rates are compared place by place, weighted by the time that both epochs spent there.
        """
        time = self.time.sum(axis=1, dtype=float)
        weights = time[::-1] / time.sum(axis=0)
        before, after = np.einsum("es,efsc->ec", weights, spikes)
        both = (before > 0) & (after > 0)
        ratios, votes = after[both] / before[both], np.sqrt(reliability[both]) + LEAST_WEIGHT
        return float(np.quantile(ratios, 0.5, weights=votes, method="inverted_cdf"))
