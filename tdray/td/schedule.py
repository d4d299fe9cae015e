"""When a learner's error is measured."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from tdray.core.arrays import Ints
from tdray.tasks.base import Phase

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


def by_phase(schedule: Callable[[int], Ints], phases: Sequence[Phase]) -> Ints:
    """Return the updates of a `schedule` that starts anew in each phase."""
    parts = [phase.begin + schedule(phase.end - phase.begin) for phase in phases]
    return parts[0] if len(parts) == 1 else np.unique(np.concatenate(parts))


def measured_updates(updates: int) -> Ints:
    """Return the updates at which a sweep measures: those of its curve, and of its plateau."""
    return np.union1d(recorded_updates(updates), tail_updates(updates))


def with_record(updates: Ints, record: Sequence[int] | Ints | None) -> Ints:
    """Return sorted `updates` together with those of `record` that do not lie past their last."""
    wanted = {*updates.tolist(), *np.asarray(() if record is None else record).tolist()}
    return np.array(sorted(each for each in wanted if each <= updates[-1]), np.int64)
