"""Trials of one agent, compiled into one function for the CPU.

An agent's steps follow one another, and each is a few hundred nanoseconds of work. So one agent to
a core is the fastest form, and its numbers cannot depend on what else runs.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata

from tdray.agents.actor_critic import Agent, AgentRates, Body, Draws, step
from tdray.agents.draws import gaussians, uniform, word_at
from tdray.agents.fields import Fields
from tdray.agents.world import World

CALL_TRIALS = 2048  # the most in one call
DIVERGED = 1e12  # a trial's summed squared TD errors, where a reward is about 1


class Trial(NamedTuple):
    """The sums over a trial's steps."""

    steps: Any
    reward: Any
    summed_return: Any  # the discounted return from each step to the trial's end
    squared_td_error: Any


class Trials(NamedTuple):
    """The outcome of a call."""

    count: Any  # fewer than were asked for if the next one diverged
    agent: Agent
    sums: Any  # [CALL_TRIALS, field of Trial]
    path: Any  # [step, axis]: of the last trial, and stale beyond its end


def _draws(word: Any, like: Fields, noisy: bool) -> Draws:
    if not noisy:
        return Draws(uniform(word), None)
    firsts = np.cumsum([0, *(part.size for part in like[:-1])], dtype=np.uint32)
    numbers = (
        first + lax.iota(np.uint32, part.size).reshape(part.shape)
        for first, part in zip(firsts, like, strict=True)
    )
    return Draws(uniform(word), Fields(*(gaussians(word, own) for own in numbers)))


def _trial(agent: Agent, path: Any, world: World, rates: AgentRates, key: Any, number: Any) -> Any:
    """The agent, its path and the `Trial` after the trial of this `number`."""

    def unfinished(carry: Any) -> Any:
        return (carry[-1].steps < world.time_limit) & (carry[-1].reward < world.enough)

    def advance(carry: Any) -> Any:
        agent, path, body, horizon, sums = carry
        steps = sums.steps + 1
        draws = _draws(word_at(key, number, steps), agent.first, rates.noise is not None)
        agent, body, (reward, delta) = step(agent, body, world, rates, draws)
        # A reward counts in the return of each step so far: 1 + discount + discount^2 + ... times.
        horizon = 1 + rates.discount * horizon
        sums = Trial(
            steps,
            sums.reward + reward,
            sums.summed_return + horizon * reward,
            sums.squared_td_error + delta**2,
        )
        return (
            agent,
            lax.dynamic_update_index_in_dim(path, body.position, steps, 0),
            body,
            horizon,
            sums,
        )

    choice = word_at(key, number, jnp.int32(0)) % len(world.starts)
    start = lax.dynamic_index_in_dim(world.starts, choice, keepdims=False)
    path, zero = lax.dynamic_update_index_in_dim(path, start, 0, 0), jnp.float32(0)
    carry = agent, path, Body(start, 0 * start), zero, Trial(jnp.int32(0), zero, zero, zero)
    agent, path, _, _, sums = lax.while_loop(unfinished, advance, carry)
    return agent, path, sums


@partial(jax.jit, static_argnames="longest")
def _trials(
    agent: Agent, world: World, rates: AgentRates, key: Any, done: Any, count: Any, longest: int
) -> Trials:
    def advance(carry: tuple[Trials, Any]) -> tuple[Trials, Any]:
        (made, agent, table, path), _ = carry
        agent, path, sums = _trial(agent, path, world, rates, key, done + made + 1)
        table = lax.dynamic_update_index_in_dim(table, jnp.stack(sums), made, 0)
        sound = sums.squared_td_error < DIVERGED
        return Trials(made + sound, agent, table, path), sound

    table = jnp.zeros((CALL_TRIALS, len(Trial._fields)), np.float32)
    path = jnp.zeros((longest + 1, len(world.half_sides)), np.float32)
    first = Trials(jnp.int32(0), agent, table, path), jnp.bool_(True)
    return lax.while_loop(lambda carry: carry[1] & (carry[0].count < count), advance, first)[0]


@partial(jax.jit, static_argnames="longest", compiler_options={"xla_cpu_prefer_vector_width": 512})
def _as_one_function(*arguments: Any, longest: int) -> Trials:
    """XLA marks its own smallest loops so. Unmarked, each operation is dispatched by itself."""
    trials: Trials = _trials(*arguments, longest)
    marked = set_xla_metadata(trials.count, xla_cpu_small_call="true", inlineable="false")
    return trials._replace(count=marked)


def run_trials(
    agent: Agent, world: World, rates: AgentRates, key: Any, done: int, count: int
) -> Trials:
    """Return, as NumPy arrays, the outcome of up to CALL_TRIALS trials after the first `done`."""
    with jax.enable_x64(False), jax.default_device(jax.devices("cpu")[0]):
        trials = _as_one_function(agent, world, rates, key, done, count, longest=world.time_limit)
    found: Trials = jax.tree.map(np.asarray, trials)
    return found
