"""The declared endpoint: log(area under pre's expected learning curve / area under post's)."""

from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np
from scipy import special

from tdray.analysis.remapping.expected import Expected, Forecaster
from tdray.analysis.remapping.settings import Learning
from tdray.core.arrays import Floats, Sparse
from tdray.recordings.rate_maps import power_scaled
from tdray.tasks.chain import Chain
from tdray.tasks.states import States

# Of each feature set's own largest stable rate, so that no point of the grid is over the cliff.
RATE_FRACTIONS = np.geomspace(0.03, 0.7, 8)
# The area is flat near its minimum, whose place therefore jumps about with the noise in the maps.
TOLERANCE = 0.05
VERSIONS_AT_ONCE = 4
MANY_CELLS = 128
TIE = 1e-6  # float32 rounding in the noise term stays well below this


class EffectScorer:
    """One set of states and pair of chains, on which any version of the maps can be scored."""

    def __init__(
        self, states: States, transitions: Sequence[Sparse], learning: Learning, seed: int
    ) -> None:
        processes = [
            Chain.in_arena(states, chain).process(learning.episode_length) for chain in transitions
        ]
        self.folds = [
            Forecaster(process, learning.discount, learning.updates, seed) for process in processes
        ]

    def features(self, maps: Floats, fold: int) -> Floats:
        """Return [epoch, state, cell]: one fold of `maps` [epoch, fold, ...], at a power of 1."""
        return power_scaled(maps[:, fold], self.folds[fold].process.visits)

    def tune(self, versions: Sequence[Floats]) -> Expected:
        """Return each fold's curves [fold, version, epoch, ...], at rates tuned on the other."""
        grids = []
        for fold, forecaster in enumerate(self.folds):
            features = [self.features(maps, fold) for maps in versions]
            stacked = np.concatenate(features) if len(features) > 1 else features[0]
            grids.append(forecaster.curves(stacked, RATE_FRACTIONS))
        grid = Expected(*map(np.stack, zip(*grids, strict=True)))
        weights = slowest_good_rate(self.folds[0].area(grid.total))[::-1]
        shape = (len(self.folds), len(versions), 2)
        parts = (np.einsum("fsr,fsr...->fs...", weights, part) for part in grid)
        return Expected(*(part.reshape(*shape, *part.shape[2:]) for part in parts))

    def areas(self, tuned: Expected) -> Floats:
        """Return the areas [version, epoch] under the curves, as means over the folds."""
        return np.asarray(self.folds[0].area(tuned.total).mean(axis=0))

    def floors(self, maps: Floats) -> Floats:
        """Return [epoch]: the error of TD's fixed point."""
        floors = [fold.floors(self.features(maps, n)) for n, fold in enumerate(self.folds)]
        return np.asarray(np.mean(floors, axis=0))

    def effects(self, versions: Iterable[Floats]) -> Floats:
        """Return the effect of each version of the maps."""
        effects: list[Floats] = [np.zeros(0)]
        remaining = iter(versions)
        for first in remaining:
            more = VERSIONS_AT_ONCE - 1 if first.shape[-1] <= MANY_CELLS else 0
            effects.append(log_ratio(self.areas(self.tune([first, *islice(remaining, more)]))))
        return np.concatenate(effects)


def slowest_good_rate(areas: Floats) -> Floats:
    """Return the slowest rate within TOLERANCE of the best, as weights [..., rate].

    Interpolating between two grid points keeps the grid's steps out of the effect.
    """
    good = (1 + TOLERANCE) * areas.min(axis=-1, keepdims=True)
    first = (areas <= good).argmax(axis=-1, keepdims=True)
    within, beyond = (np.take_along_axis(areas, at, -1) for at in (first, np.maximum(first - 1, 0)))
    place = first - np.divide(good - within, beyond - within, np.zeros(good.shape), where=first > 0)
    return np.asarray(np.maximum(0, 1 - np.abs(np.arange(areas.shape[-1]) - place)))


def log_ratio(areas: Floats) -> Floats:
    """Return the effect, from `areas` [..., epoch]."""
    return np.asarray(np.log(areas[..., 0] / areas[..., 1]))


def split(areas: Floats, floors: Floats) -> tuple[float, float]:
    """Return the parts of the effect that are due to the floor and to the area above it.

    Dividing both differences by the logarithmic mean of the areas makes them add up to the effect,
    and keeps them finite when many cells bring the floor to 0.
    """
    effect = float(log_ratio(areas))
    logarithmic_mean = areas[1] * special.exprel(effect)
    by_floor = float((floors[0] - floors[1]) / logarithmic_mean)
    return by_floor, effect - by_floor


def p_value(effect: float, null_effects: Floats) -> float:
    """Return the one-sided p-value, with the data as one of the draws. Ties count against."""
    return (1 + int(np.count_nonzero(~(null_effects < effect - TIE)))) / (1 + len(null_effects))
