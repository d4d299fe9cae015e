"""An episode of online updates, w += rate delta_t z_t, for many learners.

An n-step update is made n steps late, in the order of the steps and from the weights of that
moment. So it is a one-step update whose reward is the n-step sum and whose next state is n ahead.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import jax.numpy as jnp
from jax import Array, lax

from tdray.td.paths import Paths
from tdray.td.rules import Rates
from tdray.td.structure import UpdateForm
from tdray.td.update import Basis, add_rows, contract, row, rows, set_row

BLOCK = 32  # steps

_Carried: TypeAlias = tuple[Array, Array | None]  # weights or TD errors, and their trace if any


class _Step(NamedTuple):
    """One step, or several along a first axis."""

    source: Array
    target: Array  # the state that it bootstraps from
    reward: Array
    goes_on: Array  # 0 if the target is terminal
    leak: Array  # 1 - the target's discount

    def difference(self, here: Array, ahead: Array) -> Array:
        """The TD error without the reward."""
        future = self.goes_on * ahead
        return (future - here) - self.leak * future


class _Episode:
    """The one episode of `paths`. Its steps after the end are never run."""

    def __init__(self, paths: Paths, rates: Rates) -> None:
        self._states, self._rewards, self._rates = paths.states[0], paths.rewards[0], rates
        self._moves = None if paths.moves is None else paths.moves[0]
        ends = paths.steps is not None
        self.length = paths.steps.sum().astype(jnp.int32) if ends else len(self._rewards)
        if rates.span is not None:  # these learners share their discount
            rewards, discount = self._rewards, 1 - rates.leak[0]

            def add(done: Array, carried: tuple[Array, Array]) -> tuple[Array, Array]:
                at = self.length - 1 - done
                total = row(rewards, at) + discount * carried[1]
                return set_row(carried[0], at, total), total

            empty = jnp.zeros(len(rewards) + 1, rewards.dtype)
            self._rewards = lax.fori_loop(0, self.length, add, (empty, empty[0]))[0]

    def at(self, time: Array) -> _Step:
        """The steps at `time`, with a last axis for the learners."""
        pick = rows if time.ndim else row
        reward, leak, until = pick(self._rewards, time)[..., None], self._rates.leak, time + 1
        if self._rates.span is not None:
            until = jnp.minimum(time + self._rates.span, self.length)
            leak = -jnp.expm1((until - time)[..., None] * jnp.log1p(-leak))
            reward -= (1 - leak) * pick(self._rewards, until)[..., None]
        goes_on = jnp.ones(()) if self._moves is None else pick(self._moves, until - 1)[..., None]
        return _Step(pick(self._states, time), pick(self._states, until), reward, goes_on, leak)


class _Features(NamedTuple):
    """Reads and changes tables [feature, learner] at some states."""

    entries: Array
    columns: Array | None

    def _gain(self, states: Array) -> Array:
        return self.entries if self.entries.ndim == 0 else rows(self.entries, states)[..., None]

    def read(self, table: Array, states: Array) -> Array:
        """The values [state, learner]."""
        if self.entries.ndim < 2:
            return rows(table, states)
        if self.columns is None:
            return contract("sn,nl->sl", rows(self.entries, states), table)
        return (
            rows(self.entries, states)[..., None] * rows(table, rows(self.columns, states))
        ).sum(1)

    def add(self, table: Array, states: Array, amounts: Array) -> Array:
        """`table` with each state's features added, times its `amounts` [state, learner]."""
        if self.entries.ndim < 2:
            return add_rows(table, states, self._gain(states) * amounts)
        if self.columns is None:
            return table + contract("sn,sl->nl", rows(self.entries, states), amounts)
        scaled = rows(self.entries, states)[..., None] * amounts[:, None]
        return add_rows(table, rows(self.columns, states), scaled)

    def overlaps(self, width: int, sources: Array, states: Array) -> Array:
        """[source, state]: psi . psi'"""
        if self.entries.ndim < 2:
            return self._gain(sources) * (sources[:, None] == states)
        if self.columns is None:
            return contract("jn,sn->js", rows(self.entries, sources), rows(self.entries, states))
        identity = jnp.eye(len(sources), dtype=self.entries.dtype)
        spread = self.add(jnp.zeros((width, len(sources)), identity.dtype), sources, identity)
        return self.read(spread, states).T


def online_update(
    form: UpdateForm, basis: Basis, weights: Array, paths: Paths, rates: Rates
) -> Array:
    """Return the weights, in the layout of `update`, after an episode of online updates."""
    episode, features = _Episode(paths, rates), _Features(*basis)
    by_rows = basis.entries.ndim < 2 or basis.columns is not None
    if form is UpdateForm.BLOCKS:
        learned = _in_blocks(features, weights if by_rows else weights.T, episode, rates)
        return learned if by_rows else learned.T
    if by_rows:
        return _by_rows(features, weights, episode, rates)
    return _dense(basis.entries, weights, episode, rates)


