"""Imaged maps, brought to one level and one contrast.

A cell's brightness and baseline differ from day to day for reasons of optics. So only the shapes
of its two maps are compared. Arrays of maps run over [epoch, fold, state, cell].
"""

import numpy as np

from tdray.core.arrays import Bools, Floats

LEAST_RELIABILITY = 0.02


class Levels:
    """The states' weights in a map's mean and spread, which both epochs share."""

    def __init__(self, time: Floats) -> None:
        """`time` is [epoch, fold, state]. A state counts fully if both epochs sampled it well."""
        least = time.sum(axis=1).min(axis=0)
        weights = np.minimum(least, np.median(least))
        self._weights = (weights / weights.sum()).astype(np.float32)

    def standardised(self, maps: Floats) -> tuple[Floats, Floats, Floats]:
        """Return `maps` as z-scores, and their means and spreads [epoch, 1, 1, cell]."""
        mean = (self._weights @ maps).mean(axis=1)[:, None, None]
        scores = maps - mean
        spread = np.sqrt((self._weights @ np.square(scores)).mean(axis=1))[:, None, None]
        scores /= np.where(spread > 0, spread, np.inf)
        return scores, mean, spread

    def gains(self, maps: Floats, own: Bools) -> Floats:
        """Return [epoch, cell]: what brings the repeatable part of each map to one size.

        That is the map's own spread, less the share of noise that its epoch's cells have on
        average. One cell's share is too uncertain. `own` says where a fold has data of its own.
        """
        scores, _, spread = self.standardised(maps)
        weights = self._weights * own.all(axis=(0, 1))
        weights /= max(weights.sum(), 1e-12)
        scores -= (weights @ scores)[:, :, None]
        reliability = (weights @ scores.prod(axis=1)).mean(axis=1, keepdims=True)
        gains = spread[:, 0, 0] * np.sqrt(reliability.clip(LEAST_RELIABILITY))
        return np.where(gains > 0, gains, 1).astype(float)

    def matched(self, maps: Floats) -> Floats:
        """Return `maps`, where each cell has in both epochs the mean and spread of the two.

        A flat map, as of a cell without events, stays 0.
        """
        scores, mean, spread = self.standardised(maps)
        scores *= spread.mean(axis=0)
        scores += mean.mean(axis=0) * (spread > 0)
        return scores
