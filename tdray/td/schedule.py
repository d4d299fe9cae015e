"""When a learner's error is measured."""

from functools import lru_cache

import numpy as np

from tdray.core.arrays import Ints

RECORDS_PER_DECADE = 10
FLOAT64_ROUNDING = 1e-22  # times the error at update 0


@lru_cache
def recorded_updates(updates: int) -> Ints:
    """Return the updates of a stored curve, read-only: 0, ten to a decade, and the last."""
    steps = np.arange(np.ceil(RECORDS_PER_DECADE * np.log10(updates)))
    spaced = np.round(10 ** (steps / RECORDS_PER_DECADE))
    recorded = np.unique(np.concatenate([[0, updates], spaced]).astype(np.int64))
    recorded.flags.writeable = False
    return recorded


def tail_updates(updates: int) -> Ints:
    """Return evenly spaced updates over the last three tenths, up to 512 in the last."""
    stride = max(1, updates // 10 // min(512, max(32, updates // 1000)))
    return np.arange(updates, updates - max(1, 3 * updates // 10), -stride)[::-1]


def measured_updates(updates: int) -> Ints:
    """Return the updates at which a sweep measures: those of its curve, and of its plateau."""
    return np.union1d(recorded_updates(updates), tail_updates(updates))
