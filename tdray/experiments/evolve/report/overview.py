"""All conditions together: their scores, and where their fields moved."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm

from tdray.core.statistics import half_width
from tdray.experiments.evolve.report.condition import DRIFT, RUNS, SEARCH, Evolutions
from tdray.experiments.evolve.tables import CONDITION, SHIFTS
from tdray.report.conditions import Conditions, describe
from tdray.report.images import colour_bar
from tdray.report.parts import Block, DataTable, Notice, Plot, counted, plain
from tdray.report.style import panels, wrapped
from tdray.results.reader import Results

MAX_PANELS = 9
MAX_LABELLED_CELLS = 100
_SCORES = {
    "final": "the summed squared value error after the last update",
    "area": "the summed squared value error, averaged over all updates",
    "plateau": "the summed squared value error, averaged over the last tenth of the updates",
    "random": "the summed squared value error after the last update; the search saw random numbers",
}


def scores(results: Results, conditions: Conditions) -> Iterator[Block]:
    """Yield what the score is, which evolutions went wrong, and the mean scores."""
    yield (
        f"The score is {_SCORES[conditions[0]['objective']]}. Lower is better. Fields that "
        "gather where the animal goes raise the features' power, which acts as a higher learning "
        "rate. Only a gain that remains at each one's own best rate shows a better code."
    )
    if results.job.get("phase"):
        yield "It is the mean over the job's phases. Distances are to the last phase's rewards."
    troubles = results.sql(
        "select status, reason, count(*) as n from evolutions where status != 'ok' group by all"
    )
    for row in troubles.to_pylist():
        yield Notice(f"{counted(row['n'], 'evolution')} {row['status']}: {row['reason']}")
    keys = "".join(f"{name}, " for name in conditions.varied)
    rows = results.sql(
        f"select {keys} e.control, stage, count(score) as seeds, avg(score) as score,"
        " stddev(score) as deviation, avg(best_rate_score) as at_best_rate,"
        " median(best_rate) as best_rate, avg(power) as power"
        " from evolutions e join solutions using (evolution_id)"
        " where status = 'ok' and (stage = 'final' or e.control in (?, 'shifted_rewards'))"
        f" group by all order by {keys} e.control, stage desc",
        [SEARCH],
    )
    half = half_width(rows["deviation"].to_numpy(), rows["seeds"].to_numpy())
    rows = rows.set_column(
        rows.column_names.index("deviation"), "± 95%", pa.array(half, from_pandas=True)
    )
    yield DataTable(rows, "Means over seeds, on episodes that neither search nor tuning saw.")


def shifts(conditions: Conditions, every: list[Evolutions]) -> Iterator[Block]:
    """Yield how far the fields moved toward the rewards in each condition."""
    yield (
        "The shift is how much nearer to a reward the median field ended than the baseline's did, "
        "seed by seed. The baseline 'start' is the initial features."
    )
    if len(every) == 1 and every[0].shift:
        yield _verdict(every[0].shift)
    if not all(DRIFT in condition.shifts for condition in every if condition.shift):
        yield Notice(
            "Fields also drift under scores that mean nothing. "
            "Set search.controls = true to measure the shift beyond that."
        )
    if len(every) > 1:
        yield _map(conditions, every)
    columns = [*conditions.varied, *SHIFTS.schema.names[len(CONDITION) :]]
    rows = [{name: row[name] for name in columns} for c in every for row in c.shifts.values()]
    yield DataTable(pa.Table.from_pylist(rows), "Shifts in cm, with 95% t intervals over seeds.")


def _verdict(shift: dict[str, Any]) -> str:
    baseline = "at the start" if shift["baseline"] == "start" else f"under {RUNS[DRIFT][0]}"
    side = "nearer to" if shift["shift"] >= 0 else "further from"
    text = f"The median field ended {abs(shift['shift']):.1f} cm {side} a reward than {baseline}"
    if shift["low"] is None:
        return f"{text}. An interval needs several seeds that differ."
    ending = "includes 0: no shift is shown" if shift["direction"] == "unclear" else "excludes 0"
    return (
        f"{text}. The shift's 95% interval, {shift['low']:.1f} to {shift['high']:.1f} cm, {ending}."
    )


def _map(conditions: Conditions, every: list[Evolutions]) -> Plot:
    """The first two numeric settings that vary are the axes, and the others make panels."""
    varied = sorted(conditions.varied, key=lambda name: name == "feature_set")
    groups = conditions.groups(varied[2:])
    shown = [[every[number] for number in group] for group in groups[:MAX_PANELS]]
    norm = CenteredNorm(0, max(abs(c.shift["shift"]) for c in every if c.shift) or 1)
    figure, axes = panels(len(shown), columns=2, size=(3.6, 2.6))
    for ax, members in zip(axes, shown, strict=True):
        _panel(ax, members, varied[0], varied[1] if len(varied) > 1 else None, norm)
        ax.set_title(wrapped(describe(members[0].settings, varied[2:])))
    colour_bar(axes[-1], axes[-1].images[0], "shift toward rewards (cm)")
    more = f" The first {MAX_PANELS} of {len(groups)} panels." if len(groups) > MAX_PANELS else ""
    return Plot(
        "shift-map",
        figure,
        "Where fields move toward rewards (blue) and away (red), beyond drift where that control "
        f"ran. A number in brackets has an interval that includes 0, or none.{more}",
    )


def _panel(ax: Axes, members: list[Evolutions], x: str, y: str | None, norm: CenteredNorm) -> None:
    def ticks(name: str | None) -> list[Any]:
        values = {condition.settings.get(name or "") for condition in members}
        return sorted(values, key=lambda value: (value is not None, value))

    xs, ys = ticks(x), ticks(y)
    image = np.full((len(ys), len(xs)), np.nan)
    for condition in members:
        if (shift := condition.shift) is None:
            continue
        column, row = xs.index(condition.settings[x]), ys.index(condition.settings.get(y or ""))
        image[row, column] = value = shift["shift"]
        if image.size <= MAX_LABELLED_CELLS:
            text = f"({value:.1f})" if shift["direction"] == "unclear" else f"{value:.1f}"
            colour = "white" if abs(value) > 0.6 * (norm.halfrange or 1) else "black"
            ax.text(column, row, text, ha="center", va="center", size=8, color=colour)
    ax.imshow(image, origin="lower", cmap="RdBu", norm=norm, aspect="auto")
    ax.set_xticks(range(len(xs)), map(plain, xs))
    ax.set_yticks(range(len(ys) if y else 0), map(plain, ys if y else []))
    ax.set(xlabel="width (cm)" if x == "width" else x, ylabel=y or "")
