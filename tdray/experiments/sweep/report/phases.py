"""Each phase's learning curves, against the updates since it began."""

from collections.abc import Iterator

import numpy as np

from tdray.experiments.sweep.conditions import NUMBERED
from tdray.experiments.sweep.report.curves import ERROR_LABEL, MAX_CURVES, read_curves
from tdray.report.conditions import Conditions, spread
from tdray.report.parts import Block, DataTable, Plot
from tdray.report.style import band, colours, legend, panels, wrapped
from tdray.results.reader import Results

MAX_PHASES = 6


def phase_blocks(results: Results, conditions: Conditions) -> Iterator[Block]:
    """Yield a panel for each phase and how each ended; nothing for a job without phases."""
    ends = results.sql(f"""
        select condition, phase, last_update, avg(phases.final_error) as final_error,
            avg(phases.plateau_error) as plateau_error
        from phases join {NUMBERED} using (learner_id) where status = 'ok' group by all order by all
    """)
    if not len(ends):
        return
    numbers, last = np.asarray(ends["condition"]), np.asarray(ends["last_update"])
    rows = {n: conditions[n] for n in spread(np.unique(numbers).tolist(), MAX_CURVES)}
    curves, count = read_curves(results, rows), int(np.max(ends["phase"])) + 1
    yield (
        f"The task changes {count - 1:,} time{'s' * (count > 2)}, and learning goes on. Errors are "
        "against the present phase's values. Elsewhere on this page, updates counts all phases, "
        "and plateaus, fits, values and spectra are those of the last."
    )
    shown = spread(range(count), MAX_PHASES)
    figure, axes = panels(len(shown), 3, size=(2.7, 2.3))
    for ax, phase in zip(axes, shown, strict=True):
        ax.set(xscale="log", title=f"phase {phase}", xlabel="updates in the phase")
        ax.set_ylabel(ERROR_LABEL)
        for (number, row), colour in zip(rows.items(), colours(len(rows)), strict=True):
            begin, end = np.append(0, last[numbers == number])[phase : phase + 2]
            updates, mean, half, _ = curves[number]
            within = (updates > begin) & (updates <= end)
            band(ax, updates[within] - begin, mean[within], half[within], colour)
            ax.plot([], [], color=colour, label=wrapped(conditions.describe(row), 40))
        if ax.dataLim.y0 > 0:
            ax.set_yscale("log")
    legend(axes[min(3, len(axes)) - 1])
    yield Plot("phases", figure, f"{len(rows)} of the {len(conditions):,} conditions, by phase.")
    table = conditions.table.select(conditions.varied).take(numbers)
    for name in ends.column_names[1:]:
        table = table.append_column(name, ends[name])
    yield DataTable(table, "How each phase ended: means over the seeds that did not diverge.")
