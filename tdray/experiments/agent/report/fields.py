"""Each field's track, the density of fields about the reward, and their drift."""

from collections.abc import Iterator

import numpy as np
from matplotlib.collections import EllipseCollection, LineCollection

from tdray.agents.frozen import Frozen
from tdray.agents.world import wrapped
from tdray.core.arrays import Floats
from tdray.experiments.agent.report.cohort import Cohort
from tdray.experiments.agent.report.learning import LABELS, curve
from tdray.experiments.task.report import arena_map
from tdray.report.conditions import spread
from tdray.report.images import colour_bar
from tdray.report.parts import Block, Plot
from tdray.report.style import BLUE, GREY, INK, RED, legend, mean_band, new_figure

MAX_FIELDS = 256  # that are drawn one by one
SHRUNK = 1 / 4  # the scale at which fields in the open are drawn, since they overlap
RINGS = 20
DENSITY = "summed activity"


def blocks(cohort: Cohort) -> Iterator[Block]:
    """Yield the figures of the agents' fields."""
    yield _tracks_along(cohort) if cohort.track else _tracks_in_the_open(cohort)
    yield _density_along(cohort) if cohort.track else _density_in_the_open(cohort)
    yield from _drift(cohort)


def _example(cohort: Cohort) -> tuple[list[int], Floats, Floats, Floats, str]:
    """The drawn fields, their centres, widths and peaks by stored trial, and whose they are."""
    populations = [each.population for each in cohort.snapshots[0]]
    drawn = spread(range(count := len(populations[0].peaks)), MAX_FIELDS)
    parts = zip(*(each[:3] for each in populations), strict=True)
    centres, widths, peaks = (np.array(part)[:, drawn] for part in parts)
    which = "Each field" if len(drawn) == count else f"{len(drawn)} of the {count:,} fields"
    return drawn, centres, widths, peaks, f"{which} of seed {cohort.seed}"


def _tracks_along(cohort: Cohort) -> Plot:
    drawn, centres, widths, peaks, whose = _example(cohort)
    length = cohort.frame.sides[0] if cohort.frame.period else None
    centres = centres[0, :, 0] + wrapped(centres[..., 0] - centres[0, :, 0], length)
    figure, axes = new_figure(2, 2, size=(3.4, 2.1))
    courses = {"centre (cm)": centres, "width (cm)": widths, "peak": peaks}
    for ax, (label, values) in zip(axes.flat, courses.items(), strict=False):
        lines = np.stack(np.broadcast_arrays(cohort.trials, values.T), axis=-1)
        ax.add_collection(drawing := LineCollection(list(lines), array=centres[0], lw=0.8))
        ax.set(xlabel="trial", ylabel=label, xlim=(0, cohort.trials[-1]))
        ax.locator_params("x", nbins=5)
        ax.autoscale(axis="y")
    for first, last in zip([0, *cohort.phase_ends], cohort.phase_ends, strict=False):
        axes[0, 0].hlines(cohort.rewards(last)[:, 0], first, last, color=RED, lw=1.2, ls=":")
    colour_bar(axes[0, 1], drawing, "first centre (cm)")
    phi = cohort.snapshots[0][-1].agent.activity(cohort.points)[:, drawn]
    lines = np.stack(np.broadcast_arrays(cohort.points[:, 0], phi.T), axis=-1)
    axes[1, 1].add_collection(LineCollection(list(lines), array=centres[0], lw=0.8))
    axes[1, 1].autoscale(axis="y")
    cohort.along_track(axes[1, 1], f"activity after trial {cohort.trials[-1]:,}")
    return Plot(
        "field-tracks", figure, f"{whose}, at the stored trials. Dotted lines mark rewards."
    )


def _tracks_in_the_open(cohort: Cohort) -> Plot:
    drawn, centres, widths, peaks, whose = _example(cohort)
    figure, ((tracks, shapes),) = new_figure(1, 2, size=(3.2, 3.2))
    tracks.add_collection(LineCollection(list(centres.swapaxes(0, 1)), colors=BLUE, lw=0.9))
    tracks.plot(*centres[0].T, ".", color=GREY, ms=2)
    tracks.plot(*centres[-1].T, ".", color=INK, ms=2.5)
    *_, elongations, angles = cohort.snapshots[0][-1].population
    stretch = 1.0 if elongations is None else np.sqrt(elongations[drawn])
    sizes = (
        SHRUNK * 2 * widths[-1] * stretch,
        SHRUNK * 2 * widths[-1] / stretch,
        0 if angles is None else angles[drawn],
    )
    placed = {"offsets": centres[-1], "offset_transform": shapes.transData}
    rims = EllipseCollection(
        *sizes, units="xy", array=peaks[-1], facecolors="none", lw=0.7, **placed
    )
    shapes.add_collection(rims)
    colour_bar(shapes, rims, "peak")
    for ax in (tracks, shapes):
        cohort.frame_panel(ax, cohort.trials[-1])
    caption = (
        f"{whose}: its centre from first (grey) to last (black), and its last shape, at a quarter "
        "of its width."
    )
    return Plot("field-tracks", figure, caption)


