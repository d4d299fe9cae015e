"""What the Gymnasium samplers share: the policy, the random numbers and the episodes' layout."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tdray.core.arrays import Floats, Ints
from tdray.tasks.base import Episodes
from tdray.tasks.q_table import PolicyTable

REFERENCE_STREAM = 2**32 - 1  # no learner draws from it
TRIAL_STREAM = 2**32 - 2  # nor from this, which is for checks


@dataclass(frozen=True, eq=False)
class Policy:
    """Greedy, but for a share `epsilon` of uniformly random actions; or else as `chances` says."""

    greedy: Ints  # [state]
    epsilon: float
    actions: int
    chances: Floats | None = None  # [state, action], with `epsilon` folded in

    @classmethod
    def of(cls, table: PolicyTable, epsilon: float = 0.0) -> Self:
        """The policy that a table gives, with a share `epsilon` of random actions."""
        entries, actions = table.entries, table.entries.shape[1]
        chances = epsilon / actions + (1 - epsilon) * entries if table.stochastic else None
        return cls(entries.argmax(axis=1).astype(np.int32), epsilon, actions, chances)

    @cached_property
    def _cumulative(self) -> Floats:
        """[state, action]. Each row ends at exactly 1, so no draw takes an action of chance 0."""
        assert self.chances is not None
        sums = self.chances.cumsum(axis=1)
        return np.asarray(sums / sums[:, -1:])

    def choose(self, states: Ints, draws: Floats) -> Ints:
        """The action in each state, given a uniform draw for it."""
        if self.chances is not None:
            return np.asarray((self._cumulative[states] <= draws[:, None]).sum(axis=1))
        actions = self.greedy[states]
        random = draws < self.epsilon
        actions[random] = np.minimum(draws[random] / self.epsilon * self.actions, self.actions - 1)
        return actions

    def chooser(self) -> Callable[[int, float], int]:
        """`choose` for one state, where NumPy's overhead would outweigh a step."""
        if self.chances is not None:
            cumulative = self._cumulative
            return lambda state, draw: bisect_right(cumulative[state].tolist(), draw)
        greedy, epsilon, actions = self.greedy.item, self.epsilon, self.actions
        return lambda state, draw: (
            min(int(draw / epsilon * actions), actions - 1) if draw < epsilon else greedy(state)
        )

    def chance(self, states: Ints, actions: Ints) -> Floats:
        """The probability of each action in its state."""
        if self.chances is not None:
            return self.chances[states, actions]
        chosen = self.greedy[states] == actions
        return np.asarray(self.epsilon / self.actions + (1 - self.epsilon) * chosen)


def episode_draws(seed: int, stream: int, first: int, count: int, steps: int) -> Floats:
    """Uniform numbers [episode, 1 + step]. Each episode owns a stretch of the seed's stream."""
    source = np.random.PCG64([seed, stream]).advance(int(first) * (steps + 1))
    return np.random.Generator(source).random((count, steps + 1))


def reset_seeds(draws: Floats) -> list[int]:
    """The environment's own seed for each episode."""
    return [int(draw * 2**53) for draw in draws[:, 0]]


def ended_episodes(count: int, length: int, terminal: int) -> Episodes:
    """Episodes without a live step, for a sampler to fill in."""
    return Episodes(
        np.full((count, length + 1), terminal, np.int32),
        np.zeros((count, length)),
        np.zeros((count, length), bool),
    )
