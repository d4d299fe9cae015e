"""Environments that have to be stepped, whose true value and flow come from counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from tdray.arrays import Floats
from tdray.errors import InputError
from tdray.tasks.base import Episodes, Flow, Process, flow_of, solve_values, values_from_flow
from tdray.tasks.gymnasium_bins import Binning
from tdray.tasks.gymnasium_episodes import (
    REFERENCE_STREAM,
    Policy,
    ended_episodes,
    episode_draws,
    reset_seeds,
)
from tdray.tasks.gymnasium_lockstep import LOCKSTEP, play_together
from tdray.tasks.gymnasium_table import Table
from tdray.tasks.q_learning import QLearning
from tdray.tasks.states import States

CHUNK_STEPS = 1_000_000  # of reference episodes at a time


@dataclass(frozen=True, eq=False)
class Environment:
    """How to make an environment, with all its options, and how to number its observations."""

    spec: EnvSpec
    binning: Binning
    states: States
    actions: int

    @property
    def in_lockstep(self) -> bool:
        return self.spec.entry_point in LOCKSTEP and not self.spec.additional_wrappers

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

            table = learning.train(len(self.states), self.actions, reset, step)
        return table

    def play(self, policy: Policy, draws: Floats, episode_length: int) -> Episodes:
        """An episode for each row of `draws`."""
        episodes = ended_episodes(len(draws), episode_length, len(self.states))
        with gymnasium.make(self.spec) as env:
            if self.in_lockstep:
                play_together(env.unwrapped, self.binning, policy, draws, episodes)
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


def _total(flows: Sequence[Flow]) -> Flow:
    return Flow(*(sum(parts[1:], parts[0]) for parts in zip(*flows, strict=True)))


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
        self.reference_size = reference_episodes
        if environment.in_lockstep:
            self.step_seconds = 1e-6

        count, size = reference_episodes, max(1, CHUNK_STEPS // episode_length)
        halves: list[list[Flow]] = [[], []]
        kept = []
        for flows, (start, end) in zip(halves, pairwise((0, count // 2, count)), strict=True):
            for first in range(start, end, size):
                episodes = self.sample(0, first, min(size, end - first), REFERENCE_STREAM)
                states, rewards, live = episodes
                flows.append(flow_of(episodes, np.full(len(live), 1 / count), len(self.states)))
                kept.append(
                    (live.sum(axis=1), states[:, 0].copy(), states[:, 1:][live], rewards[live])
                )
        self._live_steps = [np.concatenate(parts) for parts in zip(*kept, strict=True)]
        self._halves = [_total(flows) for flows in halves]
        self.flow = _total(self._halves)
        self.valid = (self.flow.occupancy > 0) | (table is not None)
        self._values: dict[float, Floats] = {}

    def true_value(self, discount: float) -> Floats:
        if discount not in self._values:
            self._values[discount] = (
                values_from_flow(self.flow, discount)
                if self._table is None
                else solve_values(*self._table.chain(len(self.states)), discount)
            )
        return self._values[discount]

    def value_uncertainty(self, discount: float) -> float | None:
        if self._table is not None:
            return None
        one, other = (values_from_flow(half, discount) for half in self._halves)
        return float(self.visits @ (one - other) ** 2)

    def sample(self, seed: int, first: int, count: int, stream: int = 0) -> Episodes:
        steps = self._environment.steps(self.episode_length)
        draws = episode_draws(seed, stream, first, count, steps)
        return self._environment.play(self._policy, draws, self.episode_length)

    def reference(self) -> tuple[Episodes, Floats]:
        """The episodes that were counted, so their mean update is that of `flow`."""
        lengths, *parts = self._live_steps
        episodes = ended_episodes(len(lengths), self.episode_length, len(self.states))
        states, rewards, live = episodes
        live[:] = np.arange(self.episode_length) < lengths[:, None]
        states[:, 0], states[:, 1:][live], rewards[live] = parts
        return episodes, np.full(len(lengths), 1 / len(lengths))
