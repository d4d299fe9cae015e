"""The measures of cells: their tuning, their fields, and how those changed between epochs."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from tdray.analysis.samples import ALPHA
from tdray.experiments.maps.report.selection import BY_EPOCH, EPOCH_NUMBER, Recordings
from tdray.experiments.task.report import geometry_of
from tdray.report.parts import Block, Plot, Section, left_out
from tdray.report.style import BLUE, GREY, INK, RED, colours, legend, panels, wrapped

MAX_PANELS = 12
MAX_TICKS = 10
CORRELATIONS = (
    ("map_correlation", "maps", BLUE),
    ("scaled_population_correlation", "z-scored populations", RED),
)
TUNED = f"tuning_p_value <= {ALPHA}"


def measure_sections(recordings: Recordings) -> Iterator[Section]:
    """Yield the sections for which there are rows. A folder of 0.1.0 has none."""
    if len(recordings.table("select recording from cells where fields is not null")):
        yield Section("Spatial tuning and fields", _tuning(recordings))
    if len(recordings.table("from epoch_changes")):
        yield Section("Change between epochs", _changes(recordings))
    if len(recordings.table("from approaches")):
        yield Section("Did fields move toward the rewards?", _approaches(recordings))


def epoch_axis(ax: Axes, epochs: list[str]) -> None:
    """Name the `epochs` along a panel's x axis, on which they lie at 0, 1, and so on."""
    stride = -(-len(epochs) // MAX_TICKS)
    slant: dict[str, Any] = (
        {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if len(epochs) > 3 else {}
    )
    ax.set_xticks(
        range(0, len(epochs), stride), [wrapped(e, 16) for e in epochs[::stride]], **slant
    )
    ax.set_xlim(-0.5, len(epochs) - 0.5)


def epochs_of(recordings: Recordings) -> dict[str, list[str]]:
    """Return each recording's epochs, in order."""
    query = f"select recording, list(epoch order by {EPOCH_NUMBER}) from epochs group by all"
    return dict(row.values() for row in recordings.table(query).to_pylist())


def _tuning(recordings: Recordings) -> Iterator[Block]:
    unit = "cm" if geometry_of(recordings.results).dimensions == 1 else "cm²"
    imaged = len(recordings.table("select recording from epochs where samples is not null"))
    bits = "bits per event" if imaged else "bits per spike"
    yield from recordings.grid(
        f"""from (
            select recording, epoch, count(tuning_p_value) as "active cells",
                count(*) filter ({TUNED}) as tuned,
                round(median(information) filter ({TUNED}), 2) as "{bits}",
                round(median(grid_score), 2) as "grid score", sum(fields)::int as fields
            from cells group by all
        ) natural left join (
            select recording, epoch, round(median(size)) as "size ({unit})",
                round(median(reward_distance), 1) as "to a reward (cm)"
            from cell_fields group by all
        )""",
        "A cell is tuned if its spatial information is above that of 95% of the circular shifts of "
        "its activity. The measures are medians over the tuned cells, or over their fields.",
        BY_EPOCH,
    )
    sources = {
        f"spatial information ({bits})": f"information as value from cells where {TUNED}",
        "grid score": "grid_score as value from cells",
        f"field size ({unit})": "size as value from cell_fields",
        "field to the nearest reward (cm)": "reward_distance as value from cell_fields",
    }
    found = {
        label: recordings.arrays(
            f"from (select recording, epoch, {source}) where value is not null"
        )
        for label, source in sources.items()
    }
    if not (found := {label: rows for label, rows in found.items() if len(rows["value"])}):
        return
    epochs = list(dict.fromkeys(e for own in epochs_of(recordings).values() for e in own))
    figure, axes = panels(len(found), 2, size=(3.0, 2.0))
    for ax, (label, rows) in zip(axes, found.items(), strict=True):
        for epoch, colour in zip(epochs, colours(len(epochs), ordered=True), strict=True):
            values = np.sort(rows["value"][rows["epoch"] == epoch])
            shares = np.linspace(0, 100, len(values) + 1)
            ax.step(
                np.r_[values[:1], values],
                shares[: 2 * len(values)],
                where="post",
                color=colour,
                label=epoch,
            )
        ax.set(xlabel=label, ylabel="at most this (%)", ylim=(0, 102))
    legend(axes[:2][-1], "epoch")
    caption = "Cumulative distributions over the tuned cells of all recordings, or their fields."
    yield Plot("tuning", figure, caption)


def _changes(recordings: Recordings) -> Iterator[Block]:
    yield from recordings.grid(
        """select recording, reference, epoch, cells, common_bins as "bins in both",
            round(map_correlation, 2) as "map correlation",
            round(population_correlation, 2) as "population vector correlation",
            round(scaled_population_correlation, 2) as "the same of z-scores",
            fields as "fields in both", round(field_shift, 1) as "their shift (cm)"
        from epoch_changes""",
        "Each epoch against the one before it, and against the first of the contrast. Maps are "
        "correlated over bins and averaged over cells, and population vectors the other way round. "
        "One fast cell can hold the vectors' correlation near 1, but not that of their z-scores. "
        "Noise lowers all: the cells' split-half reliabilities say by about how much.",
        f"{BY_EPOCH}, reference",
    )
    many = {name: own for name, own in epochs_of(recordings).items() if len(own) > 2}
    if not many:
        return
    rows = recordings.table("from epoch_changes").to_pylist()
    figure, axes = panels(min(len(many), MAX_PANELS), size=(3.0, 2.0), sharey=True)
    for ax, (name, epochs) in zip(axes, many.items(), strict=False):
        own = {(r["reference"], r["epoch"]): r for r in rows if r["recording"] == name}
        first = next(row["reference"] for row in own.values() if row["contrast"])
        lines = (
            ("the contrast's first", "-", [first] * len(epochs)),
            ("the one before", ":", ["", *epochs]),
        )
        for (words, style, references), (column, label, colour) in product(lines, CORRELATIONS):
            values = [
                own.get(pair, {}).get(column) for pair in zip(references, epochs, strict=False)
            ]
            ax.plot(
                np.array(values, float),
                style,
                marker=".",
                color=colour,
                label=f"{label}, with {words}",
            )
        epoch_axis(ax, epochs)
        ax.set(title=wrapped(name), ylabel="correlation")
    legend(axes[:3][-1])
    yield Plot("correlations", figure, "The course of both correlations over the epochs.")
    yield from left_out(len(many) - MAX_PANELS, "recording")


def _approaches(recordings: Recordings) -> Iterator[Block]:
    yield (
        "A field's approach is how much nearer to a reward its centre lies than in the reference. "
        "Any change at all makes far fields seem to approach and near ones to recede. The null "
        "holds that bias: it exchanges each cell's two epochs at random."
    )
    order = f"rewards_of != epoch, {BY_EPOCH}, reference"
    tests = recordings.table("from approaches where contrast", order).to_pylist()
    moves = recordings.arrays("from field_moves where contrast")
    bands = recordings.arrays("from approach_bands where contrast", "nearest")
    if tests:
        figure, axes = panels(min(len(tests), MAX_PANELS), size=(2.7, 2.1))
        for ax, test in zip(axes, tests, strict=False):
            _draw_approach(ax, test, *(_of(test, rows) for rows in (moves, bands)))
        legend(axes[:3][-1])
        yield Plot(
            "field-approach",
            figure,
            "The contrast. Above 0 a field came nearer. The bars hold 95% of the exchanges' means "
            "for each band of starting distance. A few fields that jumped far may lie off a panel.",
        )
        yield from left_out(len(tests) - MAX_PANELS, "panel")
    yield from recordings.grid(
        """select recording, reference, epoch, rewards_of, cells, fields,
            round(approach, 1) as "mean (cm)", round(median_approach, 1) as "median (cm)",
            round(net_approach, 1) as "net (cm)",
            round(p_value, 4) as p, round(exchange_p_value, 4) as "p against exchanges alone"
        from approaches""",
        "The one-sided p also needs the rewards to draw fields more than sham sites do, since "
        "cells may drift together, and on a track it leaves out the shift that all fields share. "
        "So does the net approach. No p is corrected for the number of rows.",
        order,
    )


def _of(test: dict[str, Any], rows: dict[str, Any]) -> dict[str, Any]:
    own = (rows["recording"] == test["recording"]) & (rows["rewards_of"] == test["rewards_of"])
    return {name: column[own] for name, column in rows.items()}


def _draw_approach(
    ax: Axes, test: dict[str, Any], moves: dict[str, Any], bands: dict[str, Any]
) -> None:
    ax.axhline(0, color=GREY, linewidth=0.6)
    dots: dict[str, Any] = {
        "ms": 3,
        "alpha": 0.4,
        "mew": 0,
        "rasterized": len(moves["approach"]) > 500,
    }
    ax.plot(moves["reward_distance"], moves["approach"], "o", color=INK, label="field", **dots)
    middles, widths = (
        (bands["nearest"] + bands["furthest"]) / 2,
        bands["furthest"] - bands["nearest"],
    )
    spans = bands["null_high"] - bands["null_low"]
    ax.bar(middles, spans, widths, bands["null_low"], color=GREY, alpha=0.3, label="null")
    ax.plot(middles, bands["approach"], "o-", color=RED, label="mean")
    shown = [bands["null_low"], bands["null_high"], bands["approach"]]
    reach = 1.3 * np.nanmax(
        np.abs([*np.ravel(shown), *np.nanquantile(moves["approach"], [0.05, 0.95])])
    )
    site = (
        "the rewards" if test["rewards_of"] == test["epoch"] else f"{test['rewards_of']}'s rewards"
    )
    title = "{recording}: {reference} to {epoch}\n{0}, p = {p_value:.3g}".format(site, **test)
    ax.set(title=wrapped(title, 36), xlabel="starting distance (cm)", ylabel="approach (cm)")
    ax.set(xlim=(0, None), ylim=(-reach - 0.1, reach + 0.1))
