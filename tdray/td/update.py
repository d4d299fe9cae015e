"""One update of many learners, in each of its exact forms.

Weights are [state or feature, learner] for diagonal and sparse features, whose updates gather and
scatter whole rows, and [learner, feature] for dense ones. Those may be [2, learner, feature]: the
weights, and what rounding has left out of them.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from tdray.td import rowwise, stepwise
from tdray.td.cost import SUPPORT_BLOCK, by_state, step_lanes
from tdray.td.indexing import add_rows, row, rows, set_row
from tdray.td.paths import Paths, Support
from tdray.td.rules import Rates, Rule
from tdray.td.structure import UpdateForm

contract = partial(jnp.einsum, precision="highest")  # a GPU would otherwise round to TF32
FUSED_ENTRIES = 2**11  # below which XLA compiles sums of products into the loop around them
GATHERED_ENTRIES = 2**24  # above which sparse rows are read an entry at a time, to bound memory
FEW_STEPS = 512  # in an update, up to which a matrix product costs mostly its set-up


class Basis(NamedTuple):
    """`Structure` on the device. A population's entries are [state, learner, feature]."""

    entries: Array
    columns: Array | None = None


class Experience(NamedTuple):
    """The episodes of one update, with the rule and the rates by which they are learned from."""

    rule: Rule
    paths: Paths
    rates: Rates

    def credit(self, here: Array, ahead: Array) -> Array:
        """Return the rule's credit [episode, node, learner], from the values around each node."""
        return self.rule.credit(_td_errors(self.rates.leak, self.paths, here, ahead), self.rates)

    def credit_from_table(self, values: Array) -> Array:
        """Return `credit` from `values` [state, learner]."""
        states = self.paths.states
        return self.credit(rows(values, states[:, :-1]), rows(values, states[:, 1:]))

    def credit_by_state(self, values: Array) -> Array:
        """Return the sum of each state's credit, shaped as `values` [state, learner]."""
        sources = self.paths.states[:, :-1]
        return add_rows(jnp.zeros_like(values), sources, self.credit_from_table(values))


def rounded(weights: Array) -> Array:
    """Return dense weights without what rounding has left out of them, if they keep that."""
    return weights[0] if weights.ndim == 3 else weights


def values_of(basis: Basis, weights: Array, on_card: bool = False) -> Array:
    """Return the values [state, learner] of `weights`."""
    if basis.entries.ndim < 2:
        return weights
    if basis.columns is not None:
        return _read_sparse(basis.entries, basis.columns, weights, on_card)
    return _read(basis.entries, rounded(weights), on_card)


def _read_sparse(entries: Array, columns: Array, weights: Array, on_card: bool) -> Array:
    if on_card or entries.size * weights.shape[1] <= GATHERED_ENTRIES:
        return (entries[..., None] * rows(weights, columns)).sum(axis=1)

    def add(slot: Array, total: Array) -> Array:
        entry: Array
        entry, column = (lax.dynamic_index_in_dim(x, slot, 1, False) for x in (entries, columns))
        return total + entry[:, None] * rows(weights, column)

    zeros = jnp.zeros((len(entries), weights.shape[1]), weights.dtype)
    return jnp.asarray(lax.fori_loop(0, entries.shape[1], add, zeros))


def _read(features: Array, weights: Array, on_card: bool = False) -> Array:
    if features.ndim == 2 or len(weights) == 1:
        return contract("sn,ln->sl", features.reshape(len(features), -1), weights)
    products = features * weights
    if on_card or features.size < FUSED_ENTRIES:
        return products.sum(axis=-1)
    # As a matrix-vector product, this sum is three times faster on a CPU than as a reduction.
    sums = contract("mn,n->m", products.reshape(-1, weights.shape[1]), jnp.ones_like(weights[0]))
    return sums.reshape(len(features), -1)


def _write(features: Array, amounts: Array, on_card: bool = False) -> Array:
    if features.ndim == 2:
        return contract("sl,sn->ln", amounts, features)
    if on_card or features.size < FUSED_ENTRIES:
        return (amounts[..., None] * features).sum(axis=0)
    return contract("sl,sln->ln", amounts, features)


def _weighted(paths: Paths, here: Array, ahead: Array) -> tuple[Array, Array]:
    """For each node, the sums over its steps of V(s_t) and of V(s_t+1)."""
    if paths.steps is None:
        return here, ahead
    future = paths.moves[..., None] * ahead
    if paths.stays is not None:
        future += paths.stays[..., None] * here
    return paths.steps[..., None] * here, future


def _td_errors(leak: Array, paths: Paths, here: Array, ahead: Array) -> Array:
    """Eq. 1.10, summed over each node's steps."""
    present, future = _weighted(paths, here, ahead)
    return jnp.asarray(paths.rewards[..., None] + (future - present) - leak * future)


