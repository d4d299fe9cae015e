"""Learning curves: a figure for each setting that varies, with the others held in each panel."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from tdray.arrays import Floats
from tdray.report import theory
from tdray.report.parts import Block, Plot, plain
from tdray.report.style import BLUE, band, colours, half_width, legend, panels, wrapped
from tdray.report.sweep.conditions import KEYS, NUMBERED, TD, Conditions, spread

if TYPE_CHECKING:
    from tdray.results.reader import Results

MAX_CURVES = 7  # in a panel
MAX_PANELS = (6, 6, 3, 3, 3, 3, 3)  # in the first figure, the second, and so on
ERROR_LABEL = "value_error (reward²)"


class Curve(NamedTuple):
    updates: Floats
    mean: Floats
    half: Floats  # of the 95% interval


class Comparison(NamedTuple):
    """Panels, each a list of the conditions that differ in `key` alone."""

    key: str | None
    panels: list[list[int]]
    possible: int  # panels, had all been drawn


def _comparisons(conditions: Conditions) -> list[Comparison]:
    comparisons: list[Comparison] = []
    alone = set(range(len(conditions)))
    for key in conditions.varied:
        groups = conditions.groups([other for other in KEYS if other != key])
        if groups := [group for group in groups if len(group) > 1]:
            alone.difference_update(*groups)
            chosen = spread(groups, MAX_PANELS[len(comparisons)])
            thinned = [spread(group, MAX_CURVES) for group in chosen]
            comparisons.append(Comparison(key, thinned, len(groups)))
    if alone:
        chosen = [[number] for number in spread(sorted(alone), MAX_PANELS[0])]
        comparisons.append(Comparison(None, chosen, len(alone)))
    return comparisons


def read_curves(results: "Results", rows: Mapping[int, Mapping[str, Any]]) -> dict[int, Curve]:
    """The mean curve of each condition; where no seed is ok, the curve of its example alone."""
    table = results.sql(
        f"""
        select condition, update, avg(value_error), stddev_samp(value_error), count(*)
        from curves join (
            select learner_id, condition from {NUMBERED}
            where condition in (select unnest($conditions))
                and (status = 'ok' or learner_id in (select unnest($examples)))
        ) using (learner_id)
        where isfinite(value_error) group by all order by all
        """,
        {"conditions": list(rows), "examples": [row["example"] for row in rows.values()]},
    )
    condition, updates, mean, deviation, count = map(np.asarray, table.columns)
    columns = (updates, mean, half_width(deviation, count))
    return {number: Curve(*(part[condition == number] for part in columns)) for number in rows}


def curve_blocks(results: "Results", conditions: Conditions) -> Iterator[Block]:
    comparisons = _comparisons(conditions)
    numbers = {number for each in comparisons for panel in each.panels for number in panel}
    rows = {number: conditions[number] for number in numbers}
    curves = read_curves(results, rows)
    yield (
        "value_error is the squared error of the learned value, weighted by the share of steps "
        "spent in each state. Solid lines are means over seeds, and bands their 95% t intervals; "
        "one seed has no band." + f" {theory.OVERLAY_KEY}" * theory.has_curves(results)
    )
    if len(rows) < len(conditions):
        yield (
            f"The figures show {len(rows):,} of the {len(conditions):,} conditions, spread evenly "
            "over the grid. The table curves holds them all."
        )
    for comparison in comparisons:
        yield _plot(results, conditions, comparison, rows, curves)


def _plot(
    results: "Results",
    conditions: Conditions,
    comparison: Comparison,
    rows: Mapping[int, Mapping[str, Any]],
    curves: Mapping[int, Curve],
) -> Plot:
    key, groups, possible = comparison
    values = sorted({rows[number][key] for group in groups for number in group}) if key else []
    palette = dict(zip(values, colours(len(values), ordered=key != "feature_set"), strict=True))
    columns = 2 if len(groups) == 4 else 3
    size = (5.2, 3.3) if len(groups) == 1 else (3.6, 2.6) if len(groups) in (2, 4) else (2.7, 2.3)
    figure, axes = panels(len(groups), columns, size=size)
    limits = _limits([(rows[number], curves[number]) for group in groups for number in group])
    for ax, group in zip(axes, groups, strict=True):
        ax.set_xscale("symlog", linthresh=1, linscale=0.5)
        ax.set_yscale("log" if limits[0] > 0 else "linear")
        title = conditions.describe(rows[group[0]], but=[key or ""], joint="\n")
        ax.set(xlabel="updates", ylabel=ERROR_LABEL, title=wrapped(title, 36), ylim=limits)
        for number in group:
            row = rows[number]
            colour = palette[row[key]] if key else BLUE
            if row["ok"]:
                band(ax, *curves[number], colour)
                td = {name: row[name] for name in TD}
                theory.overlay(ax, results, row["feature_set"], td, colour)
            else:
                ax.plot(*curves[number][:2], color=colour, marker="x", linewidth=0.6)
        ax.set_xlim(0, max(rows[number]["updates"] for number in group))
        _note_losses(ax, key, [rows[number] for number in group])

    keys = [Line2D([], [], color=colour, label=plain(value)) for value, colour in palette.items()]
    legend(axes[min(columns, len(axes)) - 1], key, keys)
    caption = f"Learning curves by {key}." if key else "Learning curves."
    if possible > len(groups):
        caption += f" {len(groups)} of the {possible:,} combinations of the other settings."
    if any(
        row["diverged"] and not row["ok"] for group in groups for row in map(rows.get, group) if row
    ):
        caption += " Crosses follow one seed where none stayed finite."
    return Plot(f"curves-by-{key}" if key else "curves", figure, caption)


def _limits(drawn: list[tuple[Mapping[str, Any], Curve]]) -> tuple[float, float]:
    """One range for all panels. A diverging curve leaves it at the top."""
    errors = np.concatenate(
        [
            curve.mean if row["ok"] else np.outer(curve.mean[:1], (0.5, 30)).ravel()
            for row, curve in drawn
        ]
    )
    errors = errors[errors > 0]
    if not len(errors):
        return -0.05, 1
    margin = max(1.2, (errors.max() / errors.min()) ** 0.06)
    return errors.min() / margin, errors.max() * margin


def _note_losses(ax: Axes, key: str | None, rows: list[Mapping[str, Any]]) -> None:
    """Say under the panel which curves lack seeds, since the survivors flatter a mean."""
    notes = [
        f"{f'{plain(row[key])}: ' if key else ''}{row[fault]} of {row['seeds']} {fault}"
        for row in rows
        for fault in ("diverged", "failed")
        if row[fault]
    ]
    if notes:
        below = {"xycoords": "axes fraction", "xytext": (0, -36), "textcoords": "offset points"}
        ax.annotate(wrapped("\n".join(notes)), (0, 0), va="top", size=8, **below)  # type: ignore[arg-type]