def _by_rows(features: _Features, weights: Array, episode: _Episode, rates: Rates) -> Array:
    """Step by step, for a table or sparse features."""

    def add(table: Array, state: Array, amounts: Array) -> Array:
        if features.entries.ndim == 2:
            return features.add(table, state[None], amounts[None])
        gain = features.entries if features.entries.ndim == 0 else row(features.entries, state)
        return set_row(table, state, row(table, state) + gain * amounts)

    def read(table: Array, state: Array) -> Array:
        sparse = features.entries.ndim == 2
        return features.read(table, state[None])[0] if sparse else row(table, state)

    def learn(time: Array, carried: _Carried) -> _Carried:
        (weights, trace), step = carried, episode.at(time)
        here, ahead = read(weights, step.source), read(weights, step.target)
        change = rates.step * (step.reward + step.difference(here, ahead))
        if trace is None or rates.trace is None:
            return add(weights, step.source, change), None
        trace = add(rates.trace * trace, step.source, jnp.ones_like(rates.trace))
        return weights + change * trace, trace

    return jnp.asarray(_run(learn, episode.length, weights, _no_trace(len(weights), rates)))


def _dense(features: Array, weights: Array, episode: _Episode, rates: Rates) -> Array:
    """Step by step. A population's `features` are [state, learner, feature]."""
    # The longer axis goes last, where it fills the CPU's vectors.
    learners_last = features.ndim == 2 and len(weights) > weights.shape[1]
    axis = 0 if learners_last else 1

    def psi(state: Array) -> Array:
        found = row(features, state)
        return found if features.ndim == 3 else jnp.expand_dims(found, 1 - axis)

    def each(numbers: Array) -> Array:
        return jnp.expand_dims(numbers, axis)

    def learn(time: Array, carried: _Carried) -> _Carried:
        (weights, trace), step = carried, episode.at(time)
        here, future = psi(step.source), step.goes_on * psi(step.target)
        error = step.reward + ((future - here - each(step.leak) * future) * weights).sum(axis)
        if trace is not None and rates.trace is not None:
            here = trace = each(rates.trace) * trace + here
        return weights + each(rates.step * error) * here, trace

    if learners_last:
        return jnp.asarray(
            _run(learn, episode.length, weights.T, _no_trace(weights.shape[1], rates)).T
        )
    trace = None
    if rates.trace is not None:
        trace = jnp.zeros_like(each(rates.trace) * psi(jnp.zeros((), jnp.int32)))
    return jnp.asarray(_run(learn, episode.length, weights, trace))


def _in_blocks(features: _Features, weights: Array, episode: _Episode, rates: Rates) -> Array:
    """A block of steps at a time, so that the weights are read and written once for all of them.

    Within a block an update changes the later TD errors through the overlaps of the features.
    """
    order, decay = jnp.arange(BLOCK), jnp.zeros(1) if rates.trace is None else rates.trace
    lags = (order - order[:, None])[..., None]
    reach = jnp.where(lags >= 0, decay ** jnp.maximum(lags, 0), 0)  # [step, later step, learner]

    def learn(number: Array, carried: _Carried) -> _Carried:
        (weights, trace), times = carried, number * BLOCK + order
        steps = episode.at(jnp.minimum(times, episode.length - 1))
        live, both = (times < episode.length)[:, None], jnp.append(steps.source, steps.target)

        def differences(values: Array) -> Array:
            return live * steps.difference(values[..., :BLOCK, :], values[..., BLOCK:, :])

        errors = live * steps.reward + differences(features.read(weights, both))
        # [step, later step, learner]: what the step's features, as weights, add to each error.
        effects = differences(features.overlaps(len(weights), steps.source, both)[..., None])
        traced = None if trace is None else differences(features.read(trace, both))

        def spread(at: Array, inner: _Carried) -> _Carried:
            (errors, traced), effect = inner, row(effects, at)
            if traced is not None:
                effect = traced = decay * traced + effect
            change = rates.step * row(errors, at) * effect
            return errors + jnp.where((order > at)[:, None], change, 0), traced

        errors = _run(spread, BLOCK - 1, errors, traced)
        if trace is None:
            return features.add(weights, steps.source, rates.step * errors), None
        credit = rates.step * (reach * errors).sum(axis=1)
        weights = features.add(weights + decay * credit[0] * trace, steps.source, credit)
        return weights, features.add(decay * reach[0, -1] * trace, steps.source, reach[:, -1])

    blocks = -(-episode.length // BLOCK)
    return _run(learn, blocks, weights, _no_trace(len(weights), rates))


def _no_trace(width: int, rates: Rates) -> Array | None:
    """The trace [feature, learner or 1] at an episode's start, for a rule that has one."""
    return None if rates.trace is None else jnp.zeros((width, len(rates.trace)), rates.step.dtype)


def _run(
    step: Callable[[Array, _Carried], _Carried],
    count: Array | int,
    first: Array,
    trace: Array | None,
) -> Array:
    last: Array = lax.fori_loop(jnp.int32(0), jnp.int32(count), step, (first, trace))[0]
    return last
