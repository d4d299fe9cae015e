"""Paths early and late, and the value and the policy."""

from collections.abc import Iterator

import numpy as np

from tdray.agents.frozen import Frozen
from tdray.agents.world import MOVES
from tdray.experiments.agent.report.cohort import Cohort
from tdray.experiments.task.report import arena_map
from tdray.report.images import CENTIMETRES
from tdray.report.parts import Block, Plot, counted
from tdray.report.queries import arrays
from tdray.report.style import BLUE, RED, legend, mean_band, new_figure, panels

ARROWS = 14  # along the longest side


def blocks(cohort: Cohort) -> Iterator[Block]:
    """Yield the figures of what the agents do."""
    yield _paths(cohort)
    yield _along_track(cohort) if cohort.track else _in_the_open(cohort)


def _paths(cohort: Cohort) -> Plot:
    trials = sorted({cohort.trials[1], *cohort.shown[1:]})
    figure, axes = panels(len(trials), size=(2.6, 2.3 if cohort.track else 2.6), sharey=True)
    query = """
        select trial, step, x, y from agent_paths
        where list_contains($ids, agent_id) and list_contains($trials, trial)
        order by trial, agent_id, step
    """
    rows = arrays(cohort.results, query, ids=cohort.ids, trials=trials)
    for ax, trial in zip(axes, trials, strict=True):
        step, x, y = (rows[name][rows["trial"] == trial] for name in ("step", "x", "y"))
        seam = cohort.track & (abs(np.diff(x, prepend=x[0])) > cohort.frame.unit)
        breaks = np.flatnonzero((step == 0) | seam)
        step, x, y = (np.insert(each.astype(float), breaks, np.nan) for each in (step, x, y))
        ax.plot(*((step, x) if cohort.track else (x, y)), color=BLUE, lw=0.7, alpha=0.6)
        ax.set_title(f"trial {trial:,}")
        if not cohort.track:
            cohort.frame_panel(ax, trial)
            continue
        for site, _ in cohort.rewards(trial):
            ax.axhline(site, color=RED, lw=0.8, ls=":")
        ax.set(xlabel="step", ylabel=CENTIMETRES[0], ylim=(0, cohort.frame.sides[0]))
        ax.set_xlim(0, rows["step"].max())
    marks = (
        "Dotted lines mark rewards." if cohort.track else "Squares are starts, and stars rewards."
    )
    return Plot("paths", figure, f"The paths of {counted(len(cohort.ids), 'seed')}. {marks}")


def _along_track(cohort: Cohort) -> Plot:
    figure, ((values, policy),) = new_figure(1, 2)
    x = cohort.points[:, 0]
    for trial, colour in zip(cohort.shown, cohort.colours, strict=True):
        mean_band(values, x, cohort.measured(Frozen.values, trial), colour)
        forward = cohort.measured(Frozen.policy, trial)[..., 1]
        mean_band(policy, x, forward, colour, label=f"{trial:,}")
    cohort.along_track(values, "value")
    cohort.along_track(policy, "probability of aiming forward")
    policy.set_ylim(0, 1)
    legend(policy, "after trial")
    caption = f"The critic and the actor: {cohort.over_seeds}. Dotted lines mark rewards."
    return Plot("value-and-policy", figure, caption)


def _in_the_open(cohort: Cohort) -> Plot:
    figure, axes = panels(len(cohort.shown) - 1, size=(3, 3))
    spacing = 2 * cohort.frame.unit / ARROWS
    cells = (cohort.points - cohort.geometry.low) / spacing
    marks = np.flatnonzero((abs(cells % 1 - 0.5) <= cohort.geometry.bin / spacing / 2).all(axis=1))
    for ax, trial in zip(axes, cohort.shown[1:], strict=True):
        agent = cohort.snapshots[0][cohort.trials.index(trial)].agent
        arena_map(ax, cohort.geometry, cohort.bins, agent.values(cohort.points), "value")
        aims = 0.9 * spacing * agent.policy(cohort.points[marks]) @ MOVES[2]
        arrows = *cohort.points[marks].T, *aims.T
        ax.quiver(*arrows, color="white", angles="xy", scale_units="xy", scale=1, width=0.006)
        cohort.frame_panel(ax, trial)
        ax.set_title(f"after trial {trial:,}")
    caption = f"The value of seed {cohort.seed}. Arrows are the mean direction in which it aims."
    return Plot("value-and-policy", figure, caption)
