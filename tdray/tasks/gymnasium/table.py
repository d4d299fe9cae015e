"""Environments with a transition table: exact values and flow, and sampling without stepping."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from tdray.core.arrays import Floats, Ints, Sparse
from tdray.tasks.base import Episodes, Process, chain_flow, solve_values
from tdray.tasks.gymnasium.episodes import REFERENCE_STREAM, Policy, ended_episodes, episode_draws
from tdray.tasks.states import States


class TransitionTable(NamedTuple):
    """Every outcome of every action, in order of state."""

    state: Ints
    action: Ints
    chance: Floats
    target: Ints  # the number of states, where the episode terminates
    reward: Floats

    def under(self, policy: Policy) -> "TransitionTable":
        """The outcomes that the policy can meet, with its own chances folded in."""
        chance = self.chance * policy.chance(self.state, self.action)
        return TransitionTable._make(column[chance > 0] for column in self._replace(chance=chance))

    def chain(self, count: int) -> tuple[Sparse, Floats]:
        """Transitions among `count` states, and expected rewards, of a table `under` a policy."""
        moves = sparse.csr_array((self.chance, (self.state, self.target)), (count, count + 1))
        return moves[:, :count], np.bincount(self.state, self.chance * self.reward, count).astype(
            float
        )


def read_table(env: Any, outcomes: Any) -> TransitionTable | None:
    """The table of `outcomes[state][action]`, lists of (chance, next state, reward, terminated).

    None if they have another form.
    """
    observations, actions = env.observation_space, env.action_space
    count, first = int(observations.n), int(observations.start)
    try:
        rows = [
            (state, action, float(chance), count if over else int(target) - first, float(reward))
            for state in range(count)
            for action in range(actions.n)
            for chance, target, reward, over in outcomes[state + first][action + actions.start]
        ]
        table = TransitionTable(*map(np.array, zip(*rows, strict=True)))
    except (AttributeError, LookupError, TypeError, ValueError):
        return None
    totals = np.bincount(table.state * actions.n + table.action, table.chance, count * actions.n)
    return table if np.allclose(totals, 1) and table.chance.min() >= 0 else None


def read_start(env: Any) -> Floats | None:
    """The distribution of first states, if the environment gives it."""
    start = np.asarray(getattr(env.unwrapped, "initial_state_distrib", ()), float)
    return (
        start if start.shape == (env.observation_space.n,) and np.isclose(start.sum(), 1) else None
    )


class TableProcess(Process):
    """A policy in an environment whose episodes are drawn from its table of transitions."""

    step_seconds = 1e-7

    def __init__(
        self,
        states: States,
        table: TransitionTable,
        start: Floats,
        episode_length: int,
        steps: int,
        reference_episodes: int,
    ) -> None:
        """`table` is `under` the policy. Episodes are truncated after `steps`."""
        self.states, self.episode_length = states, episode_length
        self._table, self._steps, self.reference_size = table, steps, reference_episodes
        self._transitions, self._rewards = table.chain(len(states))
        self.flow = chain_flow(self._transitions, self._rewards, start, steps, episode_length)
        self.valid = self.flow.reached

        # State s owns (s, s + 1] of one cumulative axis, so one search serves all episodes.
        self._last = np.cumsum(np.bincount(table.state)) - 1
        share = table.chance / np.bincount(table.state, table.chance)[table.state]
        self._cumulative = np.cumsum(share)
        self._cumulative[self._last] = np.arange(1, len(states) + 1)
        self._starts = np.cumsum(start) / np.cumsum(start)[-1]

    def true_value(self, discount: float) -> Floats:
        return solve_values(self._transitions, self._rewards, discount)

    def sample(self, seed: int, first: int, count: int, stream: int = 0) -> Episodes:
        draws = episode_draws(seed, stream, first, count, self._steps)
        episodes = ended_episodes(count, self.episode_length, len(self.states))
        running = np.arange(count)
        episodes.states[:, 0] = here = np.searchsorted(self._starts, draws[:, 0], "right")
        for step in range(self._steps):
            outcome = np.searchsorted(self._cumulative, here + draws[running, step + 1], "right")
            outcome = np.minimum(outcome, self._last[here])
            episodes.states[running, step + 1] = here = self._table.target[outcome]
            episodes.rewards[running, step] = self._table.reward[outcome]
            going = here < len(self.states)
            running, here = running[going], here[going]
            if not len(running):
                break
        episodes.live[:, : self._steps] = episodes.states[:, : self._steps] < len(self.states)
        return episodes

    def reference(self) -> tuple[Episodes, Floats]:
        count = self.reference_size
        return self.sample(0, 0, count, REFERENCE_STREAM), np.full(count, 1 / count)
