"""Predicted plateaus beside the simulated ones, and each curve as floor, transient and noise."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from tdray.core.statistics import half_width
from tdray.experiments.sweep.conditions import KEYS, NUMBERED
from tdray.experiments.sweep.report.curves import ERROR_LABEL, Curve, read_curves
from tdray.experiments.task.counted import HALVES, MOST_BIAS
from tdray.report.conditions import Conditions, spread
from tdray.report.parts import Block, DataTable, Notice, Plot
from tdray.report.queries import arrays
from tdray.report.style import (
    BLACK,
    BLUE,
    GREEN,
    GREY,
    RED,
    colours,
    legend,
    new_figure,
    panels,
    wrapped,
)
from tdray.results.reader import Results

MAX_PANELS = 6
MAX_MARKS = 400
DECADES = 9  # shown below a panel's largest error
STYLES: dict[str, dict[str, Any]] = {
    "simulated": {"color": GREY, "linewidth": 4, "alpha": 0.5},
    "predicted": {"color": BLACK, "linestyle": "--", "linewidth": 1, "zorder": 3},
    "floor": {"color": GREEN},
    "transient": {"color": BLUE},
    "transient, negative": {"color": BLUE, "linestyle": ":"},
    "noise": {"color": RED},
    "noise at the plateau": {"color": RED, "linestyle": ":"},
}


def plateau_blocks(results: Results, conditions: Conditions) -> Iterator[Block]:
    """Yield the predicted plateaus beside the simulated ones."""
    table = conditions.table
    yield (
        "The floor is the error of TD's fixed point, and best_fit_error the least that any weights "
        "reach. The plateau is the floor plus noise. Above stable_rate the expected error grows "
        "without bound, although most seeds can look calm for long; mean_stable_rate, for the "
        "mean weights alone, is an upper bound on it. The method exact holds at "
        "every stable rate; small_rate is of first order in learning_rate / batch_size, and falls "
        "short as the rate nears stable_rate. With decay, the rate near the end sets the plateau."
    )
    yield from _counted_values(results)
    yield from _agreement(results, conditions)
    measures = "plateau_error", "converged", "predicted_error", "method", "floor_error"
    limit = "mean_stable_rate" if table["stable_rate"].null_count == len(table) else "stable_rate"
    columns = [*conditions.varied, *measures, "best_fit_error", limit]
    shown = [name for name in columns if table[name].null_count < len(table)]
    caption = "Simulated and predicted plateaus. The table plateaus has more."
    yield DataTable(table.select(shown), caption)


def _counted_values(results: Results) -> Iterator[Notice]:
    [doubt] = results.sql("select max(split_half_error) from reference_errors")[0].to_pylist()
    if doubt:
        yield Notice(
            "The theory takes the counted episodes for the task itself. Simulated errors also hold "
            f"the true value's own error, about {doubt / HALVES:.2g} (split_half_error/{HALVES}), "
            "so they can lie that far above the predictions. More task.reference_episodes lower it."
        )


def _agreement(results: Results, conditions: Conditions) -> Iterator[Block]:
    wanted = "floor_error", "predicted_error", "plateau_error", "deviation", "ok"
    floor, predicted, simulated, deviation, seeds = map(conditions.column, wanted)
    query = f"""select max(abs(transient_error)) as transient from {NUMBERED}
        natural left join (select {", ".join(KEYS)}, transient_error from predictions
            where update = updates) group by condition order by condition"""
    predicted, simulated, half = predicted - floor, simulated - floor, half_width(deviation, seeds)
    usable = (conditions.column("converged") == 1) & (predicted > 0) & (simulated > 0)
    usable &= ~(arrays(results, query)["transient"] > MOST_BIAS * predicted)
    if not usable.any():
        return
    figure, [[ax]] = new_figure(size=(3.4, 3.0))
    ax.set(xscale="log", yscale="log")
    ax.set(xlabel="predicted noise (reward²)", ylabel="simulated noise (reward²)")
    sets = conditions.column("feature_set")
    names = np.unique(sets[usable])
    for name, colour in zip(names, colours(len(names)), strict=True):
        rows = spread(np.flatnonzero(usable & (sets == name)).tolist(), MAX_MARKS // len(names) + 1)
        ax.errorbar(predicted[rows], simulated[rows], half[rows], fmt="o", color=colour, label=name)
    both = np.concatenate([predicted[usable], simulated[usable]])
    limits = both.min() / 1.5, both.max() * 1.5
    ax.plot(limits, limits, color=GREY, linewidth=0.8, zorder=0)
    ax.set(xlim=limits, ylim=limits)
    legend(ax, "feature_set")
    yield Plot(
        "predicted-plateaus",
        figure,
        "Plateaus above the floor, with 95% intervals, for conditions whose seeds all converged "
        "and whose predicted transient has died away. Nothing is fitted: the line is equality.",
    )


def _draw_parts(ax: Axes, simulated: Curve, plateau: float | None) -> set[str]:
    model, curve = list(simulated.predicted.items())[-1]
    floor, transient = curve["floor_error"], curve["transient_error"]
    lines = {"floor": floor, "transient": transient, "transient, negative": -transient}
    if model != "mean":
        lines |= {"predicted": curve["value_error"], "noise": curve["noise_error"]}
    elif plateau is not None:
        lines["noise at the plateau"] = plateau - floor
    start = curve["value_error"][0] or 1
    top = 2 * min(max(start, simulated.mean.max(initial=0)), 30 * start)
    noise = lines.get("noise", lines.get("noise at the plateau", floor))
    seen = np.concatenate([simulated.mean, floor, noise[1:]])
    bottom = seen[seen > top * 10.0**-DECADES].min(initial=top) / 10
    ax.set_xscale("symlog", linthresh=1, linscale=0.5)
    ax.set(yscale="log", xlabel="updates", ylabel=ERROR_LABEL)
    ax.set(xlim=(0, curve["update"][-1]), ylim=(bottom, top))
    ax.plot(simulated.updates, simulated.mean, **STYLES["simulated"])
    drawn = {name: errors for name, errors in lines.items() if (errors > bottom).any()}
    for name, errors in drawn.items():
        ax.plot(curve["update"], np.where(errors > 0, errors, np.nan), **STYLES[name])
    return {"simulated", *drawn}


def part_blocks(results: Results, conditions: Conditions) -> Iterator[Block]:
    """Yield some conditions' predicted curves, as floor, transient and noise."""
    query = f"""select distinct condition from {NUMBERED} semi join predicted_curves
        using ({", ".join(KEYS)}) where status = 'ok' order by condition"""
    rows = {n: conditions[n] for n in spread(results.sql(query)[0].to_pylist(), MAX_PANELS)}
    if not rows:
        return
    curves, columns = read_curves(results, rows), 2 if len(rows) == 4 else 3
    figure, axes = panels(len(rows), columns, size=(5.2, 3.3) if len(rows) == 1 else (2.5, 2.2))
    drawn: set[str] = set()
    for ax, row, curve in zip(axes, rows.values(), curves.values(), strict=True):
        drawn |= _draw_parts(ax, curve, row["predicted_error"])
        title = f"{conditions.describe(row, joint=chr(10))}\nmodel: {list(curve.predicted)[-1]}"
        ax.set_title(wrapped(title.strip(), 32))
    keys = [Line2D([], [], label=name, **look) for name, look in STYLES.items() if name in drawn]
    legend(axes[min(columns, len(axes)) - 1], extra=keys)
    yield (
        "The expected error is the sum of three parts. The floor is set by the features. The "
        "transient is what the mean weights have left to learn; it is negative while they pass "
        "closer to the true value than TD's fixed point lies. The noise comes from sampling "
        "episodes. A part that is not drawn lies below the panel."
    )
    count = f" {len(rows)} of the {len(conditions):,} conditions." * (len(rows) < len(conditions))
    yield Plot("floor-transient-noise", figure, f"The parts of the expected error.{count}")
