"""The numbers that sum up a learning curve."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tdray.core.arrays import Bools, Floats, Ints
from tdray.td.schedule import FLOAT64_ROUNDING, tail_updates

TREND_IN_DEVIATIONS = 3.0
LEAP_IN_MEDIANS = 4.0  # the square of one Gaussian has a deviation of 3.1 medians
NEGLIGIBLE = 1e-12  # times the variance of returns: an error that falls below it has arrived


def area(curves: ArrayLike, updates: Ints) -> Floats:
    """Return the area under `curves` [..., record] by trapezoids, divided by the last update.

    That is the mean error over all updates. `area(np.eye(records), updates)` gives its weights.
    """
    return np.asarray(np.trapezoid(np.asarray(curves), updates) / updates[-1])


def last_tenth(updates: int) -> int:
    """Return the first update that lies past nine tenths of a run of `updates`."""
    return updates - (updates - 1) // 10


def final_level(curves: Floats, updates: Ints) -> Floats:
    """Return the mean of `curves` [..., record] over the records in the last tenth of the run."""
    return np.asarray(curves[..., updates >= last_tenth(updates[-1])].mean(axis=-1))


class Plateau(NamedTuple):
    """The level on which learning curves end."""

    error: Floats  # [learner]: the mean over the last tenth
    steady: Bools  # [learner]: false while the error is still falling, or rising


def plateau(errors: Floats, updates: int, first_error: Floats, return_variance: Floats) -> Plateau:
    """Return the level of `errors` [learner, tail update], and whether it is steady."""
    progress = tail_updates(updates) / updates
    level = final_level(errors, tail_updates(updates))
    if len(progress) < 10:
        return Plateau(level, np.zeros(len(errors), bool))
    least = NEGLIGIBLE * return_variance + FLOAT64_ROUNDING * first_error + np.finfo(float).tiny
    errors = np.maximum(errors, least[:, None])
    # Near instability the error leaps about so wildly that no trend shows.
    calm = errors.std(axis=1) <= return_variance + LEAP_IN_MEDIANS * np.median(errors, axis=1)
    # A steep descent is far from a straight line, but its logarithm is not.
    return Plateau(level, calm & _is_level(errors, progress) & _is_level(np.log(errors), progress))


def _is_level(series: Floats, progress: Floats) -> Bools:
    """[learner]: whether the trend is small beside the scatter around it.

    The error's size would be no measure: on a high floor, a transient can be a tiny share of the
    error and yet most of what lies above the floor.
    """
    time, changes = progress - progress.mean(), series - series[:, :1]
    slope = changes @ time / (time @ time)
    scatter = (changes - slope[:, None] * time).std(axis=1)
    return np.asarray(np.abs(slope) * np.ptp(time) <= TREND_IN_DEVIATIONS * scatter)
