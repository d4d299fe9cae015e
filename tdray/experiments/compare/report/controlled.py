"""The evidence of the controlled protocol: animals, then recordings, then learning curves."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes

from tdray.experiments.compare.report import epochs
from tdray.experiments.compare.report.parts import MAX_PANELS, epoch_lines
from tdray.experiments.maps.report.selection import Recordings
from tdray.report.parts import Block, DataTable, Details, Plot, Section, left_out
from tdray.report.queries import arrays
from tdray.report.style import BLUE, GREEN, GREY, INK, ORANGE, RED, legend, new_figure, wrapped

MAX_ROWS = 60  # of a figure
ROW_INCHES = 0.27
EFFECT = "log(pre's area / post's area)"
MEASURES = {
    "net_effect": "net effect",
    "beyond_sham": "less sham sites",
    "net_floor_effect": "its part in the floor",
    "net_speed_effect": "its part in the speed",
    "map_change": "fall in map correlation",
    "crossed_effect": "new less old site",
    "field_approach": "fields' net approach (cm)",
    "old_site_approach": "the same to the old site",
}
_POLICY_ORDER = "list_position(['post', 'pre', 'random'], policy)"


def sections(recordings: Recordings) -> Iterator[Section]:
    """Yield the sections on the `recordings` that were compared."""
    if len(recordings.results.table("cohort")):  # an interrupted run has none
        yield Section("Animals", _animals(recordings))
    yield Section("Recordings, against the null and against sham rewards", _tests(recordings))
    if changes := recordings.grid(
        """select recording, round(correlation_between, 2) as "between epochs",
            round(correlation_within, 2) as "within one", round(map_change, 3) as fall,
            round(map_change_error, 3) as "its standard error", pre_lag as "pre lag (s)",
            post_lag as "post lag (s)"
        from comparisons where map_change is not null""",
        "Correlations of the cells' maps, corrected for movement. The fall is that within an epoch "
        "less that between the two, beyond what the paths give with no change. A lag is how late "
        "the firing comes after the place that it says most about; it is taken out of the maps.",
    ):
        decays = recordings.grid(
            "select recording, pre_decay as pre, post_decay as post from comparisons "
            "where pre_decay is not null",
            "The seconds in which the calcium indicator decays by e. That is taken out too.",
        )
        yield Section("How far the maps changed", changes + decays)
    yield from epochs.sections(recordings)
    yield Section("Learning curves, floor and speed", _learning(recordings))


def _label_rows(ax: Axes, labels: Sequence[str], xlabel: str, title: str) -> None:
    ax.axvline(0, color=GREY, linewidth=0.7, zorder=0)
    ax.set_yticks(range(len(labels)), [wrapped(label, 32) for label in labels])
    ax.set(ylim=(len(labels) - 0.4, -0.6), xlabel=xlabel, title=title)
    ax.locator_params(axis="x", nbins=5)


def _animals(recordings: Recordings) -> Iterator[Block]:
    results = recordings.results
    yield (
        f"The effect is {EFFECT}, the areas being those under the expected learning curves: above "
        "0, TD learns better from post's cells. Two different paths give an effect even when no "
        "cell changes, so that is estimated and taken off, which leaves the net effect."
    )
    yield _animal_plot(recordings)
    yield DataTable(
        results.sql(
            """select animal, recordings, significant as "with p ≤ 0.05", effect,
                net_effect as "net effect", beyond_sham as "less sham sites"
            from animals where policy = 'post' order by animal"""
        ),
        "Each animal's mean under the post policy.",
    )
    over_animals = f"""select policy, $words[list_position($measures, measure)] as measure,
            {{}} animals, mean, low as "95% from", high as "to", positive as "above 0", verdict
        from cohort where left_out is {{}} and list_contains($measures, measure)
        order by {_POLICY_ORDER}, list_position($measures, cohort.measure), left_out"""

    def table(column: str, left_out: str, measures: Sequence[str]) -> pa.Table:
        words = {"measures": list(measures), "words": [MEASURES[each] for each in measures]}
        return results.sql(over_animals.format(column, left_out), words)

    yield DataTable(
        table("", "null", list(MEASURES)),
        "Over animals, with t intervals. A verdict answers whether the mean is above 0: Yes and "
        "No need the interval and a sign test, and Probably the interval alone. The first row "
        "is the declared endpoint; the rest are secondary, and are not corrected for their number.",
    )
    if len(without := table('left_out as "without",', "not null", list(MEASURES)[:2])):
        yield Details(
            "Leaving out one animal", [DataTable(without, "The same without each in turn.")]
        )


def _animal_plot(recordings: Recordings) -> Plot:
    results = recordings.results
    animals = arrays(results, f"from animals where policy = 'post' order by 1 limit {MAX_ROWS}")
    names = list(animals["animal"])
    each = recordings.arrays(
        """select *, list_position($animals, animal) - 1 as line,
            net_effect - sham_effect as beyond_sham from effects where "primary" and line >= 0""",
        animals=names,
    )
    cohort = arrays(
        results,
        """from cohort where policy = 'post' and measure in ('net_effect', 'beyond_sham')
            and (left_out is null or animals between 2 and 11) order by left_out nulls first""",
    )
    titles = {"net_effect": "At the rewards", "beyond_sham": "Less the effect at sham sites"}
    measures = [measure for measure in titles if measure in cohort["measure"]]
    groups = list(dict.fromkeys(cohort["left_out"]))
    labels = [*names, *("all animals" if out is None else f"without {out}" for out in groups)]
    size = (3.1, ROW_INCHES * (len(labels) + 1))
    figure, axes = new_figure(1, len(measures), size=size, sharex=True, sharey=True)
    for ax, measure in zip(axes[0], measures, strict=True):
        ax.plot(each[measure], each["line"], "o", mfc="none", mec=GREY, label="recording")
        ax.plot(animals[measure], range(len(names)), "D", color=BLUE, ms=5, label="animal's mean")
        for at in np.flatnonzero(cohort["measure"] == measure):
            whole = cohort["left_out"][at] is None
            row, colour = len(names) + groups.index(cohort["left_out"][at]), INK if whole else GREY
            ax.plot([cohort["low"][at], cohort["high"][at]], [row, row], color=colour)
            label = f"mean{', 95% t interval' * (len(names) > 1)}" if whole else None
            ax.plot(cohort["mean"][at], row, "s", color=colour, label=label)
        ax.axhline(len(names) - 0.5, color=GREY, linewidth=0.4)
        _label_rows(ax, labels, "net effect", titles[measure])
    legend(axes[0, -1])
    return Plot("animals", figure, "The animal is the unit. One animal gives no interval.")


def _tests(recordings: Recordings) -> Iterator[Block]:
    shown = recordings.names[:MAX_ROWS]
    effects = recordings.first(MAX_ROWS).arrays(
        """select recording, e.effect, net_effect, p_value, quantile_cont(n.effect, 0.05) as low,
            quantile_cont(n.effect, 0.95) as high
        from effects e join null_draws n using (recording, policy) where "primary" group by all"""
    )
    shams = recordings.first(MAX_ROWS).arrays(
        "select recording, effect - avg(null_mean) over (partition by recording) as net from shams"
    )
    size = (3.1, ROW_INCHES * (len(shown) + 1.5))
    figure, axes = new_figure(1, 2 if len(shams["row"]) else 1, size=size, sharey=True)
    null, last = axes[0, 0], axes[0, -1]
    null.hlines(effects["row"], effects["low"], effects["high"], GREY, linewidth=5, alpha=0.5)
    _label_rows(null, shown, f"effect: {EFFECT}", "Against no change in the cells")
    found = effects["p_value"] <= 0.05
    for which, face, label in ((found, RED, "p ≤ 0.05"), (~found, "white", "p > 0.05")):
        style = {"mfc": face, "mec": RED, "ms": 6, "zorder": 3}
        for ax, name in zip(axes[0], ("effect", "net_effect"), strict=False):
            ax.plot(effects[name][which], effects["row"][which], "o", label=label, **style)
    if last is not null:
        last.plot(shams["net"], shams["row"], "|", color=GREEN, ms=8, label="sham sites")
        _label_rows(last, shown, "net effect", "Against rewards elsewhere")
    legend(last)
    yield Plot(
        "recordings",
        figure,
        "The post policy. A grey bar holds the middle 90% of the null draws, which keep both real "
        "paths and the real cells' irregularity. A point beyond it may still have p > 0.05, where "
        "drift could explain it. Sham sites are away from the rewards, and as "
        "nearly as possible as often visited.",
    )
    yield from left_out(len(recordings.names) - MAX_ROWS, "recording")
    yield from recordings.grid(
        """select recording, common_cells as "cells in both", common_bins as "bins in both",
            round(reward_shift, 1) as "reward moved (cm)", round(effect, 3) as effect,
            round(null_mean, 3) as "null mean", round(p_value, 4) as p,
            round(unchanged_p_value, 4) as "p against no change",
            round(sham_effect, 3) as "net at sham sites", round(ratio, 2) as "their visits"
        from effects join comparisons using (recording) left join (
            select recording, avg(occupancy_ratio) as ratio from shams group by all
        ) using (recording) where effects.primary""",
        "The declared endpoint. Its one-sided p holds when fields drift with no regard to the "
        "rewards, and the p against no change does not. A reward just off the common bins is "
        "moved onto them. The sham sites' visits are a share of the true rewards'.",
    )


def _learning(recordings: Recordings) -> Iterator[Block]:
    curves = """select recording, epoch, update as x, value_error as y, floor_error as floor
        from expected_curves where policy = 'post'"""
    yield Plot(
        "expected-curves",
        epoch_lines(recordings, curves, "update", "value error"),
        "Expected error under the post policy, each at its own tuned rate. The part due to noise "
        "is sampled, hence the ripples. Dotted: the floor, the error of TD's fixed point.",
    )
    yield from left_out(len(recordings.names) - MAX_PANELS, "recording")
    yield _split_plot(recordings.first(MAX_ROWS))
    every = recordings.grid(
        """select recording, policy, round(effect, 3) as effect, round(floor_effect, 3) as floor,
            round(speed_effect, 3) as speed, round(net_effect, 3) as "net effect",
            round(p_value, 4) as p, draws from effects where protocol = 'controlled'""",
        "The pre and random policies are secondary.",
        _POLICY_ORDER,
    )
    yield Details("Every policy", every)


def _split_plot(recordings: Recordings) -> Plot:
    size = (2.1, ROW_INCHES * (len(recordings.names) + 1.5))
    figure, axes = new_figure(1, 3, size=size, sharex=True, sharey=True)
    for ax, policy in zip(axes[0], ("post", "pre", "random"), strict=True):
        parts = recordings.arrays(
            f"from effects where protocol = 'controlled' and policy = '{policy}'"
        )
        rows = parts["row"]
        ax.barh(rows - 0.17, parts["floor_effect"], 0.34, color=BLUE, label="floor")
        ax.barh(rows + 0.17, parts["speed_effect"], 0.34, color=ORANGE, label="speed")
        ax.plot(parts["effect"], rows, "o", color=INK, label="their sum")
        _label_rows(ax, recordings.names, "effect", f"The {policy} policy")
    legend(axes[0, -1])
    return Plot(
        "floor-and-speed",
        figure,
        "The effect, split into a change of the floor and a change of the area above the floor.",
    )
