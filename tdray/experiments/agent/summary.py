"""How each condition's agents did, which a run prints and its report shows."""

from typing import Any

from tdray.core.statistics import half_width
from tdray.experiments.agent.stored import stored_setups
from tdray.experiments.agent.tables import CONDITION
from tdray.report.conditions import Conditions, describe
from tdray.results.reader import Results

MAX_CONDITIONS = 12
_KEYS = ", ".join(f'"{key}"' for key in CONDITION)
# An agent's end is the blocks of the last tenth of its last phase.
_CONDITIONS = f"""
    with spans as (
        select agent_id, min(trial - block) as first, max(trial) as last from trials
        where phase = (select max(phase) from trials) group by agent_id
    ), ends as (
        select agent_id, weighted_avg(steps, at_end) as last_steps,
            weighted_avg(reward, at_end) as last_reward,
            weighted_avg(summed_return, at_end) as last_return,
            weighted_avg(steps, block) as all_steps
        from (
            select *, if(10 * (last - trial) < last - first, block, 0) as at_end
            from trials join spans using (agent_id) where trial > first
        )
        group by agent_id
    ), widths as (
        select agent_id, avg(width) filter (trial = 0) as first_width,
            avg(width) filter (trial = last) as last_width
        from agent_fields join spans using (agent_id) group by agent_id
    ), ok as (
        from (select agent_id from agents where status = 'ok')
        join ends using (agent_id) join widths using (agent_id)
    )
    select condition_id, {_KEYS}, count(last_steps) as seeds,
        count(*) filter (status = 'diverged') as diverged,
        count(*) filter (last_steps = $time_limit) as timed_out,
        avg(columns('^(first|last|all)_.*') order by seed) as "\\0",
        stddev(columns('^(last|all)_.*') order by seed) as "\\0_sd"
    from agents left join ok using (agent_id) where status != 'failed'
    group by all order by {_KEYS}
"""


def read_conditions(results: Results) -> Conditions:
    """Return a row for each condition, with the means over the seeds that did not diverge."""
    limit = {"time_limit": stored_setups(results)[-1].task.time_limit}
    return Conditions(results.sql(_CONDITIONS, limit), list(CONDITION))


def with_margin(row: dict[str, Any], column: str) -> str | None:
    """Return a condition's mean as text, with half of its 95% interval if there is one."""
    if row[column] is None:
        return None
    deviation = row[f"{column}_sd"]
    margin = "" if deviation is None else f" +- {half_width(deviation, row['seeds']):.2f}"
    return f"{row[column]:.2f}{margin}"


def summary(results: Results) -> str:
    """Return the counts of agents, and how those of the first conditions did."""
    conditions = read_conditions(results)
    ok, diverged = (int(conditions.column(name).sum()) for name in ("seeds", "diverged"))
    lines = [f"Agents: {ok + diverged:,}, of which {diverged:,} diverged."]
    if diverged:
        lines.append("Means leave them out. A lower learning_rate, field_rate or peak avoids this.")
    for row in conditions.table[:MAX_CONDITIONS].to_pylist():
        lines.append(describe(row, dict.fromkeys(["feature_set", *conditions.varied, "seeds"])))
        if not row["seeds"]:
            lines.append("  every agent diverged")
            continue
        lines += [
            f"  in the last tenth: {with_margin(row, 'last_steps')} steps a trial, and a reward of "
            f"{with_margin(row, 'last_reward')}",
            f"  mean width: {row['first_width']:.4g} -> {row['last_width']:.4g} cm",
        ]
        if row["timed_out"]:
            lines.append(
                f"  {row['timed_out']:,} of them did not learn the task: in the last tenth, every "
                "trial ran to `time_limit`"
            )
    if len(conditions) > MAX_CONDITIONS:
        lines.append(f"The report has the other {len(conditions) - MAX_CONDITIONS:,} conditions.")
    return "\n".join(lines)
