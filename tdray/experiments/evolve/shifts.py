"""Did the fields move toward the rewards? Seeds are the samples, each paired with its controls."""

from typing import Any

import pyarrow as pa

from tdray.analysis.samples import t_test
from tdray.experiments.evolve.tables import CONDITION, SHIFTS
from tdray.results.reader import Results

DIRECTIONS = {1: "toward", -1: "away", 0: "unclear"}
# The search's own first distance, and each control's last, less the search's last.
_DIFFERENCES = f"""
    with distances as (
        select e.*, stage, median_reward_distance as distance
        from evolutions e join solutions using (evolution_id)
        where status = 'ok' and distance is not null
    )
    select
        {", ".join(f"own.{name}" for name in CONDITION)},
        if(other.control = 'none', 'start', other.control) as baseline,
        list(other.distance - own.distance order by seed) as differences
    from distances own join distances other using (condition_id, seed)
    where own.control = 'none' and own.stage = 'final' and own.evolves like '%centres%'
        and other.stage = if(other.control = 'none', 'initial', 'final')
    group by all order by all
"""


def paired_differences(results: Results) -> list[dict[str, Any]]:
    """Return a row for each condition and baseline, with `differences` in order of seed."""
    return list(results.sql(_DIFFERENCES).to_pylist())


def shift_rows(results: Results) -> pa.Table:
    """Return the table `shifts`: in centimetres, and above 0 toward the rewards."""
    rows = paired_differences(results)
    for row in rows:
        row["seeds"] = len(row["differences"])
        found = t_test(row.pop("differences"))
        row["shift"], row["low"], row["high"], row["p_value"] = found
        row["direction"] = DIRECTIONS[found.sign]
    return SHIFTS.build(rows)
