"""Where learning at a constant rate ends up, and the largest rate at which it does.

The weights' covariance about w_TD settles where L(M) = eta (Q(M) + C / B), with
L(M) = A M + M A^T, Q(M) = A M A^T + noise(M) / B, and C the covariance of an update at w_TD.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from tdray.core.arrays import Floats
from tdray.theory.dynamics import Dynamics
from tdray.theory.noise import Noise, update_covariance

MAX_ITERATIONS = 80
TOLERANCE = 1e-6
ROUNDING = 1e-14  # of the largest eigenvalue


def mean_stable_rate(dynamics: Dynamics) -> float:
    """Return the rate above which the mean weights diverge. It is 0 if they do at every rate.

    NaN where rounding alone could have put an eigenvalue on the unstable side.
    """
    if not dynamics.size:
        return np.inf
    real, imaginary = dynamics.schur.eigenvalues.T
    if real.min() <= 0:
        return 0.0 if real.min() <= -ROUNDING * np.hypot(real, imaginary).max() else np.nan
    return float((2 * real / (real**2 + imaginary**2)).min())


def small_rate_covariance(dynamics: Dynamics) -> Floats:
    """Return M over eta / B, as eta goes to 0. Some rate must be stable."""
    assert dynamics.fixed_point is not None
    weights = dynamics.fixed_point - dynamics.origin
    return dynamics.schur.lyapunov(update_covariance(dynamics, weights))


def _feedback(dynamics: Dynamics, noise: Noise, batch_size: int) -> Callable[[Floats], Floats]:
    """L^-1 Q, which keeps matrices positive, so that its largest eigenvalue is real."""

    def feedback(spread: Floats) -> Floats:
        shaken = noise(np.pad(spread, (0, 1))[None])[0] / batch_size
        return dynamics.schur.lyapunov(dynamics.A @ (dynamics.A @ spread).T + shaken)

    return feedback


def _arnoldi(
    operator: Callable[[Floats], Floats], start: Floats
) -> Iterator[tuple[Floats, Floats, float]]:
    """Ever larger orthonormal bases, the operator within each, and what leaks out of it."""
    basis = np.zeros((MAX_ITERATIONS + 1, *start.shape))
    within = np.zeros((MAX_ITERATIONS + 1, MAX_ITERATIONS))
    basis[0] = start / np.linalg.norm(start)
    for count in range(1, MAX_ITERATIONS + 1):
        image = operator(basis[count - 1])
        for _ in range(2):  # once leaves rounding errors
            overlaps = np.tensordot(basis[:count], image, 2)
            image = image - np.tensordot(overlaps, basis[:count], 1)
            within[:count, count - 1] += overlaps
        within[count, count - 1] = leak = float(np.linalg.norm(image))
        yield basis[:count], within[:count, :count], leak
        basis[count] = image / leak
    raise ArithmeticError(f"the weights' covariance did not converge in {MAX_ITERATIONS} steps")


def stable_rate(dynamics: Dynamics, noise: Noise, batch_size: int) -> float:
    """Return the rate above which the expected error grows without bound: mean-square stability.

    NaN where that cannot be found. With little noise, errors that only travel along a task's
    direction grow for hundreds of steps before they fade, and hide the eigenvalue.
    """
    limit = mean_stable_rate(dynamics)
    if not 0 < limit < np.inf:
        return limit
    with suppress(ArithmeticError):
        feedback = _feedback(dynamics, noise, batch_size)
        for _, within, leak in _arnoldi(feedback, np.eye(dynamics.size)):
            values, vectors = np.linalg.eig(within)
            top = np.argmax(values.real)
            if leak * abs(vectors[-1, top]) <= 100 * TOLERANCE * values[top].real:
                return min(float(1 / values[top].real), limit)
    return np.nan


def plateau_noise(
    dynamics: Dynamics, noise: Noise, small_rate: Floats, batch_size: int, learning_rates: ArrayLike
) -> Floats:
    """Return the plateau less the floor, given `small_rate_covariance`; NaN at an unstable rate.

    The rates differ by a shift of one linear system, so one Krylov space serves them all.
    """
    rates, scale = np.ravel(learning_rates), np.linalg.norm(small_rate)
    if not scale or not len(rates):
        return np.zeros(len(rates))
    for basis, within, leak in _arnoldi(_feedback(dynamics, noise, batch_size), small_rate):
        identity = np.eye(len(basis))
        mixtures = np.array([np.linalg.solve(identity - r * within, identity[0]) for r in rates])
        if (leak * np.abs(rates * mixtures[:, -1]) <= TOLERANCE).all():
            break
    stable = rates * np.linalg.eigvals(within).real.max() < 1
    return np.where(
        stable, scale * rates / batch_size * (mixtures @ dynamics.spread(basis)), np.nan
    )
