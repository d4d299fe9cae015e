"""Where the fields of one condition went."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib.collections import LineCollection

from tdray.core.arrays import Floats
from tdray.experiments.evolve.report.condition import DRIFT, RUNS, SEARCH, START, Evolutions
from tdray.experiments.task.report import arena_map, curved_geometry, legend_of
from tdray.experiments.task.tables import AXIS_LABELS
from tdray.report.images import colour_bar, reward_markers, state_map
from tdray.report.parts import Block, Plot
from tdray.report.queries import arrays, records
from tdray.report.style import BLUE, colours, legend, mean_band, new_figure, panels, with_interval

TRACKED_SEEDS = 5
RANKS = 200  # points on a curve of sorted distances
APPROACH_BINS = 8


class Distances(NamedTuple):
    """[seed, field], NaN for the fields that started outside the arena."""

    seeds: list[int]
    first: Floats
    last: Floats


def blocks(condition: Evolutions) -> Iterator[Block]:
    """Yield the fields' tracks, and their distances to the rewards."""
    seeds, (x, y) = condition.by_seed("tracks", "x, y", "field, generation")
    if not seeds:
        return
    if np.isfinite(y).all():
        points = condition.by_seed("tracks", "generation", "generation", where="field = 0")[1]
        paths = np.stack([x, y], axis=-1).reshape(len(seeds), -1, points.shape[-1], 2)
        (inside,) = condition.by_seed("fields", "inside", "field", where="stage = 'initial'")[1]
        yield _tracks(condition, seeds, np.where(inside[..., None, None], paths, np.nan))
    elif curved_geometry(condition.results):
        yield _along_a_line(condition, seeds)
    distances = {control: _distances(condition, control) for control in condition.controls}
    if np.isfinite(distances[SEARCH].first).any():
        yield _distance_plot(distances)
        yield _near_and_far(distances)


def _tracks(condition: Evolutions, seeds: list[int], paths: Floats) -> Plot:
    """`paths` are [seed, field, generation, xy]."""
    results, settings = condition.results, condition.settings
    geometry = curved_geometry(results)
    truth = arrays(
        results,
        """select x, y, direction, avg(true_value) as value
        from states join true_values using (episode_length, state)
        where episode_length = $length and discount = $discount and valid group by all""",
        length=settings["episode_length"],
        discount=settings["discount"],
    )
    names = records(results, AXIS_LABELS)
    labels = [axis["label"] for axis in names]
    rewards = condition.by_seed("reward_sites", "x, y", "x, y")[1][:, :1].reshape(2, -1).T
    shown = min(len(seeds), TRACKED_SEEDS)
    figure, axes = panels(shown + (len(seeds) > 1), size=(2.6, 2.6), sharex=True, sharey=True)
    aspect = "equal" if names[0]["unit"] == names[1]["unit"] == "cm" else "auto"
    values = truth["value"]
    for ax in axes:
        if geometry:
            image = arena_map(ax, geometry, geometry.bin_at(truth), values, cmap="Greys")
        else:
            look: dict[str, Any] = {"axis_labels": labels, "cmap": "Greys", "aspect": aspect}
            image = state_map(ax, truth["x"], truth["y"], values, **look)
        image.set_clim(values.min() - 0.1 * np.ptp(values))  # so that no state is white
        reward_markers(ax, rewards)
        ax.tick_params(labelbottom=True, labelleft=True)
    colour_bar(axes[min(len(axes), 3) - 1], image, "true value (reward)")
    size = min(12, 1500 / paths.shape[1])
    for ax, seed, own in zip(axes, seeds[:shown], paths, strict=False):
        if geometry is None or geometry.dimensions == 2:  # on a track a line would cut corners
            ax.add_collection(LineCollection(list(own), colors=BLUE, linewidths=0.6, alpha=0.6))
        x, y = own.T
        ax.scatter(x[0], y[0], s=size, facecolors="white", edgecolors=BLUE, linewidths=0.6)
        ax.scatter(x[-1], y[-1], s=size, color=BLUE, linewidths=0, zorder=6)
        ax.set_title(f"seed {seed}")
    if len(seeds) > 1:
        tints = np.repeat(colours(len(seeds)), paths.shape[1])
        x, y = paths[:, :, -1].reshape(-1, 2).T
        axes[-1].scatter(x, y, s=size / 2, c=tints, linewidths=0, zorder=6, rasterized=True)
        axes[-1].set_title("final centres, a colour for each seed")
    return Plot(
        "tracks",
        figure,
        "Over the true value, the track of each field that began in the arena, from its first "
        "centre (open) to its last (filled)."
        + (" Stars are rewards." if len(rewards) else "")
        + (legend_of(geometry) if geometry else ""),
    )


