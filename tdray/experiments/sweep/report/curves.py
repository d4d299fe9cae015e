"""Learning curves: a figure for each setting that varies, with the others held in each panel."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from tdray.core.arrays import Floats
from tdray.core.statistics import half_width
from tdray.experiments.sweep.conditions import NUMBERED
from tdray.experiments.sweep.report.theory.overlay import (
    OVERLAY_KEY,
    Predicted,
    overlay,
    predicted_curves,
)
from tdray.report.conditions import Conditions, describe, spread
from tdray.report.parts import Block, Plot, plain
from tdray.report.style import BLUE, band, colours, legend, panels, wrapped
from tdray.results.reader import Results

MAX_CURVES = 7  # in a panel
MAX_PANELS = (6, 6, 3, 3, 3, 3, 3)  # in the first figure, the second, and so on
ERROR_LABEL = "value_error (reward²)"


class Curve(NamedTuple):
    """A condition's learning curve."""

    updates: Floats
    mean: Floats
    half: Floats  # of the 95% interval
    predicted: Predicted


class _Panels(NamedTuple):
    """Panels, each a list of the conditions that differ in `key` alone."""

    key: str | None
    panels: list[list[int]]
    possible: int  # panels, had all been drawn


def _comparisons(conditions: Conditions) -> list[_Panels]:
    comparisons: list[_Panels] = []
    alone, ok = set(range(len(conditions))), conditions.column("ok").tolist()
    for key in conditions.varied:
        groups = conditions.groups([other for other in conditions.varied if other != key])
        has = np.asarray(conditions.table[key].is_valid())  # not every feature set has an axis
        if groups := [group for group in groups if len(group) > 1 and has[group].all()]:
            alone.difference_update(*groups)
            most = MAX_PANELS[min(len(comparisons), len(MAX_PANELS) - 1)]
            telling = [group for group in groups if any(ok[number] for number in group)]
            chosen = spread(telling if telling and len(groups) > most else groups, most)
            thinned = [spread(group, MAX_CURVES) for group in chosen]
            comparisons.append(_Panels(key, thinned, len(groups)))
    if alone:
        chosen = [[number] for number in spread(sorted(alone), MAX_PANELS[0])]
        comparisons.append(_Panels(None, chosen, len(alone)))
    return comparisons


def read_curves(results: Results, rows: Mapping[int, Mapping[str, Any]]) -> dict[int, Curve]:
    """Return each condition's mean curve; where no seed is ok, that of its example alone."""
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
    predicted = predicted_curves(results, rows)
    return {n: Curve._make([*(c[condition == n] for c in columns), predicted[n]]) for n in rows}


def curve_blocks(results: Results, conditions: Conditions) -> Iterator[Block]:
    """Yield the figures of the learning curves."""
    comparisons = _comparisons(conditions)
    numbers = {number for each in comparisons for panel in each.panels for number in panel}
    rows = {number: conditions[number] for number in numbers}
    curves = read_curves(results, rows)
    yield (
        "value_error is the squared error of the learned value, weighted by the share of steps "
        "spent in each state. Solid lines are means over seeds, and bands their 95% t intervals; "
        "one seed has no band." + f" {OVERLAY_KEY}" * ("plateaus" in results.tables)
    )
    if len(rows) < len(conditions):
        yield (
            f"The figures show {len(rows):,} of the {len(conditions):,} conditions, spread evenly "
            "over the grid. The table curves holds them all."
        )
    for comparison in comparisons:
        yield _plot(conditions, comparison, rows, curves)


def _plot(
    conditions: Conditions,
    comparison: _Panels,
    rows: Mapping[int, Mapping[str, Any]],
    curves: Mapping[int, Curve],
) -> Plot:
    key, groups, possible = comparison
    values = sorted({rows[number][key] for group in groups for number in group}) if key else []
    palette = dict(zip(values, colours(len(values), ordered=key != "feature_set"), strict=True))
    columns = 2 if len(groups) == 4 else 3
    size = (5.2, 3.3) if len(groups) == 1 else (3.6, 2.6) if len(groups) in (2, 4) else (2.7, 2.3)
    figure, axes = panels(len(groups), columns, size=size)
    errors = [np.concatenate([_span(rows[n], curves[n]) for n in group]) for group in groups]
    for ax, group, limits in zip(axes, groups, _limits(errors), strict=True):
        ax.set_xscale("symlog", linthresh=1, linscale=0.5)
        ax.set_yscale("log" if limits[0] > 0 else "linear")
        title = conditions.describe(rows[group[0]], but=[key or ""], joint="\n")
        ax.set(xlabel="updates", ylabel=ERROR_LABEL, title=wrapped(title, 36), ylim=limits)
        for number in group:
            row, curve = rows[number], curves[number]
            colour = palette[row[key]] if key else BLUE
            if row["ok"]:
                band(ax, curve.updates, curve.mean, curve.half, colour)
                overlay(ax, row, curve.predicted, colour)
            else:
                ax.plot(curve.updates, curve.mean, color=colour, marker="x", linewidth=0.6)
        ax.set_xlim(0, max(rows[number]["updates"] for number in group))
        _note_losses(ax, key, [rows[number] for number in group])

    keys = [Line2D([], [], color=colour, label=plain(value)) for value, colour in palette.items()]
    legend(axes[min(columns, len(axes)) - 1], key, keys)
    caption = f"Learning curves by {key}." if key else "Learning curves."
    if possible > len(groups):
        caption += f" {len(groups)} of the {possible:,} combinations of the other settings."
    if any(rows[n]["diverged"] and not rows[n]["ok"] for group in groups for n in group):
        caption += " Crosses follow one seed where none stayed finite."
    return Plot(f"curves-by-{key}" if key else "curves", figure, caption)


def _span(row: Mapping[str, Any], curve: Curve) -> Floats:
    """The errors that a panel has to hold. A diverging curve leaves it at the top."""
    return curve.mean if row["ok"] else np.outer(curve.mean[:1], (0.5, 30)).ravel()


def _limits(errors: list[Floats]) -> list[tuple[float, float]]:
    """A range for each panel's `errors`: the same for all, unless that would flatten most."""
    positive = [np.log(each[each > 0]) for each in errors]
    spans = np.array([(each.min(), each.max()) for each in positive if len(each)])
    if len(spans) and np.ptp(spans) <= 2 * np.median(np.ptp(spans, axis=1)):
        positive = [spans] * len(errors)

    def padded(logs: Floats) -> tuple[float, float]:
        margin = max(0.2, 0.06 * np.ptp(logs))
        return np.exp(logs.min() - margin), np.exp(logs.max() + margin)

    return [padded(logs) if len(logs) else (-0.05, 1) for logs in positive]


def _note_losses(ax: Axes, key: str | None, rows: list[Mapping[str, Any]]) -> None:
    """Say under the panel which curves lack seeds, since the survivors flatter a mean."""
    notes = [
        f"{f'{describe(row, [key])}: ' if key else ''}{row[fault]} of {row['seeds']} {fault}"
        for row in rows
        for fault in ("diverged", "failed")
        if row[fault]
    ]
    if notes:
        text = wrapped("\n".join(notes), 46)
        ax.annotate(text, (0, 0), (0, -36), "axes fraction", "offset points", va="top", size=8)