def update(
    form: UpdateForm,
    basis: Basis,
    weights: Array,
    experience: Experience,
    support: Support | None,
    on_card: bool,
) -> Array:
    """Return the weights after one update. A GPU fuses any gather with the sum that reads it."""
    (entries, columns), states, rate = basis, experience.paths.states, experience.rates.step
    sources = states[:, :-1]
    if form is UpdateForm.DIAGONAL:
        gain = entries if entries.ndim == 0 else rows(entries, sources)[..., None]
        return add_rows(weights, sources, gain * rate * experience.credit_from_table(weights))
    if columns is not None:
        visited = states.ravel()
        values = _read_sparse(rows(entries, visited), rows(columns, visited), weights, on_card)
        values = values.reshape(*states.shape, -1)
        credit = rate * experience.credit(values[:, :-1], values[:, 1:])
        amounts = rows(entries, sources)[..., None] * credit[:, :, None]
        return add_rows(weights, rows(columns, sources), amounts)
    whole, weights = weights, rounded(weights)
    if support is not None:
        change = _on_support(entries, weights, experience, support)
    elif form is UpdateForm.ALL_STATES:
        credit = experience.credit_by_state(_read(entries, weights, on_card))
        change = _write(entries, credit, on_card)
    elif form is UpdateForm.MOMENTS:
        change = _moment_step(entries, weights, experience)
    else:
        change = _step_by_step(entries, weights, experience, on_card)
    if whole.ndim == 2:
        return weights + rate[:, None] * change
    step = whole[1] + rate[:, None] * change  # Kahan's summation
    return jnp.stack([after := weights + step, step - (after - weights)])


def _step_by_step(features: Array, weights: Array, experience: Experience, on_card: bool) -> Array:
    features = rows(features, experience.paths.states.ravel())
    # Small products are up to a third faster with learners first. The barriers keep XLA from
    # folding the transposes back in.
    learners_first = features.ndim == 2 and len(weights) > 1 and len(features) <= FEW_STEPS
    learners_first &= not on_card
    if learners_first and len(features) >= features.shape[1]:
        values = lax.optimization_barrier(contract("ln,ns->ls", weights, features.T)).T
    else:
        values = _read(features, weights, on_card)
    values = values.reshape(*experience.paths.states.shape, -1)
    errors = experience.credit(values[:, :-1], values[:, 1:])
    # A zero for each last state lets both products share one gathered matrix.
    errors = jnp.pad(errors, ((0, 0), (0, 1), (0, 0))).reshape(len(features), -1)
    if learners_first:
        return contract("ls,sn->ln", lax.optimization_barrier(errors.T), features)
    return _write(features, errors, on_card)


def _moment_step(features: Array, weights: Array, experience: Experience) -> Array:
    """b - A w. The credit is linear in V, so it applies to the features as it does to values."""
    rule, paths, rates = experience
    here, ahead = rows(features, paths.states[:, :-1]), rows(features, paths.states[:, 1:])
    present, future = _weighted(paths, here, ahead)
    rewards = paths.rewards[..., None].astype(here.dtype)
    if rule.linear_in_discount:
        parts = jnp.concatenate([future - present, future, rewards], axis=-1)
        extended = [weights, -rates.leak[:, None] * weights, jnp.ones_like(weights[:, :1])]
    else:  # the learners differ in their rates alone
        parts = jnp.concatenate([future - present - rates.leak * future, rewards], axis=-1)
        extended = [weights, jnp.ones_like(weights[:, :1])]
    moments = contract("btm,btn->mn", rule.credit(parts, rates), here)
    return contract("lm,mn->ln", jnp.concatenate(extended, axis=1), moments)


def reads_by_state(features: Array, weights: Array) -> bool:
    """Return whether a support is read a state at a time, and not by matrix products."""
    return by_state(len(weights), weights.shape[1], population=features.ndim == 3)


def _on_support(features: Array, weights: Array, experience: Experience, support: Support) -> Array:
    """Only the states in use are read, so the cost follows this batch and not the widest one."""
    learners, lanes = len(weights), step_lanes(len(weights))
    rates = jax.tree.map(lambda each: _padded(each, learners, lanes), experience.rates)
    read, write = _read_in_blocks, _write_in_blocks
    if reads_by_state(features, weights):
        read, write = rowwise.read, rowwise.write
    values = read(
        features, weights, support, jnp.zeros((len(support.states), lanes), weights.dtype)
    )
    if experience.rule.one_step:
        credit = stepwise.errors_by_state(partial(_td_errors, rates.leak), experience.paths, values)
    else:
        credit = experience._replace(rates=rates).credit_by_state(values)
    return write(features, credit, support, jnp.zeros_like(weights))


def _padded(rates: Array, learners: int, lanes: int) -> Array:
    return jnp.pad(rates, (0, lanes - learners)) if rates.shape == (learners,) else rates


def _read_in_blocks(features: Array, weights: Array, support: Support, values: Array) -> Array:
    def read(block: Array, values: Array) -> Array:
        found = _read(
            rows(features, row(support.states.reshape(-1, SUPPORT_BLOCK), block)), weights
        )
        return set_row(values, block, jnp.pad(found, ((0, 0), (0, lanes - len(weights)))))

    lanes, count = values.shape[1], -(-support.used // SUPPORT_BLOCK)
    blocks: Array = lax.fori_loop(0, count, read, values.reshape(-1, SUPPORT_BLOCK, lanes))
    return blocks.reshape(values.shape)


def _write_in_blocks(features: Array, credit: Array, support: Support, total: Array) -> Array:
    def write(block: Array, total: Array) -> Array:
        states = row(support.states.reshape(-1, SUPPORT_BLOCK), block)
        amounts = row(credit.reshape(-1, SUPPORT_BLOCK, credit.shape[1]), block)
        return total + _write(rows(features, states), amounts[:, : len(total)])

    return jnp.asarray(lax.fori_loop(0, -(-support.used // SUPPORT_BLOCK), write, total))
