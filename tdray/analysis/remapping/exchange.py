"""The test that holds under drift: each cell's two maps change places, or not, by a coin's toss.

If the cells change with no regard to the rewards, either order of a cell's two maps is as likely
as the other, so the real effect is one among those of the exchanges. The cell is the unit.
"""

import numpy as np

from tdray.core.arrays import Bools, Floats

EXCHANGE_STREAM = 8


def exchanges(maps: Floats, weights: Floats, draws: int, seed: int) -> Bools:
    """Return [draw, cell]: the cells that exchange their maps, in at most `draws` draws.

    With few cells these are all the ways but the real one. The tosses go to the cells in order of
    their `weights`, so that their names and their order do not matter.
    """
    firing = np.flatnonzero(weights)
    totals = maps.sum(axis=(0, 1, 2), dtype=float)[firing]  # to part cells of the least weight
    ranked = firing[np.lexsort([totals, weights[firing]])][::-1]
    if 2 ** len(ranked) <= draws + 1:
        tosses = np.arange(1, 2 ** len(ranked)) >> np.arange(len(ranked))[:, None] & 1
    else:
        tosses = np.random.default_rng([seed, EXCHANGE_STREAM]).integers(
            2, size=(len(ranked), draws)
        )
    exchanged = np.zeros((tosses.shape[1], len(weights)), bool)
    exchanged[:, ranked] = tosses.T
    return exchanged


def exchanged_maps(maps: Floats, exchanged: Bools) -> Floats:
    """Return `maps` [epoch, fold, state, cell], with the `exchanged` cells' epochs swapped."""
    return np.where(exchanged, maps[::-1], maps)
