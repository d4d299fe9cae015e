"""A walker on the bins of an arena, with a random or a goal-seeking policy."""

from typing import Literal

import numpy as np
from pydantic import Field
from scipy import sparse
from scipy.spatial import KDTree

from tdray.core.arrays import Floats, Ints, Sparse
from tdray.core.errors import InputError
from tdray.tasks.arena import Arena, Point
from tdray.tasks.base import TaskSettings
from tdray.tasks.chain import Chain
from tdray.tasks.states import States

FOUR_MOVES = np.array([(1, 0), (-1, 0), (0, 1), (0, -1)])
EIGHT_MOVES = np.array([(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1) if x or y])
GOAL_PULL = 0.5  # per bin of distance gained


def _places(states: States) -> Ints:
    return np.column_stack(np.unravel_index(states.bins, states.shape))


def walk(states: States, moves: Ints, weights: Floats) -> Sparse:
    """Transitions that take `moves` in proportion to `weights` [state, move].

    A move off the states stays put.
    """
    numbers = np.full(states.shape, -1)
    numbers.flat[states.bins] = np.arange(len(states))
    ahead = _places(states)[:, None] + moves + 1
    targets = np.pad(numbers, 1, constant_values=-1)[ahead[..., 0], ahead[..., 1]]
    sources = np.broadcast_to(np.arange(len(states))[:, None], targets.shape)
    chances = weights / weights.sum(axis=1, keepdims=True)
    entries = (sources.ravel(), np.where(targets < 0, sources, targets).ravel())
    transitions = sparse.csr_array((chances.ravel(), entries), shape=(len(states),) * 2)
    transitions.eliminate_zeros()
    return transitions


def random_policy(states: States) -> Sparse:
    return walk(states, FOUR_MOVES, np.ones((len(states), 4)))


def goal_seeking_policy(states: States, bin_size: float) -> Sparse:
    rewards = KDTree(states.reward_sites)
    here = rewards.query(states.coordinates)[0]
    ahead = rewards.query(states.coordinates[:, None] + bin_size * EIGHT_MOVES)[0]
    return walk(states, EIGHT_MOVES, np.exp(-GOAL_PULL * (ahead - here[:, None]) / bin_size))


class Gridworld(TaskSettings):
    type: Literal["gridworld"] = "gridworld"
    rewards: list[Point] = Field(min_length=1)
    policy: Literal["random", "goal_seeking"] = "random"

    def build(self, arena: Arena | None) -> Chain:
        if arena is None:
            raise InputError("a gridworld needs an [arena] section")
        states = arena.states(arena.inside, self.rewards)
        if self.policy == "random":
            return Chain.in_arena(states, random_policy(states))
        return Chain.in_arena(states, goal_seeking_policy(states, arena.bin))
