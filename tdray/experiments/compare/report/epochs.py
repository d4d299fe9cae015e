"""Beyond the contrast: the crossed design where the reward moved, and the course over epochs."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tdray.experiments.compare.report.parts import EPOCH_COLOURS, MAX_PANELS, recording_panels
from tdray.experiments.maps.report.measures import epoch_axis, epochs_of
from tdray.experiments.maps.report.selection import BY_EPOCH, Recordings
from tdray.report.parts import Block, Details, Plot, Section, left_out
from tdray.report.style import BLUE, GREY, ORANGE, legend, panels, wrapped

SITES = ["old", "new"]
REWARDS: list[dict[str, Any]] = [
    {"fmt": "o-", "color": BLUE, "label": "the contrast's"},
    {"fmt": "s", "color": ORANGE, "label": "the epoch's own"},
]


def sections(recordings: Recordings) -> Iterator[Section]:
    """Yield the sections for which there are rows."""
    if len(recordings.table("from crossed")):
        yield Section("The crossed design: old and new reward sites", _crossed(recordings))
    if len(recordings.table("from course where cells >= 0")):  # an empty epoch has no count
        yield Section("The course over the epochs", _course(recordings))


def _crossed(recordings: Recordings) -> Iterator[Block]:
    yield (
        "Both epochs' cells are scored on both sites, each site under the policy of its own epoch. "
        "Cells that only got better gain at both. Cells that follow the reward gain at the new "
        "site and lose at the old, which the difference measures."
    )
    rows = recordings.arrays("from crossed where pre_area is not null", "site desc")
    if names := list(dict.fromkeys(rows["recording"])):
        figure, axes = recording_panels(names, "reward site", "area over the two's mean")
        for name, ax in axes.items():
            areas = np.array([rows[f"{e}_area"][rows["recording"] == name] for e in EPOCH_COLOURS])
            for line, colour in zip(
                areas / areas.mean(axis=0), EPOCH_COLOURS.values(), strict=True
            ):
                ax.plot(line, "o-", color=colour)
            epoch_axis(ax, SITES)
        caption = "The areas under the expected learning curves. Lower is better."
        yield Plot("crossed", figure, f"{caption} What the two paths alone give is not taken off.")
        yield from left_out(len(names) - MAX_PANELS, "recording")
    yield from recordings.grid(
        """select recording, site, round(effect, 3) as effect, round(net_effect, 3) as "net effect",
            round(net_effect_error, 3) as "its standard error", round(p_value, 4) as p, reason
        from crossed""",
        "The one-sided p is for a net effect above 0, by the declared endpoint's two tests.",
        "site desc",
    )


def _course(recordings: Recordings) -> Iterator[Block]:
    query = "from course natural join (select recording, pre_epoch, post_epoch from comparisons)"
    rows, epochs = recordings.arrays(f"{query} where cells >= 0", BY_EPOCH), epochs_of(recordings)
    names = list(dict.fromkeys(rows["recording"]))
    figure, axes = panels(min(len(names), MAX_PANELS), size=(3.0, 2.0))
    declared = rows["rewards_of"] == rows["post_epoch"]
    for ax, name in zip(axes, names, strict=False):
        own, place = rows["recording"] == name, epochs[name].index
        first = place(rows["pre_epoch"][own][0])
        effects, spreads = np.full((2, 2, len(epochs[name])), np.nan)  # [rewards, epoch]
        at = 1 - declared[own], list(map(place, rows["epoch"][own]))
        effects[at], spreads[at], effects[0, first] = (
            rows["net_effect"][own],
            rows["null_spread"][own],
            0,
        )
        ax.axhline(0, color=GREY, linewidth=0.6)
        for n in range(1 if declared.all() else 2):
            ax.errorbar(range(len(effects[n])), effects[n], 2 * spreads[n], **REWARDS[n])
        ax.plot(first, 0, "o", mfc="white", mec=BLUE, zorder=3)
        epoch_axis(ax, epochs[name])
        ax.set(title=wrapped(name), ylabel="net effect")
    legend(axes[:3][-1], "rewards")
    yield Plot(
        "course",
        figure,
        "Each epoch's cells against those of the contrast's first (open), under that epoch's own "
        "policy. Bars are twice the spread of the null draws, which have no drift. Only the "
        "contrast is tested.",
    )
    yield from left_out(len(names) - MAX_PANELS, "recording")
    table = """select recording, epoch, rewards_of, cells, round(net_effect, 3) as "net effect",
        round(null_spread, 3) as spread, reason from course"""
    yield Details(
        "Every epoch", recordings.grid(table, "An epoch with a reason has no mark.", BY_EPOCH)
    )
