"""The expected update of an episode, b - A w, for every rule that learns by episode."""

from collections.abc import Iterator
from itertools import accumulate, chain, islice, repeat
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from tdray.core.arrays import Floats, Matrix, Sparse, blocks
from tdray.tasks.base import Episodes, Process
from tdray.tasks.chain import ChainProcess
from tdray.td.rules import Trace
from tdray.theory.span import dense, row_blocks

DENSE_SHARE = 0.08  # of non-zero transitions, above which a dense product is faster


class Bellman(NamedTuple):
    """The mean update by state: under values V, the expected credit is reward - operator V."""

    operator: Matrix  # [state, state]
    reward: Floats  # [state]

    @classmethod
    def of(cls, process: Process, discount: float, trace: Trace | None = None) -> Self:
        """Return a rule's. TD(0)'s is sparse: occupancy - discount x moves. Others are dense."""
        occupancy, moves, reward = process.flow
        if trace is not None:
            return cls(*_traced(process, np.eye(len(reward)), discount, trace))
        return cls(sparse.csr_array(sparse.diags_array(occupancy) - discount * moves), reward)

    def project(self, features: Matrix) -> tuple[Matrix, Floats]:
        """Return A = Psi^T operator Psi and b = Psi^T reward, for `features` [state, feature]."""
        if sparse.issparse(features) or len(parts := [*row_blocks(features)]) == 1:
            return features.T @ (self.operator @ features), features.T @ self.reward
        features = np.ascontiguousarray(features)
        total = sum(features[rows].T @ (self.operator[rows] @ features) for rows in parts)
        return total, features.T @ self.reward


def mean_update(
    process: Process, features: Matrix, discount: float, trace: Trace | None, base: Floats
) -> tuple[Matrix, Floats]:
    """Return A and b, where the values are `base` [state] + `features` w."""
    if trace is None:
        operator, reward = Bellman.of(process, discount)
        return Bellman(operator, reward - operator @ base).project(features)
    by_state, b = _traced(process, dense(features), discount, trace)
    return by_state @ features, b - by_state @ base


def _traced(process: Process, psi: Floats, discount: float, trace: Trace) -> tuple[Floats, Floats]:
    """<z_t (e(s_t) - discount e(s_t+1))^T> [feature, state] and <z_t r_t>, as means over steps."""
    if isinstance(process, ChainProcess):
        forward, length = quickest(process.chain.continuing.T), process.episode_length
        lags = trace.weights(sum(1 for _ in process.distributions()))
        # A trace that is k steps old at most began in the first T - k steps. Horner's scheme.
        elapsed = accumulate(chain(process.distributions(), repeat(np.zeros(len(psi)))))
        traces: Floats = np.zeros(psi.shape)
        for weight, visits in zip(
            lags[::-1], islice(elapsed, length - len(lags), None), strict=False
        ):
            traces = forward @ traces + weight / length * visits[:, None] * psi
        return (traces - discount * (forward @ traces)).T, traces.T @ process.chain.rewards
    by_state, b = np.zeros((len(psi) + 1, psi.shape[1])), np.zeros(psi.shape[1])
    for (states, rewards, live), chances, traces in episode_traces(process, psi, trace):
        shares = (chances[:, None] * live).ravel() / process.episode_length
        traces, steps = traces.reshape(len(shares), -1), np.arange(len(shares))
        for ends, sign in ((states[:, :-1], 1), (states[:, 1:], -discount)):
            shape = len(by_state), len(shares)
            by_state += sparse.csr_array((sign * shares, (ends.ravel(), steps)), shape) @ traces
        b += (shares * rewards.ravel()) @ traces
    return by_state[:-1].T, b


def episode_traces(
    process: Process, psi: Floats, trace: Trace
) -> Iterator[tuple[Episodes, Floats, Floats]]:
    """Yield blocks of the reference episodes, their chances, and z [episode, step, feature]."""
    episodes, chances = process.reference()
    padded = np.vstack([psi, np.zeros(psi.shape[1])])
    for some in blocks(len(chances), process.episode_length * (psi.shape[1] + 1)):
        block = Episodes._make(part[some] for part in episodes)
        seen = padded[block.states[:, :-1]] * block.live[..., None]
        yield block, chances[some], accumulated(seen, trace, axis=1)


def accumulated(terms: Floats, trace: Trace, axis: int) -> Floats:
    """Return, at each place t along `axis`, the sum over k of the trace's weight x terms[t - k]."""
    from scipy.signal import lfilter  # slow to import

    sums = np.moveaxis(lfilter([1], [1, -trace.decay], terms, axis), axis, 0)
    if trace.span is not None:
        sums[trace.span :] -= trace.decay**trace.span * sums[: -trace.span]
    return np.asarray(np.moveaxis(sums, 0, axis))


def quickest(matrix: Sparse) -> Matrix:
    """Return a square matrix as dense or as CSR, whichever multiplies faster."""
    full = matrix.nnz > DENSE_SHARE * matrix.shape[0] ** 2
    return matrix.toarray() if full else sparse.csr_array(matrix)
