"""The Gaussian model's noise as the sum over t, t' of <z_t z_t'^T> <d_t^T W d_t'> / T^2.

These forms serve any trace, and on a chain they hold nothing of size N^4.
"""

from collections.abc import Callable

import numpy as np

from tdray.core.arrays import Floats
from tdray.td.rules import Trace
from tdray.theory.chain_moments import ChainMoments
from tdray.theory.dynamics import Dynamics
from tdray.theory.mean_update import accumulated
from tdray.theory.multi_step import episode_sides
from tdray.theory.span import dense


def on_chain(moments: ChainMoments, trace: Trace | None) -> Callable[[Floats], Floats]:
    """Return the map from one W to its noise, which costs about 4 T S N operations."""
    (psi, own, ahead), backward, surprise = moments.parts, moments.backward, moments.surprise
    chances = np.array(list(moments.distributions()))  # [step, state]
    length, following = len(chances), backward @ ahead
    later_psi, later_d = np.empty((length, *psi.shape)), np.empty((length, *own.shape))
    later_psi[0], later_d[0] = psi, own + following
    for lag in range(1, length):
        later_psi[lag], later_d[lag] = backward @ later_psi[lag - 1], backward @ later_d[lag - 1]
    early, late = np.triu_indices(length)

    def noise(second: Floats) -> Floats:
        from_own, from_ahead = own @ second, ahead @ second
        # [lag, state]: <d_t^T W d_t+lag>, given s_t.
        products = np.einsum("lsa,sa->ls", later_d, from_own)
        arriving = np.einsum("lsa,sa->sl", later_d[:-1], from_ahead)
        products[1:] += (backward @ arriving + surprise @ (later_d[:-1] @ second[-1]).T).T
        products[0] += np.vecdot(from_own, following) + backward @ np.vecdot(from_ahead, ahead)
        products[0] += 2 * surprise @ from_ahead[:, -1] + second[-1, -1] * moments.reward_variance
        pairs: Floats = np.empty((length, length))
        pairs[early, late] = pairs[late, early] = (chances @ products.T)[early, late - early]
        if trace is not None:  # from the times of the errors to those of the features
            pairs = accumulated(accumulated(pairs[::-1, ::-1], trace, 0), trace, 1)[::-1, ::-1]
        by_lag = np.zeros((length, length))
        by_lag[late - early, early] = pairs[early, late] / moments.length**2
        by_lag[0] /= 2
        half = psi.T @ np.einsum("ls,lsn->sn", by_lag @ chances, later_psi)
        return np.asarray(half + half.T)

    return noise


def on_episodes(dynamics: Dynamics, trace: Trace) -> Floats:
    """Return the noise's coefficients [i, a, j, b], from the reference episodes."""
    length, sides = dynamics.process.episode_length, list[Floats]()
    blocks = episode_sides(dynamics, trace, dynamics.origin_values, dense(dynamics.features))
    for *both, chances in blocks:
        flat = [np.sqrt(chances)[:, None] * each.reshape(len(chances), -1) for each in both]
        squares: list[Floats] = [each.T @ each for each in flat]
        sides = [a + b for a, b in zip(sides, squares, strict=True)] if sides else squares
    left, right = (each.reshape(length, -1, length, len(each) // length) for each in sides)
    return np.swapaxes(np.tensordot(left, right, ((0, 2), (0, 2))) / length**2, 1, 2)
