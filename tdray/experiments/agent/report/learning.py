"""Learning curves, and the table of conditions."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes

from tdray.core.statistics import half_width
from tdray.experiments.agent.stored import stored_setups
from tdray.experiments.agent.summary import with_margin
from tdray.report.conditions import Conditions, spread
from tdray.report.parts import Block, DataTable, Notice, Plot, counted, left_out
from tdray.report.queries import arrays
from tdray.report.style import GREY, band, colours, legend, new_figure
from tdray.results.reader import Results

MAX_CURVES, MAX_POINTS = 10, 400
LABELS = {"steps": "steps a trial", "reward": "reward a trial", "summed_return": "summed return"}


def curve(
    ax: Axes,
    results: Results,
    condition_id: str,
    column: str,
    colour: str,
    after: int = 0,
    **line: object,
) -> None:
    """Draw the mean of a column of `trials` over a condition's seeds, with its 95% band."""
    query = f"""
        with blocks as (
            select agent_id, phase, trial, block, t.{column} as value,
                row_number() over own - 1 as number, count(*) over (partition by agent_id) as blocks
            from trials t join agents using (agent_id)
            where condition_id = $id and status = 'ok' and trial > $after
            window own as (partition by agent_id order by trial)
        ), points as (
            select phase, max(trial) as last, weighted_avg(value, block) as value from blocks
            group by agent_id, phase, number // (1 + blocks // $most)
        )
        select last, avg(value) as mean, stddev(value) as deviation, count(*) as seeds
        from points group by last order by last
    """
    rows = arrays(results, query, id=condition_id, after=after, most=MAX_POINTS + 1)
    half, marker = (
        half_width(rows["deviation"], rows["seeds"]),
        "o" if len(rows["last"]) == 1 else None,
    )
    band(ax, rows["last"], rows["mean"], half, colour, marker=marker, **line)


def blocks(results: Results, conditions: Conditions) -> Iterator[Block]:
    """Yield the curves of some conditions, and the table of all."""
    rows = conditions.table.to_pylist()
    if diverged := sum(row["diverged"] for row in rows):
        yield Notice(f"{counted(diverged, 'agent')} diverged, and no mean includes them.")
    if drawn := spread(sound := [row for row in rows if row["seeds"]], MAX_CURVES):
        figure, (axes,) = new_figure(1, 3, size=(2.4, 2.3))
        query = "select max(trial) as trial from trials group by agent_id, phase"
        ends = np.unique(arrays(results, f"select distinct trial from ({query})")["trial"])
        for ax, (column, label) in zip(axes, LABELS.items(), strict=True):
            for row, colour in zip(drawn, colours(len(drawn)), strict=True):
                name = conditions.describe(row)
                curve(ax, results, row["condition_id"], column, colour, label=name, lw=1.1)
            highest = max(line.get_ydata().max() for line in ax.lines)  # few seeds' bands go higher
            for end in ends[:-1] if "trials" not in conditions.varied and not diverged else ():
                ax.axvline(end, color=GREY, lw=0.6, ls=":")
            ax.set(xlabel="trial", ylabel=label, xlim=(0, None), ylim=(0, 1.15 * highest or 1))
            ax.locator_params("x", nbins=3)
        limit = stored_setups(results)[-1].task.time_limit
        axes[0].axhline(limit, color=GREY, lw=0.8, ls="--")
        legend(axes[-1])
        caption = (
            "Means over seeds, with 95% bands. The dashed line is the last phase's time limit. "
            "The summed return is the discounted return from "
            "each step, summed over the trial; of two agents that finish, the slower scores more."
        )
        yield Plot(
            "learning-curves",
            figure,
            caption + " Dotted lines end phases." * bool(results.job["phase"]),
        )
        yield from left_out(len(sound) - len(drawn), "curve")
    columns = {key: conditions.table[key] for key in (*conditions.varied, "seeds", "diverged")}
    columns["always out of time at the end"] = conditions.table["timed_out"]
    for name, column in (
        ("steps a trial at the end", "last_steps"),
        ("steps a trial throughout", "all_steps"),
        ("reward at the end", "last_reward"),
        ("summed return at the end", "last_return"),
    ):
        columns[name] = pa.array([with_margin(row, column) for row in rows], pa.string())
    columns["last mean width (cm)"] = conditions.table["last_width"]
    caption = "The last phase: its last tenth, and all of it. Means over seeds, with 95% margins."
    yield DataTable(pa.table(columns), caption)
