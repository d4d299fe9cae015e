"""Algorithm 1 as loops for a core: many updates, of many learners, for several seeds a call."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from tdray.core.loops import VECTORISED_ROWS, as_one_kernel
from tdray.td import listed
from tdray.td.indexing import row, rows, set_row
from tdray.td.online import online_update
from tdray.td.paths import Batches, Paths
from tdray.td.rules import Rates, Rule
from tdray.td.structure import UpdateForm
from tdray.td.update import Basis, Experience, contract, reads_by_state, rounded, update, values_of

T = TypeVar("T")


class Program(NamedTuple):
    """What a compiled kernel is specialised to."""

    rule: Rule
    form: UpdateForm
    seeds_together: bool
    on_card: bool = False


class Targets(NamedTuple):
    """An `ErrorMeasure` on the device."""

    values: Array  # [row, learner], or [row, 1] where all share a discount
    weights: Array  # [2, row]


class Constants(NamedTuple):
    """What stays the same over all the calls of a run."""

    basis: Basis
    catalogue: Paths | None
    rates: Rates
    targets: Targets | None  # None to keep the weights as snapshots, and `measure` them later


class Carry(NamedTuple):
    """What a call carries forward. The first axis is the seed."""

    weights: Array
    snapshots: Array  # [seed, slot, ...]: the errors [2, learner], or the weights


class Stretch(NamedTuple):
    """The updates that one call is to run: their episodes, and where to take snapshots."""

    batches: Batches
    stops: Array  # [slot]: the update after which each snapshot is taken
    # The update at which `batches` begin, the one that the weights have reached, the one to
    # reach, and the first slot on the way and the first beyond it. One array is one transfer.
    bounds: Array


def over_seeds(function: Callable[..., T], together: bool, *arguments: Any) -> T:
    """Return `function` of each seed's `arguments`.

    One seed at a time stays in a CPU's cache. A GPU, or a tiny update, wants them `together`.
    """
    result: T
    if jax.tree.leaves(arguments)[0].shape[0] == 1:
        result = function(*jax.tree.map(lambda part: part[0], arguments))
        result = jax.tree.map(lambda part: part[None], result)
    elif together:
        result = jax.vmap(function)(*arguments)
    else:
        result = lax.map(lambda parts: function(*parts), arguments)
    return result


def one_update(
    program: Program,
    constants: Constants,
    batches: Batches,
    origin: Array,
    done: Array,
    weights: Array,
) -> Array:
    """Return one seed's weights after the update that follows `done` others."""
    (rule, form, _, on_card), (basis, catalogue, rates, _) = program, constants
    paths, picks, support = jax.tree.map(lambda part: row(part, done - origin), batches)
    if paths is None:
        paths = jax.tree.map(lambda part: rows(part, picks), catalogue)
    if rule.online:
        return online_update(form, basis, weights, paths, rates.at(done), on_card)
    return update(form, basis, weights, Experience(rule, paths, rates.at(done)), support, on_card)


def _updates(
    program: Program,
    constants: Constants,
    batches: Batches,
    origin: Array,
    start: Array,
    end: Array,
    weights: Array,
) -> Array:
    """One seed's weights after going from update `start` to `end`."""
    (basis, catalogue, rates, _), picks = constants, batches.picks
    one_step = program.rule.one_step
    tabular = one_step and program.form is UpdateForm.DIAGONAL
    if tabular and catalogue is not None and listed.suits(catalogue, weights):
        return listed.run_listed(
            basis.entries, catalogue, rates, picks, origin, start, end, weights
        )
    step = partial(one_update, program, constants, batches, origin)
    loop: Callable[[Array], Array] = partial(lax.fori_loop, start, end, step)
    on_support = one_step and program.form is UpdateForm.SUPPORT
    if on_support and reads_by_state(basis.entries, rounded(weights)):
        loop = as_one_kernel(loop, inline=True)  # it holds no scatter and no matrix product
    return loop(weights)


def errors_of(values: Array, targets: Targets) -> Array:
    """Return the errors [2, learner] of `values` [row, learner]."""
    return contract("ks,sl->kl", targets.weights, (values - targets.values) ** 2)


@partial(
    jax.jit, static_argnames="program", donate_argnames="carried", compiler_options=VECTORISED_ROWS
)
def advance(program: Program, constants: Constants, carried: Carry, stretch: Stretch) -> Carry:
    """Return the weights at the end of a stretch, and the snapshots with its own filled in."""
    basis, targets = constants.basis, constants.targets
    origin, start, end, first_slot, end_slot = stretch.bounds

    def run(carried: Carry, batches: Batches) -> Carry:
        def snapshot(weights: Array) -> Array:
            return (
                rounded(weights)
                if targets is None
                else errors_of(values_of(basis, weights), targets)
            )

        def to_stop(slot: Array, carry: tuple[Array, Carry]) -> tuple[Array, Carry]:
            done, (weights, snapshots) = carry
            stop = jnp.where(slot < end_slot, row(stretch.stops, slot), end)
            weights = _updates(program, constants, batches, origin, done, stop, weights)
            snapshots = lax.cond(
                slot < end_slot,
                lambda: set_row(snapshots, slot, snapshot(weights)),
                lambda: snapshots,
            )
            return stop, Carry(weights, snapshots)

        # One more round runs on to `end`, so that the update is compiled only once.
        _, carried = lax.fori_loop(first_slot, end_slot + 1, to_stop, (start, carried))
        return carried

    return over_seeds(run, program.seeds_together, carried, stretch.batches)


@jax.jit
def measure(features: Array, targets: Targets, snapshots: Array) -> Array:
    """Return the errors [seed, slot, 2, learner] of kept weights, in one product for all slots."""

    def errors(weights: Array) -> Array:
        values = contract("rln,sn->rls", weights, features)
        return contract("ks,rls->rkl", targets.weights, (values - targets.values.T) ** 2)

    return over_seeds(errors, False, snapshots)


@jax.jit
def learned_values(basis: Basis, weights: Array) -> Array:
    """Return the values [seed, learner, state] of weights in the kernel's layout."""
    return jax.vmap(lambda each: values_of(basis, each).T)(weights)
