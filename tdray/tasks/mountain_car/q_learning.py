"""Tabular epsilon-greedy Q-learning (section 2.1.2), for any environment with numbered states."""

import random
from collections.abc import Callable

import numpy as np
from pydantic import Field

from tdray.core.arrays import Floats
from tdray.core.settings import Settings


class QLearning(Settings):
    """The `[task.q_learning]` section."""

    episodes: int = Field(default=2000, ge=1, le=1_000_000)
    max_steps: int = Field(default=1000, ge=1, le=100_000)
    epsilon: float = Field(default=0.1, ge=0, le=1)
    # The thesis prints 0.01, at which the car never learns to arrive; its own table matches 0.1.
    learning_rate: float = Field(default=0.1, gt=0, le=1)
    discount: float = Field(default=0.99, ge=0, le=1)
    seed: int = Field(default=0, ge=0, lt=2**32)

    def train(
        self,
        states: int,
        actions: int,
        reset: Callable[[int], int],
        step: Callable[[int], tuple[int, float, bool, bool]],
    ) -> Floats:
        """Return Q [state, action], learned from a start that is uniform on [0, 1).

        `reset` takes a seed and gives a state. `step` takes an action and gives the next state,
        the reward, and whether the episode terminated or was truncated.

        Plain Python floats: the steps are sequential, and every machine must get the same policy.
        """
        source = random.Random(self.seed)
        uniform = source.random
        epsilon, rate, discount = self.epsilon, self.learning_rate, self.discount
        table = [[uniform() for _ in range(actions)] for _ in range(states)]
        for _ in range(self.episodes):
            row = table[reset(source.getrandbits(32))]
            for _ in range(self.max_steps):
                action = int(uniform() * actions) if uniform() < epsilon else row.index(max(row))
                state, reward, terminated, truncated = step(action)
                ahead = 0.0 if terminated else discount * max(table[state])
                row[action] += rate * (reward + ahead - row[action])
                if terminated or truncated:
                    break
                row = table[state]
        return np.array(table)
