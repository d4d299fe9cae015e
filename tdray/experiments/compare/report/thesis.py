"""The figures of the thesis's protocol: its Figures 3.3 to 3.5 and A.2 to A.7."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tdray.experiments.compare.report.parts import (
    EPOCH_COLOURS,
    MAX_PANELS,
    beyond_panels,
    columns,
    recording_panels,
)
from tdray.report.images import mosaic
from tdray.report.parts import Block, Details, Grid, Notice, Plot, Section
from tdray.report.style import mean_band
from tdray.tasks.arena import Arena

if TYPE_CHECKING:
    from tdray.results.reader import Results

CURVE_FIGURES = {
    "3.3": ("random", "raw"),
    "3.4": ("post", "raw"),
    "A.2": ("pre", "raw"),
    "A.3": ("post", "peak"),
}
WORDS = {"raw": "raw rates", "peak": "each map's peak scaled to 1"}
MAP_KEY = "Each map is labelled with its highest value; negative values are drawn as 0."


def sections(results: "Results", names: Sequence[str]) -> Iterator[Section]:
    yield Section("The thesis's protocol: learning curves", _curve_blocks(results, names))
    yield Section("The thesis's protocol: value maps", _value_blocks(results, names[:MAX_PANELS]))


def _curve_blocks(results: "Results", names: Sequence[str]) -> Iterator[Block]:
    yield Notice(
        "This protocol has no controls. Coverage, gain or the amount of data can each make post "
        "look better when no cell changed."
    )
    scales = results.sql(
        """select recording, rate_scale as factor from comparisons
        where rate_scale is not null and list_contains($names, recording)
        order by list_position($names, recording)""",
        {"names": list(names)},
    )
    if len(scales):
        yield (
            "Raw rates are in Hz, times one factor for both epochs of a recording. Unless "
            "compare.rate_scale gives it, it brings the features' greatest power to 1."
        )
        yield Details("The factors", [Grid(scales, "On both epochs' rates, under every policy.")])
    yield from beyond_panels(names)
    for number, (policy, normalisation) in CURVE_FIGURES.items():
        yield _curves(results, names, number, policy, normalisation)
    yield _alignment(results, names)
    verdicts = results.sql(
        """select recording, policy, normalisation, effect,
            faster_or_lower as "post faster or lower", diverged as "learners diverged"
        from effects join (
            select recording, policy, normalisation, count_if(status = 'diverged')::int as diverged
            from thesis_learners group by all
        ) using (recording, policy, normalisation) where list_contains($names, recording)
        order by list_position($names, recording), policy, normalisation""",
        {"names": list(names)},
    )
    yield Details("Every comparison", [Grid(verdicts, "There is no effect where one diverged.")])


def _curves(
    results: "Results", names: Sequence[str], number: str, policy: str, normalisation: str
) -> Plot:
    learners = results.sql(
        """select recording, epoch, any_value(diverged_at) as diverged_at,
            list(update order by update) as updates, list(value_error order by update) as errors
        from thesis_curves join thesis_learners
            using (recording, policy, normalisation, epoch, seed)
        where policy = $policy and normalisation = $normalisation
        group by recording, epoch, seed order by seed""",
        {"policy": policy, "normalisation": normalisation},
    ).to_pylist()
    td = results.job["td"]
    figure, axes = recording_panels(names, "update", "value error")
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
    for line, (epoch, colour) in enumerate(EPOCH_COLOURS.items()):
        own = [row for row in learners if row["epoch"] == epoch]
        if stable := [row for row in own if row["diverged_at"] is None]:
            mean_band(ax, stable[0]["updates"], [row["errors"] for row in stable], colour)
        if lost := [row["diverged_at"] for row in own if row["diverged_at"] is not None]:
            text = f"{len(lost)} of {len(own)} diverged\nby update {max(lost):,}"
            ax.text(
                0.98,
                0.97 - 0.27 * line,
                text,
                color=colour,
                size=7.5,
                ha="right",
                va="top",
                transform=ax.transAxes,
            )
    if all(row["diverged_at"] is not None for row in learners):
        ax.set_yticks([])
        return
    # A learner on the edge of divergence would flatten the other one's curve.
    start, (low, high) = learners[0]["errors"][0], ax.get_ylim()
    ax.set_ylim(max(0, low), min(high, 3 * start))
    highest = max(np.max(line.get_ydata()) for line in ax.lines)
    if highest > 3 * start:
        note = f"off the scale, up to {highest:.2g}"
        ax.text(0.98, 0.03, note, size=7.5, ha="right", transform=ax.transAxes)


def _alignment(results: "Results", names: Sequence[str]) -> Plot:
    modes = columns(
        results,
        "from thesis_alignment where policy = 'post' and normalisation = 'raw' order by mode",
    )
    figure, axes = recording_panels(names, "modes, k", "C(k)")
    for name, ax in axes.items():
        for epoch, colour in EPOCH_COLOURS.items():
            rows = (modes["recording"] == name) & (modes["epoch"] == epoch)
            ax.plot(np.r_[0, modes["mode"][rows]], np.r_[0, modes["alignment"][rows]], color=colour)
    caption = (
        "As in Figure 3.5 of the thesis: the share of the fixed point's power in the k modes of "
        "least |1 - ηλ|, under the post policy with raw rates. It is exact, and so has no band."
    )
    return Plot("thesis-3.5-alignment", figure, caption)


def _value_blocks(results: "Results", names: Sequence[str]) -> Iterator[Block]:
    true = "select recording, policy as part, x, y, true_value as value from thesis_true_values"
    yield Plot(
        "thesis-A.4-A.6-true-values",
        _maps(results, names, true, ["random", "pre", "post"]),
        f"As in Figures A.4 to A.6 of the thesis: the true value under each policy. {MAP_KEY}",
    )
    learned = """select recording, epoch || ', ' || normalisation as part, x, y, learned as value
        from thesis_learned_values"""
    stable = columns(
        results,
        "select distinct normalisation from thesis_learned_values "
        "where list_contains($names, recording)",
        names=list(names),
    )["normalisation"]
    for how in sorted(set(WORDS) - set(stable)):
        yield Notice(f"With {WORDS[how]}, every learner diverged and left no values to show.")
    if parts := [f"{epoch}, {how}" for how in WORDS if how in stable for epoch in EPOCH_COLOURS]:
        yield Plot(
            "thesis-A.7-learned-values",
            _maps(results, names, learned, parts),
            "As in Figure A.7 of the thesis: the values learned under the post policy from each "
            f"epoch's cells, averaged over the seeds that did not diverge. {MAP_KEY}",
        )


def _maps(results: "Results", names: Sequence[str], query: str, parts: list[str]) -> Figure:
    values = columns(
        results,
        f"""select (list_position($names, recording) - 1) * {len(parts)}
            + list_position($parts, part) - 1 as map, x, y, value
        from ({query}) where list_contains($names, recording)""",
        names=list(names),
        parts=parts,
    )
    geometry = Arena.model_validate(results.job["arena"]).geometry
    maps = np.full((len(names) * len(parts), len(geometry.centres)), np.nan)
    maps[values["map"], geometry.bin_at(values)] = values["value"]
    titles = [f"{recording}\n{part}" for recording in names for part in parts]
    peaks = np.fmax.reduce(maps, axis=1)
    labels = [
        f"{title}: diverged" if np.isnan(peak) else f"{title}: {peak:.2g}"
        for title, peak in zip(titles, peaks, strict=True)
    ]
    # On a linear scale only the rewarded bins themselves would show.
    roots, scale = (
        np.sqrt(geometry.draw(maps).clip(0)),
        "square root of value over the map's highest",
    )
    return mosaic(roots, labels, scale, columns=8 // len(parts) * len(parts), tile=1.15)
