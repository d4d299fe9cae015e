"""Second moments of an episode's update under TD(lambda) or n-step TD.

G is then the mean of z_t d_t^T, where the trace z_t is a weighted sum of the features so far.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from tdray.core.arrays import BLOCK_ENTRIES, Floats, Matrix
from tdray.tasks.chain import ChainProcess
from tdray.td.rules import Trace
from tdray.theory.dynamics import Dynamics
from tdray.theory.mean_update import episode_traces, quickest
from tdray.theory.span import dense


def covariance(dynamics: Dynamics, trace: Trace, values: Floats, columns: Floats) -> Floats:
    """Return Cov(G_ia, G_jb) as [i, a, j, b].

    d holds the TD differences of `columns` [state, column], and then the TD error under `values`.
    """
    process, psi = dynamics.process, dense(dynamics.features)
    if isinstance(process, ChainProcess):
        return _ChainSums(process, dynamics.discount, trace, values, columns).covariance(psi)
    shape = psi.shape[1], columns.shape[1] + 1
    mean, square = np.zeros(np.prod(shape)), np.zeros((np.prod(shape),) * 2)
    for traces, steps, chances in episode_sides(dynamics, trace, values, columns):
        updates = (traces.mT @ steps).reshape(len(chances), -1) / process.episode_length
        mean += chances @ updates
        square += (updates.T * chances) @ updates
    return np.reshape(square - np.outer(mean, mean), (*shape, *shape))


def episode_sides(
    dynamics: Dynamics, trace: Trace, values: Floats, columns: Floats
) -> Iterator[tuple[Floats, Floats, Floats]]:
    """Yield z and d, each [episode, step, entry], and the chances of blocks of episodes."""
    sides = np.pad(np.column_stack([columns, values]), ((0, 1), (0, 0)))
    blocks = episode_traces(dynamics.process, dense(dynamics.features), trace)
    for (states, rewards, live), chances, traces in blocks:
        steps = dynamics.discount * sides[states[:, 1:]] - sides[states[:, :-1]]
        steps[..., -1] += rewards
        yield traces, steps * live[..., None], chances


class _ChainSums:
    """Carries moments forward through the chain, jointly with the state: <x [s_t = s]>.

    The trace is Markov once it is split into slots y: one for TD(lambda), and for n-step TD one for
    each of the last n states. z is their sum.
    """

    def __init__(
        self, process: ChainProcess, discount: float, trace: Trace, values: Floats, columns: Floats
    ) -> None:
        self._process, self._discount, self._trace, self._columns = (
            process,
            discount,
            trace,
            columns,
        )
        chain, shape = process.chain, (len(values),) * 2
        sources, targets, rewards, variances = chain.moves()
        errors, chances = (
            rewards + discount * values[targets] - values[sources],
            chain.transitions.data,
        )
        going_on = chances * chain.live[sources] * chain.live[targets]
        self._forward = quickest(chain.continuing.T)
        self._erring = quickest(sparse.csr_array((going_on * errors, (targets, sources)), shape))

        # <d> and <d d^T> of a step from each state, with d = own(s) + ahead(s') + the TD error.
        own, ahead = -columns, discount * columns
        by_error = sparse.csr_array((chances * errors, (sources, targets)), shape)
        later, error = chain.transitions @ ahead, by_error.sum(axis=1)
        self._mean = np.column_stack([own + later, error])
        self._square = np.empty((len(values), *(columns.shape[1] + 1,) * 2))
        self._square[:, :-1, :-1] = _outer(own, own + later) + _outer(later, own)
        self._square[:, :-1, :-1] += _times(chain.transitions, _outer(ahead, ahead))
        mixed = own * error[:, None] + by_error @ ahead
        self._square[:, :-1, -1] = self._square[:, -1, :-1] = mixed
        self._square[:, -1, -1] = np.bincount(
            sources, chances * (errors**2 + variances), len(values)
        )

    def covariance(self, psi: Floats) -> Floats:
        (count, size), entries, slots = psi.shape, self._mean.shape[1], self._trace.span or 1
        width = max(1, BLOCK_ENTRIES // 8 // (count * slots * size * max(entries, slots)))
        parts = [self._rows(psi, slice(first, first + width)) for first in range(0, size, width)]
        mean, earlier, same = (np.concatenate(each) for each in zip(*parts, strict=True))
        square = earlier + earlier.transpose(2, 3, 0, 1) + same
        centred = square - np.multiply.outer(mean, mean)
        return np.asarray(centred / self._process.episode_length**2)

    def _rows(self, psi: Floats, some: slice) -> tuple[Floats, Floats, Floats]:
        """For `some` i: <T G_ia>, and the terms of <T G_ia T G_jb> with t < t' and with t = t'."""
        left, (count, size), slots = psi[:, some], psi.shape, self._trace.span or 1
        y: Floats = np.zeros((count, slots, size))
        # [s, i, its slot, j's slot, j]
        yy: Floats = np.zeros((count, left.shape[1], slots, slots, size))
        g: Floats = np.zeros((count, left.shape[1], self._mean.shape[1]))  # the update so far
        gy: Floats = np.zeros((*g.shape, slots, size))
        z_total, zz_total, gz_total = 0.0 * left, yy.sum(axis=(2, 3)), gy.sum(axis=3)
        for chance in self._process.distributions():
            y, yy, gy = self._aged(y, 1), self._aged(self._aged(yy, 2), 3), self._aged(gy, 3)
            yy[:, :, :, 0] += y[:, :, some].mT[..., None] * psi[:, None, None]
            y[:, 0] += chance[:, None] * psi
            yy[:, :, 0] += left[:, :, None, None] * y[:, None]
            gy[:, :, :, 0] += g[..., None] * psi[:, None, None]

            z, zy = y[:, :, some].sum(axis=1), yy.sum(axis=2)
            z_total += z
            zz_total += zy.sum(axis=2)
            gz_total += gy.sum(axis=3)
            g, gy = self._stepped(g, z), self._stepped(gy, zy)
            y, yy = _times(self._forward, y), _times(self._forward, yy)
        same = np.tensordot(zz_total, self._square, (0, 0)).swapaxes(1, 2)
        return z_total.T @ self._mean, np.tensordot(gz_total, self._mean, (0, 0)), same

    def _aged(self, moment: Floats, axis: int) -> Floats:
        """A moment of the slots along `axis`, one step later, with the first slot yet to fill."""
        if self._trace.span is not None:
            moment = np.roll(moment, 1, axis)
            np.moveaxis(moment, axis, 0)[0] = 0
        moment *= self._trace.decay
        return moment

    def _stepped(self, total: Floats, traced: Floats) -> Floats:
        """`total` [s, i, a, ...] + `traced` [s, i, ...] x d_a, jointly with the next state."""
        columns = self._columns.reshape(len(total), 1, -1, *[1] * (total.ndim - 3))
        total[:, :, :-1] -= columns * traced[:, :, None]
        total = _times(self._forward, total)
        if columns.size:
            total[:, :, :-1] += self._discount * columns * _times(self._forward, traced)[:, :, None]
        total[:, :, -1] += _times(self._erring, traced)
        return total


def _outer(left: Floats, right: Floats) -> Floats:
    return left[:, :, None] * right[:, None]


def _times(matrix: Matrix, array: Floats) -> Floats:
    """`matrix` applied along the first axis."""
    return np.asarray(matrix @ array.reshape(len(array), -1)).reshape(array.shape)
