"""MountainCar-v0 in 42 x 28 bins, under the greedy policy of a Q table (section 2.1).

Only the start is random. So an episode's bins are a piecewise constant function of one number, and
a few thousand pieces are all the episodes there are. They are found once, by bisection, in
Gymnasium's own float64 arithmetic; sampling an episode is then drawing a piece.
"""

import math
import random
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tdray.core.arrays import Floats, Ints
from tdray.core.errors import InputError
from tdray.tasks.base import Episodes, Process, Task
from tdray.tasks.catalogue import CatalogueProcess
from tdray.tasks.mountain_car.q_learning import QLearning
from tdray.tasks.states import States

LEFT, RIGHT, GOAL, TOP_SPEED = -1.2, 0.6, 0.5, 0.07
FORCE, GRAVITY = 0.001, 0.0025
START_LOW, START_HIGH = -0.6, -0.4
POSITIONS, VELOCITIES, ACTIONS = 42, 28, 3
STATES = States.boxed(
    np.array([LEFT, -TOP_SPEED]),
    np.array([RIGHT, TOP_SPEED]),
    (POSITIONS, VELOCITIES),
    ("position", "velocity"),
)

MAX_LENGTH = 4000
FIRST_STARTS = 2**15
START_RESOLUTION = 2**-25  # of the range of starts: a fifth of float32's spacing there
MAX_STEPS_LISTED = 2**24  # an erratic policy has more pieces than fit, and gets coarser starts


class Arithmetic(NamedTuple):
    """The functions by which the dynamics run: on arrays, or on floats for Q-learning."""

    cos: Callable[..., Any]
    clip: Callable[..., Any]
    whole: Callable[..., Any]


ARRAYS = Arithmetic(np.cos, np.clip, lambda x: x.astype(np.int16))
FLOATS = Arithmetic(math.cos, lambda x, low, high: low if x < low else high if x > high else x, int)


def step(
    position: Any, velocity: Any, action: Any, by: Arithmetic = ARRAYS
) -> tuple[Any, Any, Any]:
    """Return the next position and velocity, and whether the car is at the goal."""
    push = (action - 1) * FORCE - by.cos(3 * position) * GRAVITY
    velocity = by.clip(velocity + push, -TOP_SPEED, TOP_SPEED)
    position = by.clip(position + velocity, LEFT, RIGHT)
    velocity = velocity * ((position > LEFT) | (velocity >= 0))
    return position, velocity, (position >= GOAL) & (velocity >= 0)


def state_of(position: Any, velocity: Any, by: Arithmetic = ARRAYS) -> Any:
    """Return the number of the bin that holds a position and a velocity."""
    column = by.clip((position - LEFT) / (RIGHT - LEFT) * POSITIONS, 0, POSITIONS - 1)
    row = by.clip((velocity + TOP_SPEED) / (2 * TOP_SPEED) * VELOCITIES, 0, VELOCITIES - 1)
    return by.whole(column) * VELOCITIES + by.whole(row)


def drive(policy: Ints, starts: Floats, length: int) -> Ints:
    """Return [episode, length + 2]: the states, of which the last repeats, then the steps taken."""
    record = np.empty((length + 2, len(starts)), np.int16)
    position, velocity = starts, np.zeros(len(starts))
    driving = np.arange(len(starts))
    state = record[0] = state_of(position, velocity)
    record[-1] = length
    for time in range(1, length + 1):
        record[time] = record[time - 1]
        if len(driving):
            position, velocity, arrived = step(position, velocity, policy[state])
            state = record[time, driving] = state_of(position, velocity)
            if arrived.any():
                record[-1, driving[arrived]] = time
                driving, position, velocity, state = (
                    part[~arrived] for part in (driving, position, velocity, state)
                )
    return record.T


def list_episodes(policy: Ints, length: int) -> tuple[Episodes, Floats]:
    """Return every episode, in the order of its starts, and the share of starts that give it."""
    most = MAX_STEPS_LISTED // length
    numbers: dict[bytes, int] = {}

    def episodes_from(shares: Floats) -> Ints:
        records = drive(policy, START_LOW + shares * (START_HIGH - START_LOW), length)
        rows = np.ascontiguousarray(records)
        return np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in rows])

    starts = np.linspace(0, 1, min(FIRST_STARTS, most))
    found = episodes_from(starts)
    while True:
        edges = np.flatnonzero((np.diff(found) != 0) & (np.diff(starts) > START_RESOLUTION))
        if not len(edges) or len(numbers) + len(edges) > most:
            break
        middles = (starts[edges] + starts[edges + 1]) / 2
        starts = np.insert(starts, edges + 1, middles)
        found = np.insert(found, edges + 1, episodes_from(middles))

    records = np.frombuffer(b"".join(numbers), np.int16).reshape(len(numbers), -1)
    nearest = np.diff(np.concatenate([[0], (starts[1:] + starts[:-1]) / 2, [1]]))
    order = np.argsort(np.unique(found, return_index=True)[1])
    records, probability = records[order], np.bincount(found, nearest).astype(float)[order]
    rewards = -(np.arange(length) < records[:, -1:]).astype(np.float32)
    return Episodes(records[:, :-1], rewards, np.ones(rewards.shape, bool)), probability


def train(settings: QLearning) -> Floats:
    """Return the Q table that Q-learning finds on MountainCar."""
    position = velocity = 0.0

    def reset(seed: int) -> int:
        nonlocal position, velocity
        position, velocity = random.Random(seed).uniform(START_LOW, START_HIGH), 0.0
        return int(state_of(position, velocity, FLOATS))

    def act(action: int) -> tuple[int, float, bool, bool]:
        nonlocal position, velocity
        position, velocity, arrived = step(position, velocity, action, FLOATS)
        return state_of(position, velocity, FLOATS), -1.0, arrived, False

    return settings.train(len(STATES), ACTIONS, reset, act)


class MountainCarTask(Task):
    """MountainCar under the greedy policy of a Q table, given or yet to be trained."""

    states = STATES

    def __init__(self, policy: Floats | QLearning) -> None:
        self._policy = policy

    def check(self, episode_length: int) -> None:
        if episode_length > MAX_LENGTH:
            raise InputError(f"td.episode_length: MountainCar's is at most {MAX_LENGTH:,}")

    def process(self, episode_length: int) -> Process:
        table = train(self._policy) if isinstance(self._policy, QLearning) else self._policy
        table = table.reshape(len(STATES), ACTIONS)
        process = CatalogueProcess(STATES, *list_episodes(table.argmax(axis=1), episode_length))
        process.q_values = table
        return remarked_on(process)


def remarked_on(process: Process) -> Process:
    """Return the `process`, with a remark if the car often fails to arrive."""
    episodes, probability = process.reference()
    if (late := probability @ (episodes.rewards[:, -1] != 0)) > 0.01:
        length = process.episode_length
        process.remark = f"In {late:.0%} of episodes the car is still driving at step {length}."
    return process
