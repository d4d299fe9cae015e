"""A Markov chain with a reward in each state."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from tdray.core.arrays import Floats, Ints, Sparse
from tdray.tasks.base import Episodes, Process, Task, chain_flow, solve_values
from tdray.tasks.choices import choices_of, rounded_up
from tdray.tasks.states import States


@dataclass(eq=False)
class Chain(Task):
    """A task that is a Markov chain, with a reward in each state."""

    states: States
    transitions: Sparse  # [state, next state], rows summing to 1
    rewards: Floats  # [state]: r_t = R(s_t)
    start: Floats  # [state]

    @classmethod
    def in_arena(cls, states: States, transitions: Sparse) -> "Chain":
        """Return the chain with a reward of 1 at each reward site, and a uniform start."""
        uniform = np.full(len(states), 1 / len(states))
        return cls(states, sparse.csr_array(transitions), states.rewarded.astype(float), uniform)

    def process(self, episode_length: int) -> "ChainProcess":
        return ChainProcess(self, episode_length)


class ChainProcess(Process):
    """The episodes of a Markov chain, with exact values and flow."""

    step_seconds = 5e-9
    on_device = True

    def __init__(self, chain: Chain, episode_length: int) -> None:
        self.chain = chain
        self.states = chain.states
        self.episode_length = episode_length
        self._values: dict[float, Floats] = {}
        self._on_device: dict[bool, Any] = {}  # by whether JAX is in float64
        self.flow = chain_flow(
            chain.transitions, chain.rewards, chain.start, episode_length, episode_length
        )
        self.valid = self.flow.reached

    def true_value(self, discount: float) -> Floats:
        if discount not in self._values:
            chain = self.chain
            self._values[discount] = solve_values(chain.transitions, chain.rewards, discount)
        return self._values[discount]

    def _squared_td_errors(self, values: Floats, discount: float) -> Floats:
        moves = self.flow.moves.tocoo()
        errors = (self.chain.rewards - values)[moves.row] + discount * values[moves.col]
        return np.bincount(moves.row, moves.data * errors**2, len(values)).astype(float)

    def _tables(self) -> Any:
        """What the sampler reads, with the rewards in JAX's present precision."""
        import jax

        chain, double = self.chain, jax.enable_x64.value
        if double not in self._on_device:
            tables = choices_of(chain.start[None]), choices_of(chain.transitions)
            self._on_device[double] = jax.device_put((*tables, rounded_up(chain.rewards)))
        return self._on_device[double]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_on_device": {}}

    def walk(
        self, seeds: list[int], stream: int, first: int, shape: tuple[int, int]
    ) -> tuple[Any, Any]:
        """Return the states and rewards [seed, *shape, step] of episodes `first` onward."""
        from tdray.tasks import sampling

        position = sampling.position(seeds, stream, first)
        states, rewards = sampling.walk(*position, self._tables(), shape, self.episode_length)
        return states, rewards

    def sample(self, seed: int, first: int, count: int, stream: int = 0) -> Episodes:
        states = np.asarray(self.walk([seed], stream, first, (1, count))[0])[0, 0]
        rewards = self.chain.rewards[states[:, :-1]]
        return Episodes(states, rewards, np.ones(rewards.shape, bool))


def short_walks(transitions: Sparse, starts: Ints, draws: Floats) -> Ints:
    """Return the states [walk, step] from `starts`, given uniform `draws` [step, walk].

    This needs no JAX. `ChainProcess.sample` compiles for each new chain, which a few steps never
    repay.
    """
    first, last = transitions.indptr[:-1], transitions.indptr[1:] - 1
    cumulative = np.cumsum(transitions.data)  # row s runs from s to s + 1
    states = [starts]
    for step in draws:
        here = states[-1]
        entries = cumulative.searchsorted(here + step, "right")
        states.append(transitions.indices[entries.clip(first[here], last[here])])
    return np.stack(states, axis=1)
