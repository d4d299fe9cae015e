"""What the Gymnasium samplers share: the policy, the random numbers and the episodes' layout."""

from typing import NamedTuple

import numpy as np

from tdray.arrays import Floats, Ints
from tdray.tasks.base import Episodes

REFERENCE_STREAM = 2**32 - 1  # no learner draws from it


class Policy(NamedTuple):
    """Greedy, but for a share `epsilon` of uniformly random actions."""

    greedy: Ints  # [state]
    epsilon: float
    actions: int

    def explore(self, draws: Floats) -> Ints:
        """For each uniform draw a random action, or -1 for the greedy one."""
        if self.epsilon == 0:
            return np.full(draws.shape, -1)
        random = np.minimum(draws / self.epsilon * self.actions, self.actions - 1).astype(int)
        return np.where(draws < self.epsilon, random, -1)

    def chance(self, states: Ints, actions: Ints) -> Floats:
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
