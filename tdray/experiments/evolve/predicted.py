"""The score that TD's mean dynamics predict (eq. 2.10), differentiable in the features."""

from functools import lru_cache, partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tdray.core.arrays import Sparse
from tdray.experiments.evolve.objective import Objective
from tdray.tasks.base import Process
from tdray.td.grid import TDSetting
from tdray.td.precision import ROUNDING
from tdray.td.structure import padded_rows
from tdray.td.update import rows
from tdray.theory.dynamics import Bellman

TOLERANCE = 1e-3  # of the root of the score
UNROLLED_ENTRIES = 16  # of a sparse row, gathered in one pass


class PaddedRows(NamedTuple):
    """A sparse matrix whose rows are padded to one length. It multiplies by gathers alone."""

    columns: Any  # [entry, row]
    entries: Any  # [entry, row]

    @classmethod
    def of(cls, matrix: Sparse) -> Self:
        """Return a sparse matrix in this form."""
        entries, columns = padded_rows(matrix)
        return cls(columns.T, entries.T)

    def times(self, dense: Array) -> Array:
        """Return this matrix times a `dense` one."""

        def add(total: Array, entry: tuple[Array, Array]) -> tuple[Array, None]:
            return total + entry[1][:, None] * rows(dense, entry[0]), None

        return lax.scan(add, jnp.zeros_like(dense), tuple(self), unroll=UNROLLED_ENTRIES)[0]


class MeanUpdate(NamedTuple):
    """The mean update Psi^T (reward - L Psi w), with `Bellman`'s L, and the true values."""

    bellman: PaddedRows  # L
    transposed: PaddedRows
    reward: Any  # [state]
    true_value: Any  # [state]
    valid: Any  # [state]

    @classmethod
    def of(cls, process: Process, discount: float) -> Self:
        """Return the model of a process at a discount."""
        (bellman, reward), truth = Bellman.of(process, discount), process.true_value(discount)
        return cls(PaddedRows.of(bellman), PaddedRows.of(bellman.T), reward, truth, process.valid)


@jax.custom_vjp
def _bellman(model: MeanUpdate, features: Array) -> Array:
    """L Psi. Its own derivative would be a scatter, which is slow and not reproducible on a GPU."""
    return model.bellman.times(features)


_bellman.defvjp(
    lambda model, features: (model.bellman.times(features), model),
    lambda model, cotangent: (None, model.transposed.times(cotangent)),
)


def _by_squaring(step: Array, record: Array, updates: int) -> Array:
    """(I + step)^n applied to (0, 1) for each recorded n, in log(updates) products.

    The identity is kept apart, or float32 would round small steps away.
    """

    def double(carry: tuple[Array, Array], bit: Array) -> tuple[tuple[Array, Array], None]:
        step, weights = carry
        weights += (record >> bit & 1) * (step @ weights)
        return (2 * step + step @ step, weights), None

    first = jnp.zeros((len(step), len(record)), step.dtype).at[-1].set(1)
    top = updates.bit_length() - 1
    (step, weights), _ = lax.scan(double, (step, first), jnp.arange(top))
    return weights + (record >> top & 1) * (step @ weights)


def _by_stepping(step: Array, record: Array, updates: int, decay: float) -> Array:
    def update(weights: Array, number: Array) -> tuple[Array, Array]:
        return weights + number**-decay * (step @ weights), weights

    first = jnp.zeros(len(step), step.dtype).at[-1].set(1)
    _, path = lax.scan(update, first, jnp.arange(1, updates + 2, dtype=step.dtype))
    return path[record].T


def predicted_score(
    features: Array,
    model: MeanUpdate,
    goal: Objective,
    learning_rate: Any,
    decay: float,
    updates: int,
) -> Array:
    """Return the score of the mean weights' curve, for `features` [state, feature]."""
    with jax.default_matmul_precision("highest"):
        a = features.T @ _bellman(model, features)
        affine = jnp.column_stack([-a, model.reward @ features])
        step = learning_rate * jnp.pad(affine, ((0, 1), (0, 0)))  # acts on (w, 1)
        record = jnp.asarray(goal.updates)
        if decay:
            weights = _by_stepping(step, record, updates, decay)
        else:
            weights = _by_squaring(step, record, updates)
        errors = (features @ weights[:-1] - model.true_value[:, None]) ** 2
        return jnp.asarray(model.valid @ errors @ goal.weights)


@partial(jax.jit, static_argnames=("decay", "updates"))
def _score_and_gradient(
    vector: Array, function: Any, model: MeanUpdate, *given: Any, decay: float, updates: int
) -> tuple[Array, Array]:
    """The logarithm of the score and its gradient, in the precision of `model`."""

    def loss(vector: Array) -> Array:
        goal, rate = given
        features = function(vector).astype(model.reward.dtype)
        return jnp.log(predicted_score(features, model, goal, rate, decay, updates))

    score, gradient = jax.value_and_grad(loss)(vector)
    return score, gradient


@lru_cache(maxsize=4)
def _model(process: Process, discount: float, double: bool) -> Any:
    with jax.enable_x64(double):
        return jax.device_put(MeanUpdate.of(process, discount))


def slope(function: Any, process: Process, goal: Objective, td: TDSetting, vector: Any) -> Any:
    """Return the gradient of the score's logarithm, which stays moderate where the score explodes.

    It is taken again in float64 where the error is too small beside the values for float32.
    """
    first_error = process.valid @ process.true_value(td.discount) ** 2
    rounding = ROUNDING * np.sqrt(first_error) / (1 - td.discount)
    for double in (False, True):
        model = _model(process, td.discount, double)
        with jax.enable_x64(double):
            given = vector.astype(np.float32), function, model, goal, td.learning_rate
            score, gradient = _score_and_gradient(*given, decay=td.decay, updates=td.updates)
        if not rounding > TOLERANCE * np.exp(float(score) / 2):
            break
    return np.asarray(gradient)
