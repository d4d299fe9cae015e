"""Algorithm 1 as jitted loops: many updates, of many learners, for several seeds in one call."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from tdray.td.paths import Array, Batches, Paths
from tdray.td.structure import UpdateForm
from tdray.td.update import Basis, contract, row, rows, set_row, update, values_of


class Rates(NamedTuple):
    """Each [learner]."""

    step: Array  # learning rate / (B T)
    decay: Array  # None where no learner has any
    leak: Array  # 1 - discount, which keeps its digits where a discount near 1 would not


class Targets(NamedTuple):
    """An `ErrorMeasure` on the device."""

    values: Array  # [row, learner], or [row, 1] where all share a discount
    weights: Array  # [2, row]


def _over_seeds(function: Callable[..., Any], together: bool, *arguments: Any) -> Any:
    """One seed at a time stays in a CPU's cache. A GPU, or a tiny update, wants them together."""
    if jax.tree.leaves(arguments)[0].shape[0] == 1:
        result = function(*jax.tree.map(lambda part: part[0], arguments))
        return jax.tree.map(lambda part: part[None], result)
    if together:
        return jax.vmap(function)(*arguments)
    return lax.map(lambda parts: function(*parts), arguments)


@partial(jax.jit, static_argnames=("method", "together"), donate_argnames=("weights", "snapshots"))
def advance(
    method: UpdateForm,
    together: bool,
    basis: Basis,
    catalogue: Paths | None,
    rates: Rates,
    targets: Targets | None,
    weights: Array,
    snapshots: Array,
    batches: Batches,
    stops: Array,
    span: Array,
) -> tuple[Array, Array]:
    """Run updates, and fill `snapshots[seed, i]` after update `stops[i]`.

    A snapshot is the errors, [2, learner], or without `targets` the weights, to `measure` later.
    `span` holds the update at which `batches` begin, the one that `weights` have reached, the one
    to reach, and the first slot of `stops` on the way and the first beyond it.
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
            return update(method, basis, weights, paths, support, rate, rates.leak)

        def snapshot(weights: Array) -> Array:
            if targets is None:
                return weights
            squares = (values_of(method, basis, weights) - targets.values) ** 2
            return contract("ks,sl->kl", targets.weights, squares)

        def leg(slot: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            done, weights, snapshots = carry
            stop = jnp.where(slot < end_slot, row(stops, slot), end)
            weights = lax.fori_loop(done, stop, step, weights)
            snapshots = lax.cond(
                slot < end_slot,
                lambda: set_row(snapshots, slot, snapshot(weights)),
                lambda: snapshots,
            )
            return stop, weights, snapshots

        # One more leg runs on to `end`, so that the update is compiled only once.
        _, weights, snapshots = lax.fori_loop(
            first_slot, end_slot + 1, leg, (start, weights, snapshots)
        )
        return weights, snapshots

    result: tuple[Array, Array] = _over_seeds(run, together, weights, snapshots, batches)
    return result


@partial(jax.jit, static_argnames=("together",))
def measure(together: bool, features: Array, targets: Targets, snapshots: Array) -> Array:
    """[seed, slot, 2, learner]. One product serves all slots, where each would wait on memory."""

    def errors(weights: Array) -> Array:
        values = contract("rln,sn->rls", weights, features)
        return contract("ks,rls->rkl", targets.weights, (values - targets.values.T) ** 2)

    return _over_seeds(errors, together, snapshots)


@partial(jax.jit, static_argnames=("method",))
def learned_values(method: UpdateForm, basis: Basis, weights: Array) -> Array:
    """[seed, learner, state]"""
    return jax.vmap(lambda each: values_of(method, basis, each).T)(weights)
