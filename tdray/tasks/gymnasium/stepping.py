"""Environments that have to be stepped, whose true value and flow come from counts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from tdray.core.arrays import Floats, Ints
from tdray.core.errors import InputError
from tdray.tasks.base import Episodes, Flow, Process, flow_of, solve_values, values_from_flow
from tdray.tasks.gymnasium.bins import Binning
from tdray.tasks.gymnasium.episodes import (
    REFERENCE_STREAM,
    TRIAL_STREAM,
    Policy,
    ended_episodes,
    episode_draws,
    reset_seeds,
)
from tdray.tasks.gymnasium.lockstep import play_together
from tdray.tasks.gymnasium.recipe import Recipe
from tdray.tasks.gymnasium.table import TransitionTable
from tdray.tasks.mountain_car.q_learning import QLearning
from tdray.tasks.states import States

CHUNK_STEPS = 1_000_000  # of reference episodes at a time
MAX_REFERENCE_STEPS = 50_000_000
RESET_STEPS = 5  # about what seeding and resetting an environment costs
TRIAL_EPISODES, TRIAL_STEPS = 200, 50_000  # from which the episodes' length is estimated

# By default the reference episodes double until they are accurate, or would pass either limit.
FIRST_EPISODES, MOST_EPISODES, MOST_STEPS = 5000, 320_000, 1_500_000
ACCURATE = 1e-4  # the split-half error, as a share of the values' variance
JUDGED_AT = 0.99  # the discount of those values: the episodes must not depend on the job's grid
DEFAULT_THEORY_STEPS = 5_000_000  # episodes x episode_length that the theory then has to hold


class Simulator(Protocol):
    """What plays episodes under a policy."""

    @property
    def states(self) -> States:
        """The states that observations are binned into."""

    @property
    def in_lockstep(self) -> bool:
        """Whether many episodes are stepped at once."""

    def steps(self, episode_length: int) -> int:
        """The most live steps that an episode can have."""

    def play(self, policy: Policy, draws: Floats, episode_length: int) -> Episodes:
        """An episode for each row of `draws`."""


@dataclass(frozen=True, eq=False)
class Environment:
    """How to make an environment, with all its options, and how to number its observations."""

    recipe: Recipe
    binning: Binning
    states: States
    actions: int
    in_lockstep: bool

    def steps(self, episode_length: int) -> int:
        """The most live steps that an episode can have."""
        return min(episode_length, self.recipe.time_limit or episode_length)

    def train(self, learning: QLearning) -> Floats:
        """The Q table [state, action] that `learning` ends with."""
        with self.recipe.make() as env:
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
        with self.recipe.make() as env:
            if self.in_lockstep:
                play_together(env.unwrapped, self.binning, policy, draws, episodes)
            else:
                self._step(env, policy, draws, episodes)
        if not np.isfinite(episodes.rewards).all():
            raise InputError(f"{self.recipe.name} gave a reward that is not a finite number")
        return episodes

    def _step(self, env: Any, policy: Policy, draws: Floats, episodes: Episodes) -> None:
        state_of, first, choose = self.binning.numberer(), _first_action(env), policy.chooser()
        step, terminal = env.step, len(self.states)
        for episode, seed in enumerate(reset_seeds(draws)):
            state = state_of(env.reset(seed=seed)[0])
            path, rewards = [state], []
            for draw in draws[episode, 1:].data:
                seen, reward, terminated, truncated, _ = step(first + choose(state, draw))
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


def trial_episodes(
    simulator: Simulator, policy: Policy, episode_length: int, count: int, live_steps: int
) -> Iterator[Episodes]:
    """Episodes that no result is made from, until `count` of them or about `live_steps` steps."""
    steps = simulator.steps(episode_length)
    size = max(1, min(count, live_steps // steps))
    for first in range(0, count, size):
        draws = episode_draws(0, TRIAL_STREAM, first, min(size, count - first), steps)
        episodes = simulator.play(policy, draws, steps)
        yield episodes
        if (live_steps := live_steps - int(episodes.live.sum())) <= 0:
            return


def check_reference(
    simulator: Simulator, policy: Policy, episode_length: int, count: int | None
) -> None:
    """Refuse more reference episodes than can be afforded, at the length that they really have."""
    count = count or FIRST_EPISODES
    if count * simulator.steps(episode_length) <= MAX_REFERENCE_STEPS:
        return
    trials = trial_episodes(simulator, policy, episode_length, TRIAL_EPISODES, TRIAL_STEPS)
    length = np.concatenate([episodes.live.sum(axis=1) for episodes in trials]).mean()
    if count * (length + RESET_STEPS) > MAX_REFERENCE_STEPS:
        raise InputError(
            f"task.reference_episodes: {count:,} episodes of about {length:,.0f} steps, and "
            f"{RESET_STEPS} for each reset, are past the limit of {MAX_REFERENCE_STEPS:,} steps"
        )


def _total(flows: Sequence[Flow], scale: float = 1.0) -> Flow:
    return Flow(*(sum(parts[1:], parts[0]) * scale for parts in zip(*flows, strict=True)))


class _Packed(NamedTuple):
    """Episodes without the steps after their ends."""

    lengths: Ints  # [episode]
    starts: Ints  # [episode]
    targets: Ints  # [live step]
    rewards: Floats  # [live step]

    def distinct(self, most: int) -> tuple["_Packed", Floats]:
        """At most `most` episodes and their probabilities.

        If there are more, equal ones are merged, as far into them as there is room.
        """
        if len(self.lengths) <= most:
            return self, np.full(len(self.lengths), 1 / len(self.lengths))
        firsts: dict[tuple[int, bytes, bytes], int] = {}
        counts, begin = np.zeros(len(self.lengths)), 0
        for episode, end in enumerate(np.cumsum(self.lengths)):
            steps = self.targets[begin:end].tobytes(), self.rewards[begin:end].tobytes()
            first = firsts.setdefault((self.starts.item(episode), *steps), episode)
            if len(firsts) > most:
                break
            counts[first] += 1
            begin = end
        kept = counts > 0
        live = np.repeat(kept, self.lengths)
        packed = self.lengths[kept], self.starts[kept], self.targets[live], self.rewards[live]
        return _Packed(*packed), counts[kept] / counts.sum()


class SteppedProcess(Process):
    """A policy in an environment whose episodes come from `env.step`."""

    def __init__(
        self,
        environment: Simulator,
        policy: Policy,
        table: TransitionTable | None,
        episode_length: int,
        reference_episodes: int | None,
    ) -> None:
        """`table`, `under` the policy, gives the true value if there is one.

        Without a number of `reference_episodes`, short episodes get as many as they need.
        """
        self.states, self.episode_length = environment.states, episode_length
        self._environment, self._policy, self._table = environment, policy, table
        if environment.in_lockstep:
            self.step_seconds = 1e-6

        count = reference_episodes or FIRST_EPISODES
        played: list[_Packed] = []
        self._halves = [self._count(0, count // 2, played), self._count(count // 2, count, played)]
        self.flow = _total(self._halves, 1 / count)
        while reference_episodes is None and table is None and self._should_double(count):
            self._halves = [_total(self._halves), self._count(count, 2 * count, played)]
            count *= 2
            self.flow = _total(self._halves, 1 / count)
        self.counted_episodes = count

        room = MAX_REFERENCE_STEPS if reference_episodes else DEFAULT_THEORY_STEPS
        whole = _Packed(*map(np.concatenate, zip(*played, strict=True)))
        self._kept, self._chances = whole.distinct(max(FIRST_EPISODES, room // episode_length))
        self.reference_size = len(self._chances)
        self.valid = self.flow.occupancy > 0 if table is None else self.flow.reached
        self._values: dict[float, Floats] = {}

    def _count(self, start: int, end: int, played: list[_Packed]) -> Flow:
        """The summed flow of these reference episodes, which are added to `played`."""
        size, flows = max(1, CHUNK_STEPS // self.episode_length), []
        for first in range(start, end, size):
            episodes = self.sample(0, first, min(size, end - first), REFERENCE_STREAM)
            states, rewards, live = episodes
            flows.append(flow_of(episodes, np.ones(len(live)), len(self.states)))
            played.append(
                _Packed(live.sum(axis=1), states[:, 0].copy(), states[:, 1:][live], rewards[live])
            )
        return _total(flows)

    def _should_double(self, count: int) -> bool:
        steps = count * self.episode_length * self.flow.occupancy.sum()
        if 2 * count > MOST_EPISODES or 2 * steps > MOST_STEPS:
            return False
        values = values_from_flow(self.flow, JUDGED_AT)
        variance = self.visits @ (values - self.visits @ values) ** 2
        # Halves that agree on one value everywhere may both have missed a rare reward.
        return not self._split_half_error(JUDGED_AT) < ACCURATE * variance

    def _split_half_error(self, discount: float) -> float:
        one, other = (values_from_flow(half, discount) for half in self._halves)
        return float(self.visits @ (one - other) ** 2)

    def true_value(self, discount: float) -> Floats:
        if discount not in self._values:
            self._values[discount] = (
                values_from_flow(self.flow, discount)
                if self._table is None
                else solve_values(*self._table.chain(len(self.states)), discount)
            )
        return self._values[discount]

    def value_uncertainty(self, discount: float) -> float | None:
        return self._split_half_error(discount) if self._table is None else None

    def sample(self, seed: int, first: int, count: int, stream: int = 0) -> Episodes:
        steps = self._environment.steps(self.episode_length)
        draws = episode_draws(seed, stream, first, count, steps)
        return self._environment.play(self._policy, draws, self.episode_length)

    def reference(self) -> tuple[Episodes, Floats]:
        """The episodes that were counted, or the first of them if they are too many to hold."""
        lengths, *parts = self._kept
        episodes = ended_episodes(len(lengths), self.episode_length, len(self.states))
        states, rewards, live = episodes
        live[:] = np.arange(self.episode_length) < lengths[:, None]
        states[:, 0], states[:, 1:][live], rewards[live] = parts
        return episodes, self._chances
