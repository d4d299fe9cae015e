"""Expected learning curves: the recursions for the weights' mean and covariance."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from tdray.core.arrays import Floats, Ints, Matrix
from tdray.tasks.linear import solve_sparse
from tdray.theory.dynamics import Dynamics
from tdray.theory.noise import Noise
from tdray.theory.strides import TOLERANCE, follow

DIVERGED = 1e30  # times the mean squared return
RESOLVED = 1e-8  # times the variance of returns: strides keep their relative accuracy so far
MAX_SWEEPS = 25
MEMORY = 6  # iterates
SETTLED = 0.003 * TOLERANCE  # or the strides would take what is left for their own error


class Prediction(NamedTuple):
    """Expected errors [learner, record], infinite once a learner has diverged."""

    mean_error: Floats  # of the mean weights
    noise_error: Floats  # what the weights' covariance adds

    @property
    def value_error(self) -> Floats:
        """Return the expected error: the sum of the two parts."""
        return self.mean_error + self.noise_error


def times(matrix: Matrix, stack: Floats) -> Floats:
    """Return `matrix` @ each matrix of a stack."""
    if sparse.issparse(matrix):
        return np.stack([matrix @ member for member in stack])
    return np.asarray(matrix @ stack)


def _anderson(images: Floats, residuals: Floats) -> Floats:
    """Of [learner, iterate, entry] images, the mixture with the least residual."""
    changes = residuals[:, :-1] - residuals[:, -1:]
    inverse = np.linalg.pinv(changes @ changes.mT, 1e-12, hermitian=True)
    shares = residuals[:, -1:] @ changes.mT @ inverse
    return np.asarray(images[:, -1] - (shares @ (images[:, :-1] - images[:, -1:]))[:, 0])


class _MomentRecursion:
    """A state is the mean m and then, with noise, the covariance M. With u = (m, 1):

    m += eta (b - A m)
    M += -eta (A M + M A^T) + eta^2 (A M A^T + noise(u u^T + M) / B)

    The mean is counted from `Dynamics.origin`, and b is the mean update there.
    """

    def __init__(
        self,
        dynamics: Dynamics,
        noise: Noise | None,
        settings: Floats,
        state: Floats | None,
        done: int,
    ) -> None:
        self.dynamics, self.noise, self.done = dynamics, noise, done
        self.rates: Floats
        self.rates, self.decays, self.batches = np.array(settings, float)
        self.alive, self.size = np.ones(len(self.rates), bool), dynamics.size
        self.start = np.zeros((len(self.rates), self.size * (1 + self.size if noise else 1)))
        self.start[:] = 0 if state is None else state
        self.start[:, : self.size] -= dynamics.origin
        self.b = dynamics.b - dynamics.A @ dynamics.origin
        _, _, power, variance = dynamics.process.scales(dynamics.discount)
        if state is not None or dynamics.base.any():  # the start may dwarf the returns
            power = np.fmax.reduce(self._errors(self.start).sum(axis=0), initial=power)
        self.most = DIVERGED * power
        self.least = RESOLVED * max(variance, RESOLVED * power) + np.finfo(float).tiny

    def _split(self, state: Floats) -> tuple[Floats, Floats]:
        rows = self.size if self.noise else 0
        return state[:, : self.size], state[:, self.size :].reshape(len(state), rows, self.size)

    def _rates(self, step: int) -> Floats:
        return np.asarray(self.rates * (self.done + step + 1.0) ** -self.decays)

    def _second_order(self, noise: Noise, mean: Floats, spread: Floats, a_spread: Floats) -> Floats:
        extended = np.column_stack([mean, np.ones(len(mean))])
        moment = extended[:, :, None] * extended[:, None]
        moment[:, :-1, :-1] += spread
        shaken: Floats = noise(moment) / self.batches[:, None, None]
        return times(self.dynamics.A, a_spread.mT) + shaken

    def change(self, step: int, state: Floats) -> Floats:
        mean, spread = self._split(state)
        a, rates = self.dynamics.A, self._rates(step)[:, None]
        moved = rates * (self.b - (a @ mean.T).T)
        if self.noise is None:
            return np.asarray(moved)
        a_spread = times(a, spread)
        half = (
            rates[:, None] / 2 * self._second_order(self.noise, mean, spread, a_spread) - a_spread
        )
        return np.hstack([moved, rates * (half + half.mT).reshape(len(state), -1)])

    def _settle_mean(self, shifts: Floats, targets: Floats) -> Floats:
        a = self.dynamics.A
        if not sparse.issparse(a):
            return np.array(list(map(self.dynamics.schur.solve, targets, shifts)))
        blocks = sparse.kron(sparse.eye_array(len(shifts)), a, format="csc")
        system = blocks + sparse.diags_array(np.repeat(shifts, self.size))
        return solve_sparse(system, targets.ravel()).reshape(targets.shape)

    def settle(self, step: int, shift: float, target: Floats, guess: Floats) -> Floats | None:
        live, rates = np.flatnonzero(self.alive), self._rates(step)
        if not len(live):
            return guess
        shifts = shift / rates[live]
        mean_target, spread_target = self._split(target[live] / rates[live, None])
        state = guess.copy()
        mean, spread = self._split(state)
        mean[live] = self._settle_mean(shifts, mean_target + self.b)
        if self.noise is None:
            return state
        # The terms in eta^2 are iterated on, which is slow near the largest stable rate unless
        # the iterates are mixed.
        size, gram = self.relative_size(state), self.dynamics.gram
        images: deque[Floats] = deque(maxlen=MEMORY)
        residuals: deque[Floats] = deque(maxlen=MEMORY)
        for _ in range(MAX_SWEEPS):
            a_spread = times(self.dynamics.A, spread)
            second = rates[:, None, None] * self._second_order(self.noise, mean, spread, a_spread)
            images.append(state.copy())
            self._split(images[-1])[1][live] = list(
                map(self.dynamics.schur.lyapunov, spread_target + second[live], shifts)
            )
            residuals.append(
                times(gram, self._split(images[-1] - state)[1]).reshape(len(state), -1)
            )
            if not np.isfinite(residuals[-1]).all():
                break
            leap = _anderson(np.stack(images, axis=1), np.stack(residuals, axis=1)) - state
            state += leap
            # One plain iterate can understate a slow mode's error many times over.
            if size(leap) <= SETTLED * (1 if len(images) > 1 else 0.1):
                return state
        return None

    def relative_size(self, state: Floats) -> Callable[[Floats], float]:
        mean_error, noise_error = self._errors(state)
        least, gram = self.least, self.dynamics.gram

        def size(deviation: Floats) -> float:
            mean, spread = self._split(deviation)
            squares = ((gram @ mean.T).T * mean).sum(axis=1) / (mean_error + noise_error + least)
            if self.noise:
                weighted = times(gram, spread) / (noise_error + least)[:, None, None]
                squares += (weighted * weighted.mT).sum(axis=(1, 2))
            return float(np.sqrt(np.nan_to_num(np.abs(squares), nan=np.inf).max()))

        return size

    def _errors(self, state: Floats) -> Floats:
        mean, spread = self._split(state)
        noise = np.maximum(self.dynamics.spread(spread), 0) if self.noise else np.zeros(len(state))
        return np.array([self.dynamics.error(mean + self.dynamics.origin), noise])

    def observe(self, state: Floats) -> Floats:
        errors = self._errors(state)
        bounded = errors.sum(axis=0) <= self.most
        return np.where(self.alive & bounded, errors, np.inf)

    def retire(self, state: Floats) -> Ints:
        stopped = np.flatnonzero(self.alive & np.isinf(self.observe(state)[0]))
        self.alive[stopped], self.rates[stopped] = False, 0
        return stopped


def predict_curves(
    dynamics: Dynamics,
    learning_rates: ArrayLike,
    record: ArrayLike,
    decays: ArrayLike = 0.0,
    batch_sizes: ArrayLike = 1,
    noise: Noise | None = None,
) -> Prediction:
    """Return the expected `value_error` after each update in `record`, in any order, from w = 0.

    Rates, decays and batch sizes broadcast to one axis of learners. Without `noise` this is the
    mean model: eq. 2.10, corrected.
    """
    settings = np.array(np.broadcast_arrays(np.ravel(learning_rates), decays, batch_sizes), float)
    return follow_moments(dynamics, noise, settings, record)[0]


def follow_moments(
    dynamics: Dynamics,
    noise: Noise | None,
    settings: Floats,
    record: ArrayLike,
    state: Floats | None = None,
    done: int = 0,
) -> tuple[Prediction, Floats | None]:
    """Return the expected errors at `record`, and the weights' moments at the last of them.

    `settings` has the rates, decays and batch sizes as rows. To go on from an earlier call's
    moments, pass them as `state` with the updates that are `done`; `record` counts from there.
    """
    updates, slots = np.unique(np.asarray(record, np.int64), return_inverse=True)
    if not len(updates) or updates[0] < 0:
        raise ValueError(f"record should hold updates from 0 on, not {record!r}")
    if not dynamics.size:
        shape = settings.shape[1], len(slots)
        return Prediction(np.full(shape, dynamics.initial_error), np.zeros(shape)), None
    with np.errstate(over="ignore", invalid="ignore"):  # divergence is an answer
        moments = _MomentRecursion(dynamics, noise, settings, state, done)
        errors, last = follow(moments, moments.start, updates)
    last[:, : dynamics.size] += dynamics.origin
    last[np.isinf(errors[-1, 0])] = np.nan
    return Prediction(*errors[slots].transpose(1, 2, 0)), last
