"""A Markov chain with a reward in each state."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from tdray.arrays import Floats, Sparse
from tdray.tasks.base import Episodes, Flow, Process, Task, solve_values
from tdray.tasks.states import States


@dataclass(eq=False)
class Chain(Task):
    states: States
    transitions: Sparse  # [state, next state], rows summing to 1
    rewards: Floats  # [state]: r_t = R(s_t)
    start: Floats  # [state]

    @classmethod
    def in_arena(cls, states: States, transitions: Sparse) -> "Chain":
        """A reward of 1 at each of the states' reward sites, and a uniform start."""
        sites = np.empty((0, 2)) if states.reward_sites is None else states.reward_sites
        rewarded = (states.coordinates[:, None] == sites).all(axis=2).any(axis=1)
        uniform = np.full(len(states), 1 / len(states))
        return cls(states, sparse.csr_array(transitions), rewarded.astype(float), uniform)

    def process(self, episode_length: int) -> "ChainProcess":
        return ChainProcess(self, episode_length)


class ChainProcess(Process):
    def __init__(self, chain: Chain, episode_length: int) -> None:
        self.chain = chain
        self.states = chain.states
        self.episode_length = episode_length
        self.valid = np.ones(len(chain.states), bool)
        self._values: dict[float, Floats] = {}

        forward = sparse.csr_array(chain.transitions.T)
        now, occupancy = chain.start, np.zeros(len(chain.states))
        for _ in range(episode_length):
            occupancy += now / episode_length
            now = forward @ now
        moves = sparse.csr_array(sparse.diags_array(occupancy) @ chain.transitions)
        self.flow = Flow(occupancy, moves, occupancy * chain.rewards)

    def true_value(self, discount: float) -> Floats:
        if discount not in self._values:
            chain = self.chain
            self._values[discount] = solve_values(chain.transitions, chain.rewards, discount)
        return self._values[discount]

    @cached_property
    def _cumulative(self) -> Floats:
        return np.cumsum(self.chain.transitions.data)

    def sample(self, seed: int, first: int, count: int, stream: int = 0) -> Episodes:
        draws = np.stack(
            [
                np.random.default_rng([seed, stream, first + i]).random(self.episode_length + 1)
                for i in range(count)
            ]
        )
        rows = self.chain.transitions
        states = np.empty(draws.shape, np.int32)
        starts = np.searchsorted(np.cumsum(self.chain.start), draws[:, 0], "right")
        states[:, 0] = np.minimum(starts, len(self.states) - 1)
        for step in range(self.episode_length):
            here = states[:, step]
            entry = np.searchsorted(self._cumulative, here + draws[:, step + 1], "right")
            entry = np.clip(entry, rows.indptr[here], rows.indptr[here + 1] - 1)
            states[:, step + 1] = rows.indices[entry]
        rewards = self.chain.rewards[states[:, :-1]]
        return Episodes(states, rewards, np.ones(rewards.shape, bool))
