"""What each epoch holds, then each recording's paths and cells."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from tdray.core.arrays import Floats
from tdray.experiments.maps.report.selection import BY_EPOCH, EPOCH_NUMBER, Recordings
from tdray.experiments.maps.tables import FATES
from tdray.experiments.task.report import arena_map, frame_arena, geometry_of, legend_of, walls_of
from tdray.geometry.track.graph import Track
from tdray.recordings.selection.roster import REASONS
from tdray.report.images import mosaic, reward_markers
from tdray.report.parts import Block, Details, Plot, counted, left_out
from tdray.report.queries import arrays
from tdray.report.style import BLUE, GREEN, INK, PINK, new_figure
from tdray.results.reader import Results

OPEN_RECORDINGS = 3  # with more, each is folded away
MAX_RECORDINGS = 40
MAX_MAPS = 2400  # on one page
MAX_OF_MANY = 240  # of imaged cells or many epochs: to draw all would take longer than to make them
MAPS_A_FIGURE = 120
LEAP = 5  # bins: no line joins a path across more
COLUMNS = 10
MAX_EPOCHS, EPOCHS_A_FIGURE = 12, 4  # of one recording's paths
SAMPLED = [BLUE, GREEN, PINK]  # the colours of the chain's paths


def epoch_blocks(recordings: Recordings) -> Iterator[Block]:
    """Yield what each epoch holds, and what was dropped from it."""
    grid = partial(recordings.grid, order=BY_EPOCH)
    yield from grid(
        """select recording, epoch, data_points as "data points",
            filtered_data_points as "while running", cells, silent_cells as "silent",
            round(100 * coverage)::int as "% covered", strong_components as "strong components",
            weak_components as "weak components", closed_classes as "closed classes",
            rewards_reachable as "rewards reachable"
        from epochs""",
        "Data points are the usable frames; the rate maps use those while running. Components "
        "and closed classes are those of the behaviour chain over the valid bins.",
    )
    counts = ", ".join(
        f"format('{{:,}}', frames_{fate}) || coalesce(format(' ({{:,}})', spikes_{fate}), '') "
        f'as "{fate.replace("_", " ")}"'
        for fate in FATES[1:]
    )
    dropped = grid(
        f"""select recording, epoch, {counts}, frames_repeated as "repeated",
            round(gap_time, 1) as "gaps (s)", spikes_untracked as "spikes in no frame"
        from epochs""",
        "Frames, and in brackets the spikes that fell in them.",
    )
    yield Details("What was dropped, and why", dropped)
    yield from grid(
        """select recording, epoch, unit, samples, samples_empty as "empty samples",
            values_missing as "other NaNs", frames_unimaged as "frames not imaged",
            missing_cells as "cells not found"
        from epochs where samples is not null or missing_cells > 0""",
        "Imaged cells. One that was not found in an epoch has no map there.",
    )
    reasons = ", ".join(f'cells_{reason} as "{words}"' for reason, words in REASONS.items())
    yield from recordings.grid(
        f"select recording, {reasons} from recordings where len(left_out) > 0",
        "Cells that were left out of every map.",
    )
    yield from grid(
        """select recording, epoch, round(speed_near_rewards, 1) as "near the rewards",
            round(speed_elsewhere, 1) as elsewhere
        from epochs where speed_near_rewards is not null""",
        "Mean running speed in cm/s, within 15 cm of a reward and not.",
    )
    yield from grid(
        'select recording, epoch, x as "x (cm)", y as "y (cm)", '
        'round(100 * reach, 1) as "% of bins" from rewards where reach < 1',
        "Rewards that the chain cannot reach from every valid bin.",
    )


def recording_blocks(recordings: Recordings) -> Iterator[Block]:
    """Yield the paths and the rate maps of the first recordings."""
    query = f"""select recording, max(cells) as cells,
        list(epoch order by {EPOCH_NUMBER}) as epochs from epochs group by all"""
    rows = recordings.table(query).to_pylist()
    maps = np.cumsum([row["cells"] * len(row["epochs"]) for row in rows])
    shown = min(MAX_RECORDINGS, max(1, int((maps <= MAX_MAPS).sum())))
    for name, cells, epochs in (row.values() for row in rows[:shown]):
        blocks = _Recording(recordings.results, name, epochs).blocks()
        if len(rows) > OPEN_RECORDINGS:
            yield Details(f"{name}: {counted(cells, 'cell')}", blocks)
        else:
            yield from blocks
    yield from left_out(len(rows) - shown, "recording")


class _Recording:
    def __init__(self, results: Results, name: str, epochs: list[str]) -> None:
        self.results, self.name, self.epochs = results, name, epochs
        self.geometry = geometry_of(results)
        rewards = self.select("epoch, x, y from rewards", "x, y")
        sites = np.column_stack([rewards["x"], rewards["y"]])
        self.rewards = {epoch: sites[rewards["epoch"] == epoch] for epoch in epochs}

    def select(self, columns: str, order: str) -> dict[str, Any]:
        """Return this recording's rows as NumPy columns."""
        own = "recording = $name and list_contains($epochs, epoch)"
        query = f"select {columns} where {own} order by {order}"
        return arrays(self.results, query, name=self.name, epochs=self.epochs)

    def blocks(self) -> Iterator[Block]:
        for first in range(0, min(len(self.epochs), MAX_EPOCHS), EPOCHS_A_FIGURE):
            plot = self._behaviour(self.epochs[first : first + EPOCHS_A_FIGURE])
            yield Details(f"Paths from {self.epochs[first]} on", [plot]) if first else plot
        yield from left_out(len(self.epochs) - MAX_EPOCHS, "epoch")
        yield from self._cells()

    def _behaviour(self, epochs: list[str]) -> Plot:
        geometry, order = self.geometry, "epoch, source, piece, step"
        paths = self.select("epoch, source, piece, step, x, y from paths", order)
        occupancy = self.select("epoch, x, y, direction, seconds from occupancy", "x, y")
        left, right, bottom, top = geometry.extent
        aspect = np.clip((top - bottom) / (right - left), 0.25, 1.6) if geometry.axes == 2 else 0.7
        figure, axes = new_figure(len(epochs), 3, size=(2.4, 2.4 * aspect))
        bins = geometry.bin_at(occupancy)
        for (recorded, dwell, sampled), epoch in zip(axes, epochs, strict=True):
            for ax, source in ((recorded, "recorded"), (sampled, "sampled")):
                rows = (paths["epoch"] == epoch) & (paths["source"] == source)
                self._path(
                    ax, {name: column[rows] for name, column in paths.items()}, source, epoch
                )
            own = occupancy["epoch"] == epoch
            seconds = occupancy["seconds"][own]
            most = np.percentile(seconds, 99)
            arena_map(dwell, geometry, bins[own], seconds, "seconds", vmin=0, vmax=most)
            reward_markers(dwell, self.rewards[epoch])
            titles = ("recorded path", "time in each bin", "paths from the chain")
            for ax, title in zip((recorded, dwell, sampled), titles, strict=True):
                ax.set_title(f"{epoch}: {title}")
        caption = (
            f"{self.name}: the path while running, the time spent in each valid bin (the colours "
            "stop at the 99th percentile), and three paths of 1,000 steps from the behaviour chain."
        ) + legend_of(geometry)
        if len(geometry.outline) > 1 and geometry.dimensions == 1:
            caption += " Along the track, the edges are laid end to end in their order."
        if any(map(len, self.rewards.values())):
            caption += " Stars are rewards."
        return Plot(f"behaviour-{self.name}", figure, caption)

    def _path(self, ax: Axes, path: dict[str, Any], source: str, epoch: str) -> None:
        """Laps would hide one another in the plane, so a track's are drawn against their steps."""
        geometry, points = self.geometry, np.column_stack([path["x"], path["y"]])
        breaks, rewards = np.diff(path["piece"]) != 0, self.rewards[epoch]
        colours, width = (
            (np.array(SAMPLED), 0.7) if source == "sampled" else (np.array([INK]), 0.25)
        )
        if isinstance(geometry, Track) and (source == "sampled" or geometry.axes == 1):
            points = np.column_stack([path["step"], geometry.unrolled(points)])
            rewards = np.outer(geometry.unrolled(rewards), [0, 1])
            breaks |= np.abs(np.diff(points[:, 1])) > LEAP * geometry.bin
            ax.set(xlabel="step" if source == "sampled" else "frame", ylabel="along the track (cm)")
            ax.locator_params(nbins=4)
            width = 0.5
        else:
            frame_arena(ax, geometry)
            ax.autoscale(geometry.dimensions == 1)  # to show how far the path strays from a track
        first = np.flatnonzero(np.r_[True, breaks])
        tints = list(colours[path["piece"][first] % len(colours)])
        pieces = np.split(points, first[1:])
        ax.add_collection(LineCollection(pieces, colors=tints, lw=width, rasterized=True))
        reward_markers(ax, rewards)

    def _cells(self) -> Iterator[Block]:
        """A cell's epochs stand side by side."""
        order = "number, list_position($epochs, epoch)"
        cells = self.select(
            "cell, epoch, spikes, peak_rate, floor_rate, reliability, unit from cells", order
        )
        geometry, imaged = self.geometry, np.isnan(cells["spikes"])
        many = imaged.any() or len(self.epochs) > 2
        count = min(len(imaged), MAX_OF_MANY if many else MAX_MAPS)
        floors = np.where(imaged, np.fmin(cells["floor_rate"], cells["peak_rate"]), 0)
        maps = self._maps(cells["cell"][:count].tolist(), cells["epoch"][:count].tolist())
        left, right, bottom, top = geometry.extent
        for first in range(0, count, MAPS_A_FIGURE):
            last = min(first + MAPS_A_FIGURE, count)
            labels = [self._label(cells, index) for index in range(first, last)]
            low, peak = floors[first:last, None], cells["peak_rate"][first:last, None]
            figure = mosaic(
                geometry.draw((maps[first:last] - low) / np.where(peak > low, peak - low, np.inf)),
                labels,
                "from the map's floor to its peak" if imaged.any() else "rate over the map's peak",
                columns=COLUMNS // len(self.epochs) * len(self.epochs) or COLUMNS,
                limits=(0, 1),
                rewards=[self.rewards[epoch] for epoch in cells["epoch"][first:last]],
                walls=walls_of(geometry),
                extent=geometry.extent,
            )
            span = f"{cells['cell'][first]} to {cells['cell'][last - 1]}"
            plot = Plot(
                f"rate-maps-{self.name}-{first // MAPS_A_FIGURE + 1}",
                figure,
                f"{self.name}: rate maps, each with its peak and its split-half reliability r, the "
                "correlation between the maps of the earlier and the later half. A higher rate "
                "than the peak, in a thinly sampled bin, is cut off. The path "
                "did not cover what is white. Each map spans "
                f"x = {left:.4g} to {right:.4g} cm"
                + f" and y = {bottom:.4g} to {top:.4g} cm" * (geometry.axes == 2)
                + f".{legend_of(geometry)}",
            )
            yield Details(f"Cells {span}", [plot]) if first else plot
        yield from left_out(len(cells["cell"]) - count, "map")

    def _maps(self, cells: list[str], epochs: list[str]) -> Floats:
        """[map, bin]. The cells are filtered for, since a join would hold every map at once."""
        rates = arrays(
            self.results,
            """select list_position($cells, cell) - 1 as place, x, y, direction, rate,
                list_position($epochs, epoch) - 1 as number
            from rate_maps where recording = $name and cell in $cells""",
            name=self.name,
            cells=(names := list(dict.fromkeys(cells))),
            epochs=self.epochs,
        )
        maps = np.full((len(names), len(self.epochs), len(self.geometry.centres)), np.nan)
        maps[rates["place"], rates["number"], self.geometry.bin_at(rates)] = rates["rate"]
        return maps[list(map(names.index, cells)), list(map(self.epochs.index, epochs))]

    def _label(self, cells: dict[str, Any], index: int) -> str:
        name, peak, reliability = (
            cells[key][index] for key in ("cell", "peak_rate", "reliability")
        )
        if len(self.epochs) > 1:
            name = f"{name} {cells['epoch'][index]}"
        if peak == 0 == cells["spikes"][index]:
            return f"{name}\nsilent"
        rate = f"{peak:.0f}" if peak >= 9.95 else f"{peak:.1f}" if peak >= 0.05 else "<0.1"
        stable = f" r {reliability:z.2f}" if np.isfinite(reliability) else ""
        if np.isnan(cells["spikes"][index]):  # imaged, with a unit that may fill the line
            rate = f"{peak:.0f}" if abs(peak) >= 99.5 else f"{peak:z.2g}"
            stable = stable.replace(" ", "\n", 1)
        return f"{name}\n{rate} {cells['unit'][index]}{stable}"
