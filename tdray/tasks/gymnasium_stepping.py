"""Environments that have to be stepped, whose true value and flow come from counts."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from scipy import sparse

from tdray.arrays import Floats, Ints
from tdray.errors import InputError
from tdray.tasks.base import Episodes, Flow, Process, solve_values, values_from_flow
from tdray.tasks.gymnasium_acrobot import swing
from tdray.tasks.gymnasium_bins import Binning
from tdray.tasks.gymnasium_episodes import (
    REFERENCE_STREAM,
    Policy,
    ended_episodes,
    episode_draws,
    reset_seeds,
)
from tdray.tasks.gymnasium_table import Table
from tdray.tasks.q_learning import QLearning
from tdray.tasks.states import States

ACROBOT = "gymnasium.envs.classic_control.acrobot:AcrobotEnv"
CHUNK_STEPS = 1_000_000  # of reference episodes at a time


@dataclass(frozen=True, eq=False)
class Environment:
    """How to make an environment, with all its options, and how to number its observations."""

    spec: EnvSpec
    binning: Binning
    states: States
    actions: int

    def steps(self, episode_length: int) -> int:
        """The most live steps that an episode can have."""
        return min(episode_length, self.spec.max_episode_steps or episode_length)

    def train(self, learning: QLearning) -> Floats:
        with gymnasium.make(self.spec) as env:
            state_of, first = self.binning.numberer(), _first_action(env)

            def step(action: int) -> tuple[int, float, bool, bool]:
                seen, reward, terminated, truncated, _ = env.step(first + action)
                return 0 if terminated else state_of(seen), float(reward), terminated, truncated

            def reset(seed: int) -> int:
                return state_of(env.reset(seed=seed)[0])

            return learning.train(len(self.states), self.actions, reset, step)

    def play(self, policy: Policy, draws: Floats, episode_length: int) -> Episodes:
        """An episode for each row of `draws`."""
        episodes = ended_episodes(len(draws), episode_length, len(self.states))
        with gymnasium.make(self.spec) as env:
            if self.spec.entry_point == ACROBOT and not self.spec.additional_wrappers:
                swing(env.unwrapped, self.binning, policy, draws, episodes)
            else:
                self._step(env, policy, draws, episodes)
        if not np.isfinite(episodes.rewards).all():
            raise InputError(f"{self.spec.id} gave a reward that is not a finite number")
        return episodes

    def _step(self, env: Any, policy: Policy, draws: Floats, episodes: Episodes) -> None:
        state_of, first, greedy = self.binning.numberer(), _first_action(env), policy.greedy.item
        step, explored, terminal = env.step, policy.explore(draws[:, 1:]), len(self.states)
        for episode, seed in enumerate(reset_seeds(draws)):
            state = state_of(env.reset(seed=seed)[0])
            path, rewards = [state], []
            for action in explored[episode].tolist():
                action = greedy(state) if action < 0 else action
                seen, reward, terminated, truncated, _ = step(first + action)
                state = terminal if terminated else state_of(seen)
                path.append(state)
                rewards.append(float(reward))
                if terminated or truncated:
                    break
            episodes.states[episode, : len(path)] = path
            episodes.rewards[episode, : len(rewards)] = rewards
            episodes.live[episode, : len(rewards)] = True


def _first_action(env: Any) -> int:
    return int(env.action_space.start)


class Steps(NamedTuple):
    """The live steps of some episodes, end to end."""

    episode: Ints
    source: Ints
    target: Ints
    reward: Floats

    @classmethod
    def of(cls, episodes: Episodes, first: int) -> Self:
        states, rewards, live = episodes
        numbers = (first + np.nonzero(live)[0]).astype(np.int32)
        return cls(numbers, states[:, :-1][live], states[:, 1:][live], rewards[live])

    def flow(self, count: int, slots: int) -> Flow:
        """Counts among `count` states, over `slots` steps, live or not."""
        entries = np.full(len(self.source), 1 / slots), (self.source, self.target)
        moves = sparse.csr_array(entries, (count, count + 1))[:, :count]
        visits = np.bincount(self.source, minlength=count)
        return Flow(visits / slots, moves, np.bincount(self.source, self.reward, count) / slots)


class SteppedProcess(Process):
    def __init__(
        self,
        environment: Environment,
        policy: Policy,
        table: Table | None,
        episode_length: int,
        reference_episodes: int,
    ) -> None:
        """`table`, `under` the policy, gives the true value if there is one."""
        self.states, self.episode_length = environment.states, episode_length
        self._environment, self._policy, self._table = environment, policy, table
        self._count = count = reference_episodes
        size = max(1, CHUNK_STEPS // episode_length)
        chunks = [
            Steps.of(self.sample(0, first, min(size, count - first), REFERENCE_STREAM), first)
            for first in range(0, count, size)
        ]
        self._steps = Steps(*map(np.concatenate, zip(*chunks, strict=True)))
        self.flow = self._steps.flow(len(self.states), count * episode_length)
        self.valid = (self.flow.occupancy > 0) | (table is not None)

    def true_value(self, discount: float) -> Floats:
        if self._table is not None:
            return solve_values(*self._table.chain(len(self.states)), discount)
        return values_from_flow(self.flow, discount)

    def value_uncertainty(self, discount: float) -> float | None:
        if self._table is not None:
            return None
        odd = self._steps.episode % 2 == 1
        halves = (Steps(*(column[half] for column in self._steps)) for half in (odd, ~odd))
        one, other = (values_from_flow(half.flow(len(self.states), 1), discount) for half in halves)
        return float(self.visits @ (one - other) ** 2)

    def sample(self, seed: int, first: int, count: int, stream: int = 0) -> Episodes:
        steps = self._environment.steps(self.episode_length)
        draws = episode_draws(seed, stream, first, count, steps)
        return self._environment.play(self._policy, draws, self.episode_length)

    def reference(self) -> tuple[Episodes, Floats]:
        """The episodes that were counted, so their mean update is that of `flow`."""
        episodes = ended_episodes(self._count, self.episode_length, len(self.states))
        states, rewards, live = episodes
        live[:] = np.arange(self.episode_length) < np.bincount(self._steps.episode)[:, None]
        _, states[:, :-1][live], states[:, 1:][live], rewards[live] = self._steps
        return episodes, np.full(self._count, 1 / self._count)
