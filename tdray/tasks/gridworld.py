"""A walker on the bins of an arena, with a random or a goal-seeking policy."""

from typing import Literal

import numpy as np
from pydantic import Field
from scipy import sparse

from tdray.core.arrays import Floats, Sparse
from tdray.core.errors import InputError
from tdray.tasks.arena import Arena, Point
from tdray.tasks.base import TaskSettings
from tdray.tasks.chain import Chain
from tdray.tasks.states import States

GOAL_BIAS = 0.5  # the log of a move's weight, for each bin of distance that it gains


def walk(states: States, weights: Floats) -> Sparse:
    """Return the transitions that take the geometry's moves by their `weights` [state, move].

    A move off the states stays put.
    """
    targets = states.neighbours()
    sources = np.broadcast_to(np.arange(len(states))[:, None], targets.shape)
    chances = weights / weights.sum(axis=1, keepdims=True)
    entries = (sources.ravel(), np.where(targets < 0, sources, targets).ravel())
    transitions = sparse.csr_array((chances.ravel(), entries), shape=(len(states),) * 2)
    transitions.eliminate_zeros()
    return transitions


def random_policy(states: States) -> Sparse:
    """Return the transitions of a random walker."""
    return walk(states, states.in_arena.random_moves(states.bins))


def goal_seeking_policy(states: States) -> Sparse:
    """Return the transitions of a walker that prefers moves toward the nearest reward."""
    geometry, here = states.in_arena, states.reward_distance(states.coordinates)
    ahead = states.reward_distance(geometry.destinations(states.bins))
    with np.errstate(invalid="ignore"):  # where walls shut a state off from every reward
        lost = np.nan_to_num(ahead - here[:, None])
    usual = np.sign(geometry.move_prior(states.bins))
    return walk(states, usual * np.exp(-GOAL_BIAS * lost / geometry.bin))


POLICIES = {"random": random_policy, "goal_seeking": goal_seeking_policy}


class Gridworld(TaskSettings):
    """The `[task]` section of a walker on all the bins of the arena."""

    type: Literal["gridworld"] = "gridworld"
    rewards: list[Point] = Field(min_length=1)
    policy: Literal["random", "goal_seeking"] = "random"

    def build(self, arena: Arena | None) -> Chain:
        if arena is None:
            raise InputError("a gridworld needs an [arena] section")
        states = arena.states(rewards=self.rewards)
        if arena.walls:  # which may shut some bins off from every reward
            reached = np.isfinite(states.reward_distance(arena.geometry.centres))
            states = arena.states(arena.geometry.inside & reached, self.rewards)
        return Chain.in_arena(states, POLICIES[self.policy](states))
