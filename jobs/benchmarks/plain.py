"""TD on a chain as a practised JAX user would write it: `vmap` over a loop, jitted whole."""

from functools import partial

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


def td_step(features, weights, states, rewards, learning_rate, discount):
    if features is None:  # tabular
        values = weights[states]
        errors = rewards + discount * values[:, 1:] - values[:, :-1]
        return weights.at[states[:, :-1]].add(learning_rate / errors.size * errors)
    rows = features[states]
    values = jnp.matmul(rows, weights, precision="highest")
    errors = rewards + discount * values[:, 1:] - values[:, :-1]
    change = jnp.einsum("bt,btn->n", errors, rows[:, :-1], precision="highest")
    return weights + learning_rate / errors.size * change


def learn(features, learning_rate, episodes, stops, truth, weighting, discount):
    """Both errors after each of `stops` updates, and the last values."""
    states, rewards = episodes

    def values(weights):
        return weights if features is None else jnp.matmul(features, weights, precision="highest")

    def update(number, weights):
        return td_step(features, weights, states[number], rewards[number], learning_rate, discount)

    def leg(weights, span):
        weights = lax.fori_loop(span[0], span[1], update, weights)
        return weights, weighting @ (values(weights) - truth) ** 2

    start = jnp.zeros(len(truth) if features is None else features.shape[1])
    weights, errors = lax.scan(leg, start, (jnp.append(0, stops[:-1]), stops))
    return errors, values(weights)


@partial(jax.jit, static_argnames=("shape", "seeds_in_turn"))
def sweep(seeds, rates, features, tables, problem, shape, seeds_in_turn):
    def one_seed(seed):
        episodes = sample(jax.random.key(seed), tables, *shape)
        return jax.vmap(lambda rate: learn(features, rate, episodes, *problem))(rates)

    return lax.map(one_seed, seeds) if seeds_in_turn else jax.vmap(one_seed)(seeds)


@partial(jax.jit, static_argnames=("shape", "in_turn"))
def generation(seed, centres, width, places, rate, tables, problem, shape, in_turn):
    """Score candidates, `centres` [candidate, field, xy], on episodes that they share."""
    episodes = sample(jax.random.key(seed), tables, *shape)

    def score(some):
        features = jnp.exp(-((places[:, None] - some) ** 2).sum(axis=-1) / (2 * width**2))
        return learn(features, rate, episodes, *problem)[0][-1, 1]

    return lax.map(score, centres) if in_turn else jax.vmap(score)(centres)
