"""MountainCar under a stochastic policy, whose episodes are too many to list and are counted."""

import numpy as np

from tdray.core.arrays import Floats
from tdray.tasks.base import Episodes, Process
from tdray.tasks.gymnasium.episodes import Policy
from tdray.tasks.gymnasium.stepping import SteppedProcess, check_reference
from tdray.tasks.mountain_car.greedy import (
    START_HIGH,
    START_LOW,
    STATES,
    MountainCarTask,
    remarked_on,
    state_of,
    step,
)
from tdray.tasks.q_table import PolicyTable


class Cars:
    """Many cars at once. One that has arrived stays in its state, as under a greedy policy."""

    states = STATES
    in_lockstep = True

    def steps(self, episode_length: int) -> int:
        """Return the steps of an episode, which no time limit cuts short."""
        return episode_length

    def play(self, policy: Policy, draws: Floats, episode_length: int) -> Episodes:
        """Return an episode for each row of uniform `draws` [episode, step]."""
        states = np.empty((len(draws), episode_length + 1), np.int32)
        rewards = np.zeros((len(draws), episode_length))
        driving = np.arange(len(draws))
        position, velocity = START_LOW + draws[:, 0] * (START_HIGH - START_LOW), 0.0 * driving
        states[:, 0] = state_of(position, velocity)
        for time in range(episode_length):
            actions = policy.choose(states[driving, time], draws[driving, time + 1])
            position, velocity, arrived = step(position, velocity, actions)
            states[:, time + 1] = states[:, time]
            states[driving, time + 1], rewards[driving, time] = state_of(position, velocity), -1
            driving, position, velocity = (part[~arrived] for part in (driving, position, velocity))
        return Episodes(states, rewards, np.ones(rewards.shape, bool))


class StochasticCarTask(MountainCarTask):
    """MountainCar under a table of the actions' probabilities."""

    def __init__(self, table: PolicyTable, reference_episodes: int | None) -> None:
        self._driver, self._reference_episodes = Policy.of(table), reference_episodes

    def check(self, episode_length: int) -> None:
        super().check(episode_length)
        check_reference(Cars(), self._driver, episode_length, self._reference_episodes)

    def process(self, episode_length: int) -> Process:
        references = self._reference_episodes
        return remarked_on(SteppedProcess(Cars(), self._driver, None, episode_length, references))
