"""A stored agent's policy as a sweep's `[task]`, and its fields as the sweep's `[features]`."""

from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field, NonNegativeInt

from tdray.agents.frame import Frame, in_plane
from tdray.agents.frozen import Frozen
from tdray.agents.navigation import Setup
from tdray.core.arrays import Floats, Matrix
from tdray.core.errors import InputError
from tdray.experiments.agent.stored import (
    FromResults,
    ResultsFolder,
    Where,
    check_same_arena,
    check_stored,
    chosen_agents,
    one_condition,
    read_snapshots,
    stored_setups,
)
from tdray.features.base import FeatureSettings, check_size
from tdray.geometry.base import Geometry
from tdray.geometry.track.line import Line
from tdray.tasks.arena import Arena
from tdray.tasks.base import Episodes, Process, Task, TaskSettings
from tdray.tasks.catalogue import CatalogueProcess
from tdray.tasks.states import States

MAX_STEPS = 20_000_000  # episodes x their length


class Stored(NamedTuple):
    """An agent after some trial, with the setup and the discount that it had then."""

    agent: Frozen
    setup: Setup
    discount: float
    identity: tuple[str, int]  # its id, and the trial


def _read(folder: ResultsFolder, where: Where, trial: int | None, section: str) -> Stored:
    results = folder.open("agent")
    rows = chosen_agents(folder, results, where)
    [row] = one_condition(rows, {}, ["seed"], f"{folder.name}: its agents")
    trial, setups = check_stored(results, row, trial, f"{section}.trial"), stored_setups(results)
    [[snapshot]] = read_snapshots(results, Frame.of(setups[0].arena), [row["agent_id"]], [trial])
    return Stored(snapshot.agent, setups[snapshot.phase], row["discount"], (row["agent_id"], trial))


class AgentPolicy(FromResults, TaskSettings):
    """The `[task]` section of an agent's trials under the policy that it had after `trial`."""

    type: Literal["agent"] = "agent"
    results: ResultsFolder
    trial: NonNegativeInt | None = None  # None: the last
    episodes: int = Field(default=1000, ge=1, le=1_000_000)

    @cached_property
    def _stored(self) -> Stored:
        return _read(self.results, self.where, self.trial, "task")

    def identity_of_part(self) -> object:
        return self._stored.identity

    @property
    def default_discount(self) -> float:  # type: ignore[override]
        """Return the agent's own."""
        return self._stored.discount

    @property
    def default_episode_length(self) -> int:  # type: ignore[override]
        """Return the agent's time limit."""
        return self._stored.setup.task.time_limit

    def build(self, arena: Arena | None) -> Task:
        agent, setup, *_ = self._stored
        if arena is None:
            raise InputError(f"an agent's task needs the [arena] section of {self.results.name}")
        check_same_arena(arena, setup.arena, self.results.name)
        if (arena.walls or None) != (setup.arena.walls or None):
            walls = np.array(setup.arena.walls or ()).tolist()
            raise InputError(f"arena.walls: after that trial the agent's were {walls}")
        return AgentTask(self, arena.states(rewards=setup.task.rewards), agent, setup)


class AgentTask(Task):
    """A fixed sample of trials, on the arena's bins.

    The agent has momentum, so its bins are not Markov, and no chain would give its episodes.
    A trial that has collected enough ends in the terminal state. The agent itself bootstraps there,
    but from places that trials seldom leave, whose values no sample of them would settle.
    """

    def __init__(self, settings: AgentPolicy, states: States, agent: Frozen, setup: Setup) -> None:
        self.settings, self.states, self._agent, self._world = settings, states, agent, setup.world

    def check(self, episode_length: int) -> None:
        if (steps := self.settings.episodes * episode_length) > MAX_STEPS:
            raise InputError(
                f"task.episodes x td.episode_length is {steps:,}; the limit is {MAX_STEPS:,}"
            )

    def process(self, episode_length: int) -> Process:
        count, geometry = self.settings.episodes, self.states.in_arena
        world = self._world._replace(time_limit=episode_length)
        positions, velocities, rewards, live = self._agent.runs(
            world, count, np.random.default_rng(0)
        )
        points = in_plane(positions).reshape(-1, 2)
        if geometry.directions is None:
            bins = geometry.bin_of(points.clip(geometry.low, geometry.high))
        else:
            backward = velocities.ravel() < 0
            bins = geometry.bin_of(np.column_stack([0 * backward, points[:, 0].clip(0), backward]))
        numbers = np.full(len(geometry.centres), -1)
        numbers[self.states.bins] = np.arange(len(self.states))
        for missing in np.unique(bins[numbers[bins] < 0]):  # a sliver of the arena at its rim
            numbers[missing] = self.states.nearest(points[[(bins == missing).argmax()]])[0]
        ended = np.pad(rewards.cumsum(axis=1) >= world.enough, ((0, 0), (1, 0)))
        states = np.where(ended, len(self.states), numbers[bins].reshape(count, -1))
        episodes = Episodes(states, rewards.astype(np.float32), live)
        return CatalogueProcess(self.states, episodes, np.full(count, 1 / count))


class AgentFeatures(FromResults, FeatureSettings):
    """An agent's fields after `trial`. Without `results`, what is not set is as in the task."""

    type: Literal["agent"] = "agent"
    results: ResultsFolder | None = None
    trial: NonNegativeInt | None = None  # None: the last

    def _stored(self) -> Stored:
        if self.results is None:
            raise InputError('features: set `results`, or use task.type = "agent"')
        return _read(self.results, self.where, self.trial, "features")

    def identity_of_part(self) -> object:
        return self._stored().identity

    def build(self, task: Task, whole: bool = True) -> Matrix:
        if self.results is not None or not isinstance(task, AgentTask):
            return self.matrix(task.states)
        theirs = task.settings
        trial = theirs.trial if self.trial is None else self.trial
        own = {"results": theirs.results, "where": theirs.where | self.where, "trial": trial}
        return self.model_copy(update=own).matrix(task.states)

    def matrix(self, states: States) -> Floats:
        agent, setup, *_ = self._stored()
        if states.geometry is None or _span(states.geometry) != _span(setup.arena.geometry):
            raise InputError("features: the task does not lie in the arena of their agent")
        check_size(len(states), len(agent.critic), "features")
        return agent.activity(states.coordinates)


def _span(geometry: Geometry) -> list[object]:
    """What two arenas share if a field means the same in both."""
    loop = isinstance(geometry, Line) and geometry.loop
    return [geometry.axes, geometry.dimensions, loop, *geometry.low, *geometry.high]
