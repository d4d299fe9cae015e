"""One TD update (eq. 1.15) of many learners, in each of its exact forms.

Weights are [state or feature, learner] for diagonal and sparse features, whose updates gather and
scatter whole rows, and [learner, feature] for dense ones.
"""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax

from tdray.td.paths import Array, Paths, Support
from tdray.td.structure import UpdateForm

contract = partial(jnp.einsum, precision="highest")  # a GPU would otherwise round to TF32
FUSED_ENTRIES = 2**11  # below which XLA compiles sums of products into the loop around them
GATHERED_ENTRIES = 2**24  # above which sparse rows are read an entry at a time, to bound memory
FEW_STEPS = 512  # in an update, up to which a matrix product costs mostly its set-up


class Basis(NamedTuple):
    """`Structure` on the device. A population's entries are [state, learner, feature]."""

    entries: Array
    columns: Array = None


def rows(table: Array, index: Array) -> Array:
    return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def row(table: Array, index: Array) -> Array:
    return lax.dynamic_index_in_dim(table, index, keepdims=False, allow_negative_indices=False)


def set_row(table: Array, index: Array, value: Array) -> Array:
    return lax.dynamic_update_index_in_dim(table, value, index, 0, allow_negative_indices=False)


def _add_rows(table: Array, index: Array, amounts: Array) -> Array:
    flat = amounts.reshape(-1, amounts.shape[-1])
    return table.at[index.ravel()].add(flat, mode="promise_in_bounds", wrap_negative_indices=False)


def values_of(method: UpdateForm, basis: Basis, weights: Array) -> Array:
    """[state, learner]"""
    if method is UpdateForm.DIAGONAL:
        return weights
    if method is UpdateForm.SPARSE:
        return _read_sparse(basis, weights)
    return _read(basis.entries, weights)


def _read_sparse(basis: Basis, weights: Array) -> Array:
    if basis.entries.size * weights.shape[1] <= GATHERED_ENTRIES:
        return (basis.entries[..., None] * rows(weights, basis.columns)).sum(axis=1)

    def add(slot: Array, total: Array) -> Array:
        entries, columns = (lax.dynamic_index_in_dim(part, slot, 1, False) for part in basis)
        return total + entries[:, None] * rows(weights, columns)

    zeros = jnp.zeros((len(basis.entries), weights.shape[1]), weights.dtype)
    return lax.fori_loop(0, basis.entries.shape[1], add, zeros)


def _read(features: Array, weights: Array) -> Array:
    if features.ndim == 2 or len(weights) == 1:
        return contract("sn,ln->sl", features.reshape(len(features), -1), weights)
    products = features * weights
    if features.size < FUSED_ENTRIES:
        return products.sum(axis=-1)
    # As a matrix-vector product, this sum is three times faster on a CPU than as a reduction.
    sums = contract("mn,n->m", products.reshape(-1, weights.shape[1]), jnp.ones_like(weights[0]))
    return sums.reshape(len(features), -1)


def _write(features: Array, amounts: Array) -> Array:
    if features.ndim == 2:
        return contract("sl,sn->ln", amounts, features)
    if features.size < FUSED_ENTRIES:
        return (amounts[..., None] * features).sum(axis=0)
    return contract("sl,sln->ln", amounts, features)


def _td_errors(paths: Paths, here: Array, ahead: Array, leak: Array) -> Array:
    """Eq. 1.10, [episode, node, learner]."""
    present, future = _weighted(paths, here, ahead)
    return paths.rewards[..., None] + (future - present) - leak * future


def _weighted(paths: Paths, here: Array, ahead: Array) -> tuple[Array, Array]:
    """For each node, the sums over its steps of V(s_t) and of V(s_t+1)."""
    if paths.steps is None:
        return here, ahead
    future = paths.moves[..., None] * ahead
    if paths.stays is not None:
        future += paths.stays[..., None] * here
    return paths.steps[..., None] * here, future


def _errors_from_table(paths: Paths, values: Array, leak: Array) -> Array:
    here, ahead = rows(values, paths.states[:, :-1]), rows(values, paths.states[:, 1:])
    return _td_errors(paths, here, ahead, leak)


def _errors_by_state(paths: Paths, values: Array, leak: Array) -> Array:
    errors = _errors_from_table(paths, values, leak)
    return _add_rows(jnp.zeros_like(values), paths.states[:, :-1], errors)


