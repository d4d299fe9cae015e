"""What an evolution prints when it ends."""

from typing import Any

from tdray.experiments.evolve.tables import EVOLVED_AXES
from tdray.experiments.task.counted import counted_value_note
from tdray.report.conditions import Conditions, describe
from tdray.results.reader import Results
from tdray.td.grid import TDSetting

MAX_CONDITIONS = 12
_SETTINGS = ("feature_set", *EVOLVED_AXES, *TDSetting._fields)
_BASELINES = {
    "start": "from the start",
    "random_scores": "beyond drift",
    "shifted_rewards": "beyond shifted rewards",
    "random_search": "beyond random search",
}
_CONDITIONS = f"""
    select condition_id, {", ".join(_SETTINGS)}, count(*) as seeds,
        avg(a.score) as first, avg(b.score) as last,
        avg(a.best_rate_score) as first_tuned, avg(b.best_rate_score) as last_tuned
    from evolutions e
    join solutions a using (evolution_id) join solutions b using (evolution_id)
    where e.control = 'none' and status = 'ok' and a.stage = 'initial' and b.stage = 'final'
    group by all order by {", ".join(_SETTINGS)}
"""
_LAST_ERRORS = """
    select discount, episode_length, value_error as plateau
    from evolutions join solution_curves using (evolution_id) where update = updates
"""
_TOTALS = """
    select count(*) as evolutions, count(*) filter (status = 'diverged') as diverged,
        sum(short_generations)::bigint as short, sum(lost_generations)::bigint as lost
    from evolutions
"""


def _score(value: float | None) -> str:
    return "diverged" if value is None else f"{value:.4g}"


def _shift(row: dict[str, Any]) -> str:
    interval = "no interval" if row["low"] is None else f"{row['low']:.1f} to {row['high']:.1f}"
    baseline = _BASELINES[row["baseline"]]
    return f"  shift toward rewards {baseline}: {row['shift']:.1f} cm ({interval})"


def summary(results: Results) -> str:
    """Return the counts of evolutions, and the first conditions' scores and shifts."""
    (totals,) = results.sql(_TOTALS).to_pylist()
    lines = [f"Evolutions: {totals['evolutions']:,}, of which {totals['diverged']:,} diverged."]
    if totals["short"] or totals["lost"]:
        lines.append(
            f"Generations with fewer finite candidates than elites: {totals['short']:,}; "
            f"with none: {totals['lost']:,}. A lower td.learning_rate avoids this."
        )
    lines += counted_value_note(results, _LAST_ERRORS)
    conditions = Conditions(results.sql(_CONDITIONS), _SETTINGS[1:])
    shifts = results.sql("from shifts order by baseline != 'start', baseline").to_pylist()
    for row in conditions.table[:MAX_CONDITIONS].to_pylist():
        lines += [
            describe(row, ["feature_set", *conditions.varied, "seeds"]),
            f"  score on fresh episodes: {_score(row['first'])} -> {_score(row['last'])}; "
            f"each at its best rate: {_score(row['first_tuned'])} -> {_score(row['last_tuned'])}",
            *(_shift(shift) for shift in shifts if shift["condition_id"] == row["condition_id"]),
        ]
    if len(conditions) > MAX_CONDITIONS:
        lines.append(f"The report has the other {len(conditions) - MAX_CONDITIONS:,} conditions.")
    return "\n".join(lines)