def _along_a_line(condition: Evolutions, seeds: list[int]) -> Plot:
    generation, x = condition.by_seed("tracks", "generation, x", "generation, field")[1]
    rewards = condition.by_seed("reward_sites", "x", "x")[1][0, 0]
    figure, axes = panels(min(len(seeds), TRACKED_SEEDS), size=(2.6, 2.2), sharex=True)
    for ax, seed, when, where in zip(axes, seeds, generation, x, strict=False):
        ax.scatter(where, when, s=4, color=BLUE, linewidths=0)
        reward_markers(ax, np.column_stack([rewards, np.full(len(rewards), when.max())]))
        ax.set(title=f"seed {seed}", xlabel="x (cm)", ylabel="generation")
    caption = "Each field's centre on the track, over the generations. Stars are rewards."
    return Plot("tracks", figure, caption)


def _distances(condition: Evolutions, control: str) -> Distances:
    column = "if(inside, reward_distance, null)"
    seeds, (both,) = condition.by_seed("fields", column, "stage desc, field", control)
    return Distances(seeds, *np.split(both, 2, axis=1))


def _sorted(distances: Floats, shares: Floats) -> Floats:
    return np.asarray(np.nanquantile(distances, shares, axis=1).T)


def _binned_approach(run: Distances, edges: Floats) -> Floats:
    """[seed, bin]: the mean approach of the fields that started between the edges."""
    member = (run.first[..., None] >= edges[:-1]) & (run.first[..., None] < edges[1:])
    approaches = np.where(member, (run.first - run.last)[..., None], 0).sum(axis=1)
    return np.asarray(approaches / np.where(member.any(axis=1), member.sum(axis=1), np.nan))


def _distance_plot(distances: dict[str, Distances]) -> Plot:
    figure, ((ranked, nearer),) = new_figure(1, 2)
    first = distances[SEARCH].first
    shares = np.linspace(0, 1, np.clip(first.shape[1], 2, RANKS))
    edges = np.linspace(0, np.nanmax(first) + 1e-6, APPROACH_BINS + 1)
    mean_band(ranked, 100 * shares, _sorted(first, shares), START[1])
    nearer.axhline(0, color=START[1], label=START[0])
    for control, run in distances.items():
        label, colour = RUNS[control]
        mean_band(ranked, 100 * shares, _sorted(run.last, shares), colour)
        middles = (edges[:-1] + edges[1:]) / 2
        mean_band(nearer, middles, _binned_approach(run, edges), colour, label=label, marker="o")
    ranked.set(xlabel="fields, nearest first (%)", ylabel="distance to a reward (cm)")
    nearer.set(xlabel="first distance to a reward (cm)", ylabel="approach to a reward (cm)")
    ranked.set_ylim(bottom=0)
    legend(nearer)
    return Plot(
        "distances",
        figure,
        "Left: the sorted distances to the nearest reward. Right: how much nearer a field came, "
        "against where it began. Fields that began in the arena; means over seeds, 95% bands.",
    )


def _near_and_far(distances: dict[str, Distances]) -> str:
    search = distances[SEARCH]
    middle = float(np.nanmedian(search.first))
    edges = np.array([0, middle, np.inf])
    approaches, beyond = _binned_approach(search, edges), ""
    if DRIFT in distances:
        drift = distances[DRIFT]
        _, own, other = np.intersect1d(search.seeds, drift.seeds, return_indices=True)
        approaches, beyond = (
            approaches[own] - _binned_approach(drift, edges)[other],
            "Beyond drift, ",
        )
    near, far = approaches.T
    return (
        f"{beyond or 'On average, '}fields that began within {middle:.0f} cm of a reward came "
        f"nearer by {with_interval(near, ' cm')}, and the others by {with_interval(far, ' cm')}. "
        f"The near fields' excess is {with_interval(near - far, ' cm')}."
    )