def update(
    method: UpdateForm,
    basis: Basis,
    weights: Array,
    paths: Paths,
    support: Support | None,
    rate: Array,
    leak: Array,
) -> Array:
    """The next weights. `rate`, already divided by B T, and `leak`, 1 - discount, are [learner]."""
    sources = paths.states[:, :-1]
    if method is UpdateForm.DIAGONAL:
        gain = basis.entries if basis.entries.ndim == 0 else rows(basis.entries, sources)[..., None]
        errors = _errors_from_table(paths, weights, leak)
        return _add_rows(weights, sources, gain * rate * errors)
    if method is UpdateForm.SPARSE:
        visited = Basis(*(rows(part, paths.states.ravel()) for part in basis))
        values = values_of(method, visited, weights).reshape(*paths.states.shape, -1)
        errors = rate * _td_errors(paths, values[:, :-1], values[:, 1:], leak)
        amounts = rows(basis.entries, sources)[..., None] * errors[:, :, None]
        return _add_rows(weights, rows(basis.columns, sources), amounts)
    if method is UpdateForm.SUPPORT:
        assert support is not None
        return _update_on_support(basis.entries, weights, paths, support, rate, leak)
    if method is UpdateForm.ALL_STATES:
        errors = _errors_by_state(paths, _read(basis.entries, weights), leak)
        return weights + rate[:, None] * _write(basis.entries, errors)
    if method is UpdateForm.MOMENTS:
        return weights + rate[:, None] * _moment_step(basis.entries, weights, paths, leak)
    return weights + rate[:, None] * _step_by_step(basis.entries, weights, paths, leak)


def _step_by_step(features: Array, weights: Array, paths: Paths, leak: Array) -> Array:
    features = rows(features, paths.states.ravel())
    # Small products are up to a third faster with learners first. The barriers keep XLA from
    # folding the transposes back in.
    learners_first = features.ndim == 2 and len(weights) > 1 and len(features) <= FEW_STEPS
    if learners_first and len(features) >= features.shape[1]:
        values = lax.optimization_barrier(contract("ln,ns->ls", weights, features.T)).T
    else:
        values = _read(features, weights)
    values = values.reshape(*paths.states.shape, -1)
    errors = _td_errors(paths, values[:, :-1], values[:, 1:], leak)
    # A zero for each last state lets both products share one gathered matrix.
    errors = jnp.pad(errors, ((0, 0), (0, 1), (0, 0))).reshape(len(features), -1)
    if learners_first:
        return contract("ls,sn->ln", lax.optimization_barrier(errors.T), features)
    return _write(features, errors)


def _moment_step(features: Array, weights: Array, paths: Paths, leak: Array) -> Array:
    """b - A w. The TD error is linear in V, so it applies to the features as it does to values."""
    here, ahead = rows(features, paths.states[:, :-1]), rows(features, paths.states[:, 1:])
    present, future = _weighted(paths, here, ahead)
    rewards = paths.rewards[..., None].astype(here.dtype)
    parts = jnp.concatenate([future - present, future, rewards], axis=-1)
    extended = [weights, -leak[:, None] * weights, jnp.ones_like(weights[:, :1])]
    moments = contract("btm,btn->mn", parts, here)
    return contract("lm,mn->ln", jnp.concatenate(extended, axis=1), moments)


def _update_on_support(
    features: Array, weights: Array, paths: Paths, support: Support, rate: Array, leak: Array
) -> Array:
    """Block by block, so that the cost follows this batch's support and not the widest possible."""

    def read(block: Array, values: Array) -> Array:
        return set_row(values, block, _read(rows(features, row(support.states, block)), weights))

    empty = jnp.zeros((*support.states.shape, len(weights)), weights.dtype)
    values = lax.fori_loop(0, support.blocks, read, empty)
    errors = _errors_by_state(paths, values.reshape(-1, len(weights)), leak)
    errors = errors.reshape(values.shape)

    def write(block: Array, total: Array) -> Array:
        states, amounts = row(support.states, block), row(errors, block)
        if features.ndim == 2:
            return total + _write(rows(features, states), amounts)
        # Unrolled, XLA fuses this into one vectorised pass that copies no rows.
        terms = (amounts[i, :, None] * row(features, states[i]) for i in range(len(states)))
        return total + sum(terms)

    return weights + rate[:, None] * lax.fori_loop(
        0, support.blocks, write, jnp.zeros_like(weights)
    )
