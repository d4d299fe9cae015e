"""The figures of the thesis's protocol: its Figures 3.3 to 3.5 and A.2 to A.7."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tdray.experiments.compare.report.parts import (
    EPOCH_COLOURS,
    MAX_PANELS,
    epoch_lines,
    recording_panels,
)
from tdray.experiments.maps.report.selection import Recordings
from tdray.experiments.task.report import geometry_of, legend_of, walls_of
from tdray.report.images import mosaic
from tdray.report.parts import Block, Details, Notice, Plot, Section, left_out
from tdray.report.style import mean_band

CURVE_FIGURES = {
    "3.3": ("random", "raw"),
    "3.4": ("post", "raw"),
    "A.2": ("pre", "raw"),
    "A.3": ("post", "peak"),
}
WORDS = {"raw": "raw rates", "peak": "each map's peak scaled to 1"}
MAP_KEY = "Each map is labelled with its highest value; negative values are drawn as 0."


def sections(recordings: Recordings) -> Iterator[Section]:
    """Yield the sections on the `recordings` that were compared."""
    yield Section("The thesis's protocol: learning curves", _curve_blocks(recordings))
    yield Section("The thesis's protocol: value maps", _value_blocks(recordings.first(MAX_PANELS)))


def _curve_blocks(recordings: Recordings) -> Iterator[Block]:
    yield Notice(
        "This protocol has no controls. Coverage, gain or the amount of data can each make post "
        "look better when no cell changed."
    )
    if scales := recordings.grid(
        "select recording, rate_scale as factor from comparisons where factor is not null",
        "On both epochs' rates, under every policy.",
    ):
        yield (
            "Raw rates are in Hz, or for imaged cells in their own unit above each map's floor, "
            "times one factor for both epochs of a recording. Unless "
            "compare.rate_scale gives it, it brings the features' greatest power to 1."
        )
        yield Details("The factors", scales)
    yield from left_out(len(recordings.names) - MAX_PANELS, "recording")
    for number, (policy, normalisation) in CURVE_FIGURES.items():
        yield _curves(recordings, number, policy, normalisation)
    modes = """from thesis_alignment, (values (true), (false)) as t(stored)
        select distinct recording, epoch, if(stored, mode, 0) as x, if(stored, alignment, 0) as y
        where policy = 'post' and normalisation = 'raw'"""  # each line begins at (0, 0)
    yield Plot(
        "thesis-3.5-alignment",
        epoch_lines(recordings, modes, "modes, k", "C(k)"),
        "As in Figure 3.5 of the thesis: the share of the fixed point's power in the k modes of "
        "least |1 - ηλ|, under the post policy with raw rates. It is exact, and so has no band.",
    )
    verdicts = recordings.grid(
        """select recording, policy, normalisation, effect,
            faster_or_lower as "post faster or lower", diverged as "learners diverged"
        from effects join (
            select recording, policy, normalisation, count_if(status = 'diverged')::int as diverged
            from thesis_learners group by all
        ) using (recording, policy, normalisation)""",
        "There is no effect where one diverged.",
        "policy, normalisation",
    )
    yield Details("Every comparison", verdicts)


def _curves(recordings: Recordings, number: str, policy: str, normalisation: str) -> Plot:
    learners = recordings.table(
        f"""select recording, epoch, seed, diverged_at,
            list(update order by update) as updates, list(value_error order by update) as errors
        from thesis_curves natural join thesis_learners
        where policy = '{policy}' and normalisation = '{normalisation}' group by all""",
        "seed",
    ).to_pylist()
    td = recordings.results.job["td"]
    figure, axes = recording_panels(recordings.names, "update", "value error")
    for name, ax in axes.items():
        _draw_learners(ax, [row for row in learners if row["recording"] == name])
        ax.set_xlim(0, td["updates"])
    caption = (
        f"As in Figure {number} of the thesis: TD under the {policy} policy with "
        f"{WORDS[normalisation]}, at a learning rate of {td['learning_rate']:g}. Bands are 95% t "
        "intervals over the seeds that did not diverge."
    )
    return Plot(f"thesis-{number}-{policy}-{normalisation}", figure, caption)


def _draw_learners(ax: Axes, learners: list[dict[str, Any]]) -> None:
    write = partial(ax.text, size=7.5, ha="right", transform=ax.transAxes)
    for line, (epoch, colour) in enumerate(EPOCH_COLOURS.items()):
        own = [row for row in learners if row["epoch"] == epoch]
        if stable := [row for row in own if row["diverged_at"] is None]:
            mean_band(ax, stable[0]["updates"], [row["errors"] for row in stable], colour)
        if lost := [row["diverged_at"] for row in own if row["diverged_at"] is not None]:
            text = f"{len(lost)} of {len(own)} diverged\nby update {max(lost):,}"
            write(0.98, 0.97 - 0.27 * line, text, color=colour, va="top")
    if all(row["diverged_at"] is not None for row in learners):
        ax.set_yticks([])
        return
    # A learner on the edge of divergence would flatten the other one's curve.
    start, (low, high) = learners[0]["errors"][0], ax.get_ylim()
    ax.set_ylim(max(0, low), min(high, 3 * start))
    highest = max(np.max(line.get_ydata()) for line in ax.lines)
    if highest > 3 * start:
        write(0.98, 0.03, f"off the scale, up to {highest:.2g}")


def _value_blocks(recordings: Recordings) -> Iterator[Block]:
    key = MAP_KEY + legend_of(geometry_of(recordings.results))
    true = "select *, policy as part, true_value as value from thesis_true_values"
    yield Plot(
        "thesis-A.4-A.6-true-values",
        _maps(recordings, true, ["random", "pre", "post"]),
        f"As in Figures A.4 to A.6 of the thesis: the true value under each policy. {key}",
    )
    learned = """select *, epoch || ', ' || normalisation as part, learned as value
        from thesis_learned_values"""
    stable = set(recordings.arrays("from thesis_learned_values")["normalisation"])
    for how in sorted(set(WORDS) - stable):
        yield Notice(f"With {WORDS[how]}, every learner diverged and left no values to show.")
    if parts := [f"{epoch}, {how}" for how in WORDS if how in stable for epoch in EPOCH_COLOURS]:
        yield Plot(
            "thesis-A.7-learned-values",
            _maps(recordings, learned, parts),
            "As in Figure A.7 of the thesis: the values learned under the post policy from each "
            f"epoch's cells, averaged over the seeds that did not diverge. {key}",
        )


def _maps(recordings: Recordings, query: str, parts: list[str]) -> Figure:
    values, names = recordings.arrays(query), recordings.names
    number = values["row"] * len(parts) + np.array(list(map(parts.index, values["part"])))
    geometry = geometry_of(recordings.results)
    maps = np.full((len(names) * len(parts), len(geometry.centres)), np.nan)
    maps[number, geometry.bin_at(values)] = values["value"]
    titles = [f"{recording}\n{part}" for recording in names for part in parts]
    peaks = np.fmax.reduce(maps, axis=1)
    labels = [
        f"{title}: diverged" if np.isnan(peak) else f"{title}: {peak:.2g}"
        for title, peak in zip(titles, peaks, strict=True)
    ]
    # On a linear scale only the rewarded bins themselves would show.
    roots = np.sqrt(geometry.draw(maps).clip(0))
    scale = "square root of value over the map's highest"
    look: dict[str, Any] = {"walls": walls_of(geometry), "extent": geometry.extent, "tile": 1.15}
    return mosaic(roots, labels, scale, columns=8 // len(parts) * len(parts), **look)
