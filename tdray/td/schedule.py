"""When a learner's error is measured, and what the measurements say."""

from typing import NamedTuple

import numpy as np

from tdray.arrays import Bools, Floats, Ints

RECORDS_PER_DECADE = 10
DIVERGENCE = 1e6  # times the error at update 0
TREND_IN_DEVIATIONS = 3.0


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


def first_divergence(errors: Floats, measured: Ints, initial: Floats) -> Ints:
    """For `errors` [learner, measurement]: the first update past the limit, or -1."""
    limit = DIVERGENCE * np.where(initial > 0, initial, 1)
    past = ~(errors <= limit[:, None])
    return np.where(past.any(axis=1), measured[past.argmax(axis=1)], -1)


class Plateau(NamedTuple):
    error: Floats  # [learner]: the mean over the last tenth
    steady: Bools  # [learner]: false while the error is still falling, or rising


def plateau(errors: Floats, updates: int) -> Plateau:
    """Summarise `errors` [learner, measurement], taken at `tail_updates(updates)`.

    The trend is set against the scatter around it, not against the error's size: on a high floor,
    a transient can be a tiny share of the error and yet most of what lies above the floor.
    """
    progress = tail_updates(updates) / updates
    level = errors[:, progress > 0.9].mean(axis=1)
    if len(progress) < 10:
        return Plateau(level, np.zeros(len(errors), bool))
    time, offsets = progress - progress.mean(), errors - errors.mean(axis=1, keepdims=True)
    slope = offsets @ time / (time @ time)
    scatter = (offsets - slope[:, None] * time).std(axis=1)
    return Plateau(level, np.abs(slope) * np.ptp(time) <= TREND_IN_DEVIATIONS * scatter)
