"""Some agents of one condition, as the figures need them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from tdray.agents.frame import Frame
from tdray.agents.frozen import Frozen
from tdray.core.arrays import Floats
from tdray.experiments.agent.stored import read_snapshots, stored_setups, stored_trials
from tdray.experiments.task.report import frame_arena
from tdray.report.conditions import spread
from tdray.report.images import CENTIMETRES, reward_markers
from tdray.report.parts import counted
from tdray.report.queries import arrays, records
from tdray.report.style import GREY, INK, RED, colours
from tdray.results.reader import Results

MAX_SEEDS, MAX_STORED, MAX_PHASES = 16, 60, 5
MAX_FIELD_ROWS = 300_000
POINTS = 1500  # about as many cover an open field


class Cohort:
    """The first seeds of a condition that did not diverge. The very first is the example."""

    def __init__(self, results: Results, row: dict[str, Any]) -> None:
        self.results, self.condition_id = results, row["condition_id"]
        self.setups = stored_setups(results)
        self.frame = Frame.of(self.setups[0].arena)
        self.track = len(self.frame.sides) == 1
        query = "from agents where condition_id = $id and status = 'ok' order by seed limit $most"
        agents = records(results, query, id=self.condition_id, most=MAX_SEEDS)
        self.seed, first = agents[0]["seed"], agents[0]["agent_id"]
        query = """
            select max(trial) as trial, max(feature) + 1 as count from agent_fields
            where agent_id = $id group by phase order by phase
        """
        ends = arrays(results, query, id=first)
        self.phase_ends = ends["trial"].tolist()
        self.shown = [0, *spread(self.phase_ends[::-1], MAX_PHASES)[::-1]]  # trials in the maps
        self.trials = sorted({*spread(stored_trials(results, first), MAX_STORED), *self.shown})
        room = max(2, MAX_FIELD_ROWS // (len(self.trials) * ends["count"][0]))
        self.ids = [agent["agent_id"] for agent in agents[:room]]
        self.snapshots = read_snapshots(results, self.frame, self.ids, self.trials)
        self.colours = [GREY, *colours(len(self.shown) - 1, ordered=True)]

        size = self.frame.unit / 100 if self.track else (self.frame.sides.prod() / POINTS) ** 0.5
        bare = {"bin": float(size), "walls": None}  # each panel draws the walls of its own phase
        self.geometry = self.setups[0].arena.model_copy(update=bare).geometry
        self.bins = np.flatnonzero(self.geometry.inside)[:: 1 + self.track]  # of one direction
        self.points = self.geometry.centres[self.bins]

    @property
    def over_seeds(self) -> str:
        """Return the end of a caption about means."""
        return f"means over {counted(len(self.ids), 'seed')}, with 95% bands"

    def measured(self, measure: Callable[[Frozen, Floats], Floats], trial: int) -> Floats:
        """Return [seed, point, ...]: a `measure` of each agent at the `points`."""
        place = self.trials.index(trial)
        return np.array([measure(own[place].agent, self.points) for own in self.snapshots])

    def rewards(self, trial: int) -> Floats:
        """Return the rewards [reward, xy] of the phase of a trial."""
        return np.array(self.setups[np.searchsorted(self.phase_ends, trial)].task.rewards)

    def frame_panel(self, ax: Axes, trial: int) -> None:
        """Draw an open field as it was in a trial: its walls, starts and rewards."""
        arena, task, _ = self.setups[np.searchsorted(self.phase_ends, trial)]
        frame_arena(ax, arena.geometry)
        halo = LineCollection(list(arena.geometry.outline), colors="white", lw=3, zorder=3.9)
        ax.add_collection(halo)  # so that walls show on a dark map
        if arena.shape == "circle":
            turn = np.linspace(0, 2 * np.pi, 100)
            rim = self.frame.middle + self.frame.sides / 2 * np.c_[np.cos(turn), np.sin(turn)]
            ax.plot(*rim.T, color=INK, lw=0.7)
        ax.plot(*np.array(task.starts).T, "s", color=INK, mec="white", ms=6, zorder=5)
        reward_markers(ax, task.rewards)

    def along_track(self, ax: Axes, label: str) -> None:
        """Label a panel whose x is the track, and mark the rewards of the `shown` trials."""
        ax.set(xlabel=CENTIMETRES[0], ylabel=label, xlim=(0, self.frame.sides[0]))
        for trial, colour in zip(self.shown[1:], self.colours[1:], strict=True):
            for x, _ in self.rewards(trial):
                ax.axvline(x, color=colour if len(self.shown) > 2 else RED, lw=0.8, ls=":")
