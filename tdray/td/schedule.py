"""When a learner's error is measured, and when it counts as diverged."""

import numpy as np

from tdray.core.arrays import Floats, Ints

RECORDS_PER_DECADE = 10
DIVERGENCE = 1e6  # times the mean squared return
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
