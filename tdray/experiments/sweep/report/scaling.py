"""How the plateau depends on the learning rate and the batch size."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from matplotlib.axes import Axes

from tdray.experiments.sweep.conditions import KEYS
from tdray.report.conditions import Conditions, spread
from tdray.report.parts import Block, DataTable, Plot
from tdray.report.style import BLUE, RED, colours, legend, new_figure
from tdray.results.reader import Results

MAX_FITS = 6  # in a panel
MANY_DOTS = 2000  # more are drawn as pixels
AXIS_LABELS = {"learning_rate": "learning_rate", "batch_size": "batch_size (episodes)"}


def scaling_blocks(results: Results, conditions: Conditions) -> Iterator[Block]:
    """Yield the fitted power laws, or the reasons for there being none."""
    if not set(AXIS_LABELS) & set(conditions.varied):
        yield "There is no fit: neither learning_rate nor batch_size has more than one value."
        return
    if "scaling" not in results.tables:
        yield "There is no fit yet: exponents are fitted when the job has run to its end."
        return
    fits = results.sql(
        f"from scaling where axis in (select unnest(?)) order by axis desc, {', '.join(KEYS)}",
        [conditions.varied],
    )
    yield (
        "TD's error settles on a floor, the error of its fixed point, plus noise. For small rates "
        "the noise grows as learning_rate / batch_size: exponents of 1 and -1."
    )
    fitted = fits.filter(pc.field("exponent").is_valid())
    if len(fitted):
        yield _fits(results, conditions, fitted)
    if len(fitted) == 0 or len(fitted) > 2 * MAX_FITS or len(conditions) > 100:
        yield from _overview(conditions)
    if len(fits):
        columns = ["axis", *conditions.varied, "exponent", "low", "high", "floor_error"]
        shown = fits.select([*columns, "small_step_exponent", "points", "learners", "note"])
        yield DataTable(
            shown.drop_columns([c for c in shown.column_names if shown[c].null_count == len(fits)]),
            "Fitted exponents with their 95% intervals, or the reason for there being none. Where "
            "there are more than three points, small_step_exponent is that of the three with the "
            "least learning_rate / batch_size.",
        )


def _fits(results: Results, conditions: Conditions, fitted: pa.Table) -> Plot:
    names = fitted["axis"].unique().to_pylist()
    figure, axes = new_figure(1, len(names), size=(3.1, 3) if len(names) > 1 else (4.2, 3.2))
    drawn = 0
    for ax, name in zip(axes[0], names, strict=True):
        of_axis = fitted.filter(pc.field("axis") == name)
        chosen = of_axis.take(spread(range(len(of_axis)), MAX_FITS)).to_pylist()
        ax.set(xscale="log", yscale="log", xlabel=AXIS_LABELS[name])
        ax.set_ylabel("plateau_error above the floor (reward²)")
        ordered = "feature_set" not in conditions.varied
        for fit, colour in zip(chosen, colours(len(chosen), ordered), strict=True):
            _draw_fit(ax, results, fit, conditions.describe(fit, [name], "\n"), colour)
        values = np.unique(conditions.column(name)).tolist()
        gaps = np.diff(np.log(values))
        if gaps.min() > gaps.sum() / 8:  # there is room for a tick at each
            low, high = ax.get_xlim()
            ax.set_xticks([value for value in values if low <= value <= high])
        legend(ax, "exponent (95% interval)")
        drawn += len(chosen)
    return Plot(
        "scaling",
        figure,
        "Each dot is a seed. Hollow ones are left out of the fit; a "
        "plateau below the floor cannot be drawn. Lines are the fitted power laws, and shading "
        "spans the interval of the exponent."
        + (f" {drawn} of the {len(fitted):,} fits." if drawn < len(fitted) else ""),
    )


def _draw_fit(ax: Axes, results: Results, fit: Mapping[str, Any], held: str, colour: str) -> None:
    keys = [key for key in KEYS if key != fit["axis"]]
    learners = results.sql(
        f"select {', '.join(AXIS_LABELS)}, plateau_error, converged from learners "
        f"where status = 'ok' and {' and '.join(f'{key} = ?' for key in keys)}",
        [fit[key] for key in keys],
    )
    x, points = np.asarray(learners[fit["axis"]], float), np.array(fit["fitted_at"])
    used = np.asarray(learners["converged"]) & np.isin(x, points)
    noise = np.asarray(learners["plateau_error"]) - fit["floor_error"]
    many = len(x) > MANY_DOTS
    for chosen, face in ((used & (noise > 0), colour), (~used & (noise > 0), "none")):
        dots = ax.plot(x[chosen], noise[chosen], "o", mfc=face, mec=colour, rasterized=many)[0]
        dots.set(ms=1.5 if many else 4, mew=0.2 if many else 0.7, alpha=0.15 if many else 0.6)

    ends = np.array([points.min(), points.max()])
    label = f"{fit['exponent']:.2f}"
    if fit["low"] is not None:
        label += f" ({fit['low']:.2f} to {fit['high']:.2f})"
        centre = np.exp(np.log(points).mean())
        span = np.insert(ends, 1, centre)
        height = fit["prefactor"] * centre ** fit["exponent"]
        edges = (height * (span / centre) ** fit[bound] for bound in ("low", "high"))
        limits = ax.dataLim.frozen()  # a wide interval must not squash the dots
        ax.fill_between(span, *edges, color=colour, alpha=0.2, linewidth=0)
        ax.dataLim = limits
    line = fit["prefactor"] * ends ** fit["exponent"]
    ax.plot(ends, line, color=colour, zorder=3, label=f"{held}\n{label}" if held else label)


def _overview(conditions: Conditions) -> Iterator[Plot]:
    """Every condition at once, for grids that the fits do not sum up."""
    ratio = conditions.column("learning_rate") / conditions.column("batch_size")
    plateau = conditions.column("plateau_error")
    unsettled = conditions.column("unsettled") + conditions.column("unstable") > 0
    if not (plateau > 0).any():
        return
    figure, axes = new_figure(size=(5.2, 3.2))
    ax = axes[0, 0]
    ax.set(xscale="log", yscale="log", xlabel="learning_rate / batch_size")
    ax.set_ylabel("plateau_error (reward²)")
    many = len(conditions) > MANY_DOTS
    kinds = (
        (~unsettled, "o", BLUE, "reached a plateau"),
        (unsettled, "x", RED, "some seeds did not"),
    )
    for kind, marker, colour, label in kinds:
        if (chosen := kind & (plateau > 0)).any():
            dots = {"color": colour, "ms": 2 if many else 4, "alpha": 0.7, "rasterized": many}
            ax.plot(ratio[chosen], plateau[chosen], marker, label=label, **dots)
    legend(ax)
    yield Plot("plateaus", figure, "Each mark is one condition's mean over seeds, floor included.")
