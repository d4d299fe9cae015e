"""Algorithm 1 as jitted loops: many updates, of many learners, for several seeds in one call."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from tdray.td.paths import Array, Batches, Paths
from tdray.td.structure import Method
from tdray.td.update import Basis, contract, row, rows, set_row, update, values_of


class Rates(NamedTuple):
    """Each [learner]."""

    step: Array  # learning rate / (B T)
    decay: Array  # None where no learner has any
    discount: Array


class Targets(NamedTuple):
    values: Array  # [state, learner], or [state, 1] where all share a discount
    weights: Array  # [2, state]: those of `value_error` and of `summed_error`


def _over_seeds(function: Callable[..., Any], wide: bool, *arguments: Any) -> Any:
    """A CPU is fastest with one seed in its cache at a time, and a GPU with all of them at once."""
    if jax.tree.leaves(arguments)[0].shape[0] == 1:
        result = function(*jax.tree.map(lambda part: part[0], arguments))
        return jax.tree.map(lambda part: part[None], result)
    if wide:
        return jax.vmap(function)(*arguments)
    return lax.map(lambda parts: function(*parts), arguments)


@partial(jax.jit, static_argnames=("method", "wide"), donate_argnames=("weights", "snapshots"))
def advance(
    method: Method,
    wide: bool,
    basis: Basis,
    catalogue: Paths | None,
    rates: Rates,
    weights: Array,
    snapshots: Array,
    batches: Batches,
    stops: Array,
    span: Array,
) -> tuple[Array, Array]:
    """Run updates, and keep the weights after update `stops[i]` in `snapshots[seed, i]`.

    `span` holds the update at which `batches` begin, the one that `weights` have reached, the one
    to reach, and the first and the last-but-one slots of `stops` that lie on the way.
    """
    origin, start, end, first_slot, end_slot = span

    def run(weights: Array, snapshots: Array, batches: Batches) -> tuple[Array, Array]:
        def step(done: Array, weights: Array) -> Array:
            paths, picks, support = jax.tree.map(lambda part: row(part, done - origin), batches)
            if paths is None:
                paths = jax.tree.map(lambda part: rows(part, picks), catalogue)
            rate = rates.step
            if rates.decay is not None:
                rate = rate * (done + 1).astype(rate.dtype) ** -rates.decay
            return update(method, basis, weights, paths, support, rate, rates.discount)

        def leg(slot: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            done, weights, snapshots = carry
            stop = jnp.where(slot < end_slot, row(stops, slot), end)
            weights = lax.fori_loop(done, stop, step, weights)
            return stop, weights, set_row(snapshots, slot, weights)

        # The last leg runs on to `end`, and writes to a slot that is filled later or is spare.
        _, weights, snapshots = lax.fori_loop(
            first_slot, end_slot + 1, leg, (start, weights, snapshots)
        )
        return weights, snapshots

    result: tuple[Array, Array] = _over_seeds(run, wide, weights, snapshots, batches)
    return result


@partial(jax.jit, static_argnames=("method", "wide"))
def measure(method: Method, wide: bool, basis: Basis, targets: Targets, snapshots: Array) -> Array:
    """[seed, slot, 2, learner]: `value_error` and `summed_error` (eq. 1.11)."""

    def errors(weights: Array) -> Array:
        squares = (values_of(method, basis, weights) - targets.values) ** 2
        return contract("ks,sl->kl", targets.weights, squares)

    def errors_at_once(stack: Array) -> Array:
        """One matrix product for all slots, where each alone would wait on memory."""
        values = contract("rln,sn->rls", stack, basis.entries)
        return contract("ks,rls->rkl", targets.weights, (values - targets.values.T) ** 2)

    shared = method not in (Method.DIAGONAL, Method.SPARSE) and basis.entries.ndim == 2
    each_seed = errors_at_once if shared else partial(lax.map, errors)
    return _over_seeds(each_seed, wide, snapshots[:, :-1])


@partial(jax.jit, static_argnames=("method",))
def learned_values(method: Method, basis: Basis, weights: Array) -> Array:
    """[seed, learner, state]"""
    return jax.vmap(lambda each: values_of(method, basis, each).T)(weights)
