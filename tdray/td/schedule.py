"""When a learner's error is measured, and what the measurements say."""

from typing import NamedTuple

import numpy as np

from tdray.core.arrays import Bools, Floats, Ints

RECORDS_PER_DECADE = 10
DIVERGENCE = 1e6  # times the mean squared return
TREND_IN_DEVIATIONS = 3.0
LEAP_IN_MEDIANS = 4.0  # the square of one Gaussian has a deviation of 3.1 medians
NEGLIGIBLE = 1e-12  # times the variance of returns: an error that falls below it has arrived
FLOAT64_ROUNDING = 1e-22  # times the error at update 0


def recorded_updates(updates: int) -> Ints:
    """The updates of a stored curve: 0, then ten to a decade, and the last."""
    steps = np.arange(np.ceil(RECORDS_PER_DECADE * np.log10(updates)))
    spaced = np.round(10 ** (steps / RECORDS_PER_DECADE))
    return np.unique(np.concatenate([[0, updates], spaced]).astype(np.int64))


def tail_updates(updates: int) -> Ints:
    """Evenly spaced updates over the last three tenths, up to 512 in the last."""
    stride = max(1, updates // 10 // min(512, max(32, updates // 1000)))
    return np.arange(updates, updates - max(1, 3 * updates // 10), -stride)[::-1]


def measured_updates(updates: int) -> Ints:
    return np.union1d(recorded_updates(updates), tail_updates(updates))


def first_divergence(errors: Floats, measured: Ints, return_power: Floats) -> Ints:
    """For `errors` [learner, measurement]: the first update past the limit, or -1."""
    limit = DIVERGENCE * np.where(return_power > 0, return_power, 1)
    past = ~(errors <= limit[:, None])
    return np.where(past.any(axis=1), measured[past.argmax(axis=1)], -1)


class Plateau(NamedTuple):
    error: Floats  # [learner]: the mean over the last tenth
    steady: Bools  # [learner]: false while the error is still falling, or rising


def plateau(errors: Floats, updates: int, first_error: Floats, return_variance: Floats) -> Plateau:
    """The level of `errors` [learner, measurement] at `tail_updates`, and if it is steady."""
    progress = tail_updates(updates) / updates
    level = errors[:, progress > 0.9].mean(axis=1)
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
