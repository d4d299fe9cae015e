"""Which learners float32 serves. Each is judged alone, whatever runs beside it.

Float32 rounds a value V by about V x ROUNDING. That is harmless while it stays far below what is
measured, and the least of that is TD's own noise. A constant reward or a discount near 1 raises V
and leaves the noise as it was.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from tdray.core.arrays import Bools, Floats
from tdray.td.grid import TDSetting, column
from tdray.td.structure import Structure

ROUNDING = 2.0**-24
SQUARES = 1e-24, 1e24  # the mean squares of values and features that keep clear of float32's ends
TOLERANCE = 0.01  # of a root mean square error, were every rounding to fall the same way
DITHER = 10  # roundings by which an update's step must vary, for them to cancel on average
SHORTEST_HORIZON = 20
FLOOR_TOLERANCE = 0.1  # of the noise, for the rounding of a floor as high as the first error


class Learners(NamedTuple):
    """What precision depends on. Each member is [learner], or one number for all."""

    rate: Floats | float  # at the last update
    discount: Floats | float
    value_power: Floats | float  # the mean square of the true values, by visits
    td_error_power: Floats | float  # and of the TD errors under them
    updates: int
    steps: int  # of one update: B T

    @classmethod
    def of(
        cls, points: Sequence[TDSetting], value_power: Floats | float, td_power: Floats | float
    ) -> Self:
        """Return the learners at `points`, which run in step."""
        first, discounts = points[0], column(points, "discount")
        rates = column(points, "learning_rate") * float(first.updates) ** -column(points, "decay")
        return cls(rates, discounts, value_power, td_power, first.updates, first.steps)

    @property
    def rounding(self) -> Floats:
        """Return one rounding of a typical value or reward."""
        return np.asarray(ROUNDING * np.sqrt(self.value_power + self.td_error_power))


def needs_float64(structure: Structure, visits: Floats, learners: Learners) -> Bools:
    """Return, for each learner, whether rounding could show beside the noise at its plateau."""
    power, rounding = visits @ structure.power, learners.rounding
    share = learners.rate * power / learners.steps  # of a TD error, that one step learns
    noise = np.sqrt(share * learners.td_error_power / 2)  # root mean square, at small rates
    if structure.dense:  # an update is added whole; this is a typical eigenvalue of Sigma
        share = learners.rate * max(visits**2 @ structure.power, power / structure.width)

    horizon = np.maximum(1 / (1 - np.asarray(learners.discount)), SHORTEST_HORIZON)
    td_errors_hold = rounding * horizon <= TOLERANCE * noise
    steps_hold = share * noise >= DITHER * rounding
    steps_hold |= rounding * learners.updates <= TOLERANCE * noise
    floor = learners.value_power * (structure.entries.ndim > 1)  # at most; a table has none
    floor_holds = ROUNDING * floor <= FLOOR_TOLERANCE * noise**2
    return np.asarray(~(td_errors_hold & steps_hold & floor_holds & in_range(power, learners)))


def in_range(power: Floats | float, learners: Learners) -> Bools:
    """Return whether each learner's squared errors fit in float32, given the features' `power`."""
    low, high = SQUARES
    size = learners.value_power + learners.td_error_power
    return np.asarray((low <= size) & (size <= high) & (low <= power) & (power <= high))


def dwarfs_rounding(errors: Floats, learners: Learners) -> Bools:
    """Return whether each row of `errors` [learner, measurement] is too large to be rounding.

    That suffices where the error itself is wanted, and not its excess over a floor.
    """
    most = learners.rounding * max(learners.updates, SHORTEST_HORIZON)
    least = np.fmin.reduce(errors, axis=1)  # NaN if it diverged at once, as no rounding makes it
    return np.asarray(~(most > TOLERANCE * np.sqrt(least)))
