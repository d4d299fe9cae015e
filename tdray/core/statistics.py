"""The one 95% t interval."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from tdray.core.arrays import Floats


def margin(standard_error: ArrayLike, freedom: ArrayLike) -> Floats:
    """Half of the 95% t interval of an estimate; NaN without a degree of `freedom`."""
    freedom = np.asarray(freedom, float)
    quantile = stdtrit(np.where(freedom > 0, freedom, np.nan), 0.975)
    return np.asarray(quantile * np.asarray(standard_error, float))


def half_width(deviation: ArrayLike, count: ArrayLike) -> Floats:
    """Half of the 95% t interval of a mean of `count` samples; NaN for fewer than two."""
    count = np.asarray(count, float)
    return margin(np.asarray(deviation, float) / np.sqrt(np.maximum(count, 1)), count - 1)
