"""TD on a chain as a practised JAX user would write it: `vmap` over a loop, jitted whole."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def chain_tables(chain):
    """Each state's successors and their cumulative probabilities, padded to one width."""
    rows = chain.transitions
    lengths = np.diff(rows.indptr)
    used = np.arange(lengths.max()) < lengths[:, None]
    successors, chances = np.zeros(used.shape, np.int32), np.zeros(used.shape, np.float32)
    successors[used], chances[used] = rows.indices, rows.data
    below = np.where(used, np.cumsum(chances, axis=1) - chances, 2)[:, 1:]
    start = np.cumsum(chain.start, dtype=np.float32)[:-1]
    return jax.device_put((start, successors, below, chain.rewards.astype(np.float32)))


def sample(key, tables, updates, batch_size, length):
    """States [update, episode, step + 1] and rewards, all episodes side by side."""
    start, successors, below, rewards = tables
    draws = jax.random.uniform(key, (length + 1, updates, batch_size))

    def step(state, draw):
        following = successors[state, (below[state] <= draw[..., None]).sum(axis=-1)]
        return following, following

    first = jnp.searchsorted(start, draws[0])
    states = jnp.concatenate([first[None], lax.scan(step, first, draws[1:])[1]]).transpose(1, 2, 0)
    return states, rewards[states[..., :-1]]


class Rule(NamedTuple):
    trace_decay: float = 0.0
    n_step: int = 1
    online: bool = False


TD0 = Rule()


def summed_ahead(terms, factor, count):
    """The discounted sums of the next `count` terms, along the last axis."""
    padded = jnp.pad(terms, [(0, 0)] * (terms.ndim - 1) + [(0, count)])
    return sum(factor**k * padded[..., k : k + terms.shape[-1]] for k in range(count))


def credit(errors, discount, rule):
    if rule.trace_decay:

        def back(later, error):
            return (error + discount * rule.trace_decay * later,) * 2

        return lax.scan(back, jnp.zeros(len(errors)), errors.T, reverse=True)[1].T
    return summed_ahead(errors, discount, rule.n_step) if rule.n_step > 1 else errors


def td_step(features, weights, states, rewards, learning_rate, discount, rule=TD0):
    if rule.online:
        return online_episode(
            features, weights, states[0], rewards[0], learning_rate, discount, rule
        )
    if features is None:  # tabular
        values = weights[states]
        errors = credit(rewards + discount * values[:, 1:] - values[:, :-1], discount, rule)
        return weights.at[states[:, :-1]].add(learning_rate / errors.size * errors)
    rows = features[states]
    values = jnp.matmul(rows, weights, precision="highest")
    errors = credit(rewards + discount * values[:, 1:] - values[:, :-1], discount, rule)
    change = jnp.einsum("bt,btn->n", errors, rows[:, :-1], precision="highest")
    return weights + learning_rate / errors.size * change


def online_episode(features, weights, states, rewards, learning_rate, discount, rule):
    times = jnp.arange(len(rewards))
    until = jnp.minimum(times + rule.n_step, len(rewards))
    returns = summed_ahead(rewards, discount, rule.n_step)

    def value(weights, state):
        if features is None:
            return weights[state]
        return jnp.dot(features[state], weights, precision="highest")

    def add(table, state, amount):
        return table.at[state].add(amount) if features is None else table + amount * features[state]

    def step(carried, given):
        (weights, trace), (state, ahead, reward, factor) = carried, given
        change = learning_rate * (reward + factor * value(weights, ahead) - value(weights, state))
        if not rule.trace_decay:
            return (add(weights, state, change), None), None
        trace = add(discount * rule.trace_decay * trace, state, 1.0)
        return (weights + change * trace, trace), None

    trace = jnp.zeros(weights.shape) if rule.trace_decay else None
    steps = states[:-1], states[until], returns, discount ** (until - times)
    return lax.scan(step, (weights, trace), steps)[0][0]


def learn(features, learning_rate, episodes, stops, truth, weighting, discount, rule=TD0):
    """Both errors after each of `stops` updates, and the last values."""
    states, rewards = episodes

    def values(weights):
        return weights if features is None else jnp.matmul(features, weights, precision="highest")

    def update(number, weights):
        episodes = states[number], rewards[number]
        return td_step(features, weights, *episodes, learning_rate, discount, rule)

    def leg(weights, span):
        weights = lax.fori_loop(span[0], span[1], update, weights)
        return weights, weighting @ (values(weights) - truth) ** 2

    start = jnp.zeros(len(truth) if features is None else features.shape[1])
    weights, errors = lax.scan(leg, start, (jnp.append(0, stops[:-1]), stops))
    return errors, values(weights)


@partial(jax.jit, static_argnames=("shape", "seeds_in_turn", "rule"))
def sweep(seeds, rates, features, tables, problem, shape, seeds_in_turn, rule=TD0):
    def one_seed(seed):
        episodes = sample(jax.random.key(seed), tables, *shape)
        return jax.vmap(lambda rate: learn(features, rate, episodes, *problem, rule))(rates)

    return lax.map(one_seed, seeds) if seeds_in_turn else jax.vmap(one_seed)(seeds)


@partial(jax.jit, static_argnames=("shape", "in_turn"))
def generation(seed, centres, width, places, rate, tables, problem, shape, in_turn):
    """Score candidates, `centres` [candidate, field, xy], on episodes that they share."""
    episodes = sample(jax.random.key(seed), tables, *shape)

    def score(some):
        features = jnp.exp(-((places[:, None] - some) ** 2).sum(axis=-1) / (2 * width**2))
        return learn(features, rate, episodes, *problem)[0][-1, 1]

    return lax.map(score, centres) if in_turn else jax.vmap(score)(centres)
