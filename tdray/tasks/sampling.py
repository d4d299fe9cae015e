"""Random draws on the device, keyed by seed, stream and episode number and by nothing else."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.random import threefry2x32_p

from tdray.tasks.choices import Choices


def _words(
    seeds: jax.Array, stream: jax.Array, first: jax.Array, count: int, draws: int
) -> jax.Array:
    """[draw, seed, episode] random 32-bit words.

    This is JAX's own generator, with (seed, stream) as key and (episode, draw) as counter.
    """
    high, low = first
    episode = low + jnp.arange(count, dtype=jnp.uint32)
    high = high + (episode < low).astype(jnp.uint32)
    pair = jnp.arange((draws + 1) // 2, dtype=jnp.uint32)[:, None, None]
    parts = jnp.broadcast_arrays(seeds[:, None], stream, episode, (high << 16) | pair)
    return jnp.stack(threefry2x32_p.bind(*parts), axis=1).reshape(-1, len(seeds), count)[:draws]


def position(seeds: list[int], stream: int, first: int) -> tuple[np.ndarray, ...]:
    """Return the samplers' first three arguments: the seeds, the stream and the first episode."""
    return tuple(np.array(part, np.uint32) for part in (seeds, stream, divmod(first, 2**32)))


def _choose(choices: Choices, row: jax.Array, word: jax.Array) -> jax.Array:
    """Bisect each row's cumulative probabilities."""

    def take(table: jax.Array, index: jax.Array) -> jax.Array:
        return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)

    entry, last = take(choices.first, row), take(choices.last, row)

    def narrow(entry: jax.Array, stride: jax.Array) -> tuple[jax.Array, None]:
        probe = jnp.minimum(entry + stride, last)
        return jnp.where(take(choices.threshold, probe) <= word, probe, entry), None

    entry, _ = lax.scan(narrow, entry, choices.strides, unroll=len(choices.strides) <= 4)
    return take(choices.outcome, entry)


@partial(jax.jit, static_argnames=("shape",))
def pick(
    seeds: jax.Array, stream: jax.Array, first: jax.Array, choices: Choices, shape: tuple[int, int]
) -> jax.Array:
    """Return [seed, *shape]: one draw for each episode, from a single distribution."""
    (word,) = _words(seeds, stream, first, shape[0] * shape[1], 1)
    return _choose(choices, jnp.zeros(word.shape, jnp.int32), word).reshape(-1, *shape)


@partial(jax.jit, static_argnames=("shape", "length"))
def walk(
    seeds: jax.Array,
    stream: jax.Array,
    first: jax.Array,
    tables: tuple[Choices, Choices, jax.Array],
    shape: tuple[int, int],
    length: int,
) -> tuple[jax.Array, jax.Array]:
    """Return a chain's states [seed, *shape, length + 1] and rewards [seed, *shape, length]."""
    start, transitions, rewards = tables
    words = _words(seeds, stream, first, shape[0] * shape[1], length + 1).reshape(length + 1, -1)

    def step(time: jax.Array, states: jax.Array) -> jax.Array:
        return states.at[time].set(_choose(transitions, states[time - 1], words[time]))

    states = jnp.zeros(words.shape, jnp.int32)
    states = states.at[0].set(_choose(start, states[0], words[0]))
    states = lax.fori_loop(1, length + 1, step, states).T.reshape(-1, *shape, length + 1)
    return states, rewards.at[states[..., :-1]].get(mode="promise_in_bounds")