def _summed(agent: Frozen, points: Floats) -> Floats:
    return np.asarray(agent.activity(points).sum(axis=1))


def _density_along(cohort: Cohort) -> Plot:
    figure, ((summed, counts),) = new_figure(1, 2)
    edges = np.linspace(0, cohort.frame.sides[0], RINGS + 1)
    for trial, colour in zip(cohort.shown, cohort.colours, strict=True):
        mean_band(summed, cohort.points[:, 0], cohort.measured(_summed, trial), colour)
        centres = (own[cohort.trials.index(trial)].population.centres for own in cohort.snapshots)
        near = [np.exp(-0.5 * (_apart(cohort, own) / edges[1]) ** 2).sum(axis=1) for own in centres]
        density = np.array(near) / (edges[1] * np.sqrt(2 * np.pi))
        mean_band(counts, cohort.points[:, 0], density, colour, label=f"{trial:,}")
    for ax, label in ((summed, DENSITY), (counts, "centres a cm")):
        cohort.along_track(ax, label)
        ax.set_ylim(bottom=0)
    legend(counts, "after trial")
    caption = (
        f"The density of fields: {cohort.over_seeds}. Centres are smoothed over {edges[1]:.3g} cm. "
        "Dotted lines mark rewards."
    )
    return Plot("field-density", figure, caption)


def _apart(cohort: Cohort, centres: Floats) -> Floats:
    length = cohort.frame.sides[0] if cohort.frame.period else None
    return np.asarray(wrapped(cohort.points[:, :1] - centres[:, 0], length))


def _density_in_the_open(cohort: Cohort) -> Plot:
    figure, ((image, profile),) = new_figure(1, 2, size=(3, 3))
    last = cohort.trials[-1]
    ways = (
        cohort.setups[-1].arena.geometry.distance(cohort.points, cohort.rewards(last)).min(axis=1)
    )
    reached = np.isfinite(ways)
    _, ring, sizes = np.unique(
        ways[reached] // (ways[reached].max() / RINGS), return_inverse=True, return_counts=True
    )
    for trial, colour in zip(cohort.shown, cohort.colours, strict=True):
        summed = cohort.measured(_summed, trial)
        x, *means = (np.bincount(ring, each[reached]) / sizes for each in (ways, *summed))
        mean_band(profile, x, means, colour, label=f"{trial:,}")
    arena_map(image, cohort.geometry, cohort.bins, summed.mean(axis=0), DENSITY)
    cohort.frame_panel(image, last)
    image.set_title(f"after trial {last:,}")
    profile.set(xlabel="way to the last phase's reward (cm)", ylabel=DENSITY, ylim=(0, None))
    legend(profile, "after trial")
    return Plot("field-density", figure, f"The density of fields: {cohort.over_seeds}.")


def _alike(phi: Floats, reference: Floats) -> float:
    """The correlation over fields, averaged over the points at which it exists."""
    one, other = (each - each.mean(axis=1, keepdims=True) for each in (phi, reference))
    scale = np.linalg.norm(one, axis=1) * np.linalg.norm(other, axis=1)
    known = scale > 1e-30
    return (
        float(np.mean((one * other).sum(axis=1)[known] / scale[known])) if known.any() else np.nan
    )


def _drift(cohort: Cohort) -> Iterator[Plot]:
    middle = ([0, *cohort.phase_ends][-2] + cohort.phase_ends[-1]) / 2
    first = int(np.searchsorted(cohort.trials, middle))
    trials, points = cohort.trials[first:], np.array(spread(list(cohort.points), 200))
    if len(trials) < 2:
        return
    codes = ([each.agent.activity(points) for each in own[first:]] for own in cohort.snapshots)
    figure, ((drift, steps),) = new_figure(1, 2, sharex=True)
    mean_band(drift, trials, [[_alike(phi, own[0]) for phi in own] for own in codes], marker="o")
    curve(steps, cohort.results, cohort.condition_id, "steps", BLUE, after=trials[0])
    drift.set(xlabel="trial", ylabel=f"correlation with trial {trials[0]:,}")
    drift.set_ylim(min(0.9, drift.get_ylim()[0]), 1.005)
    limit = cohort.setups[-1].task.time_limit
    steps.axhline(limit, color=GREY, lw=0.8, ls="--", label="time limit")
    steps.set(xlabel="trial", ylabel=LABELS["steps"], ylim=(0, 1.1 * limit))
    legend(steps)
    drift.locator_params("x", nbins=5)
    caption = (
        "Drift beside behaviour, in the second half of the last phase. The correlation is between "
        f"the population's vectors of activity, averaged over places: {cohort.over_seeds}."
    )
    yield Plot("drift", figure, caption)
