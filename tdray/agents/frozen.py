"""An agent that no longer learns: its fields, values, policy and trials, in NumPy."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from tdray.agents.fields import Fields, activity
from tdray.agents.frame import Frame
from tdray.agents.world import MOVES, World, move, reward
from tdray.core.arrays import Bools, Floats, blocks


class Runs(NamedTuple):
    """Trials of up to T steps. After a trial's end its position stays, and the rest is 0."""

    positions: Floats  # [trial, T + 1, axis], in cm
    velocities: Floats  # [trial, T + 1, axis], in cm a step
    rewards: Floats  # [trial, T]
    live: Bools  # [trial, T]


class Frozen(NamedTuple):
    """An agent as it was after some trial. Its methods take `points` [point, axis or xy] in cm."""

    frame: Frame
    fields: Fields
    critic: Floats  # [field]
    actor: Floats  # [action, field]

    def activity(self, points: Floats) -> Floats:
        """Return phi [point, field]."""
        parts = blocks(len(points), 8 * len(self.critic))
        return np.vstack([self._phi(self.frame.inward(points[part]).T) for part in parts])

    def _phi(self, positions: Floats) -> Floats:
        return np.asarray(activity(self.fields, positions[..., None], self.frame.period))

    def values(self, points: Floats) -> Floats:
        """Return the critic's value at each point."""
        return self.activity(points) @ self.critic

    def policy(self, points: Floats) -> Floats:
        """Return [point, action]: the probability of each of the `MOVES`."""
        return np.asarray(softmax(self.activity(points) @ self.actor.T, axis=1))

    def runs(self, world: World, count: int, rng: np.random.Generator) -> Runs:
        """Return `count` trials of the task."""
        axes, limit = len(world.half_sides), world.time_limit
        positions, velocities = np.zeros((2, limit + 1, axes, count))
        rewards, live = np.zeros((limit, count)), np.zeros((limit, count), bool)
        positions[0] = world.starts[rng.integers(len(world.starts), size=count)].T
        going, totals = np.arange(count), np.zeros(count)
        for step in range(limit):
            positions[step + 1] = positions[step]
            if not len(going):
                continue
            here, velocity = positions[step][:, going], velocities[step][:, going]
            logits = self._phi(here) @ self.actor.T
            actions = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)  # a softmax draw
            there, velocity = move(world, here, velocity, MOVES[axes][actions].T)
            positions[step + 1][:, going], velocities[step + 1][:, going] = there, velocity
            rewards[step, going], live[step, going] = reward(world, there), True
            totals += rewards[step]
            going = going[totals[going] < world.enough]
        positions, velocities = (each.transpose(2, 0, 1) for each in (positions, velocities))
        return Runs(self.frame.outward(positions), self.frame.unit * velocities, rewards.T, live.T)
