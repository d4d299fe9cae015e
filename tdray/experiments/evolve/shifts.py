"""Did the fields move toward the rewards? Seeds are the samples, each paired with its controls."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy.special import stdtr

from tdray.core.arrays import Floats
from tdray.core.statistics import margin
from tdray.experiments.evolve.tables import SHIFTS

if TYPE_CHECKING:
    from tdray.results.reader import Results

# The search's own first distance, and each control's last, less the search's last.
_DIFFERENCES = """
    with distances as (
        select e.*, stage, median_reward_distance as distance
        from evolutions e join solutions using (evolution_id)
        where status = 'ok' and distance is not null
    )
    select
        condition_id, own.feature_set, own.width, own.learning_rate, own.decay, own.batch_size,
        own.discount, own.episode_length, own.updates,
        if(other.control = 'none', 'start', other.control) as baseline,
        list(other.distance - own.distance order by seed) as differences
    from distances own join distances other using (condition_id, seed)
    where own.control = 'none' and own.stage = 'final' and own.evolves like '%centres%'
        and other.stage = if(other.control = 'none', 'initial', 'final')
    group by all order by all
"""


class Shift(NamedTuple):
    """In centimetres, above 0 toward the rewards, with a 95% t interval and a two-sided test."""

    seeds: int
    shift: float
    low: float | None
    high: float | None
    p_value: float | None
    direction: str  # "toward", "away", or "unclear" where the interval holds 0


def shift(differences: Floats) -> Shift:
    seeds, mean = len(differences), float(np.mean(differences))
    if seeds < 2 or not np.ptp(differences):
        return Shift(seeds, mean, None, None, None, "unclear")
    error = float(np.std(differences, ddof=1) / np.sqrt(seeds))
    half = float(margin(error, seeds - 1))
    p_value = float(2 * stdtr(seeds - 1, -abs(mean) / error))
    direction = "unclear" if abs(mean) <= half else "toward" if mean > 0 else "away"
    return Shift(seeds, mean, mean - half, mean + half, p_value, direction)


def paired_differences(results: "Results") -> list[dict[str, Any]]:
    """For each condition and baseline, `differences` in the order of the seeds."""
    return list(results.sql(_DIFFERENCES).to_pylist())


def shift_rows(results: "Results") -> pa.Table:
    rows = [row | shift(row["differences"])._asdict() for row in paired_differences(results)]
    return pa.Table.from_pylist(rows, schema=SHIFTS.schema)
