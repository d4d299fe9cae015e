"""Second moments of a Markov chain's episodes, with no sampling."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse

from tdray.core.arrays import BLOCK_ENTRIES, Floats, Matrix
from tdray.tasks.chain import Chain
from tdray.theory.dynamics import Dynamics
from tdray.theory.moments import MOVE_BLOCK, Moments, Moves, Pairs
from tdray.theory.packing import MAX_ENTRIES, pack, pack_outer, pairs, places
from tdray.theory.span import dense, scale_rows, weighted_gram

DENSE_SHARE = 0.08  # of non-zero transitions, above which a dense product is faster
WIDTH = 48  # columns carried through the chain at once: enough to vectorise, few enough for cache


class ChainMoments(Moments):
    """A step from s to s' has d = own(s) + ahead(s'), which keeps every sum over states."""

    def __init__(self, dynamics: Dynamics, chain: Chain) -> None:
        super().__init__(dynamics)
        self.chain = chain
        self.occupancy = dynamics.process.flow.occupancy
        entries = chain.transitions.tocsc().tocoo()  # moves in order of their targets
        self.chances, self.partners = entries.data, len(chain.start)
        moves = Moves(entries.row, entries.col, chain.rewards[entries.row])
        self.moves = moves.under(self.origin_values, self.discount)
        # Any level may pass from one part of the TD error to the other. This one keeps both small.
        level = self.occupancy @ self.origin_values
        self._own = chain.rewards - self.origin_values + self.discount * level
        self._ahead = self.discount * (self.origin_values - level)
        self._average = sparse.csr_array((entries.data, (entries.row, np.arange(entries.nnz))))
        full = entries.nnz > DENSE_SHARE * len(chain.start) ** 2
        self.backward: Matrix = entries.toarray() if full else chain.transitions
        self.forward: Matrix = self.backward.T if full else sparse.csr_array(entries.T)

    @cached_property
    def _parts(self) -> tuple[Floats, Floats, Floats]:
        """psi, own and ahead."""
        psi = dense(self.features)
        own = np.column_stack([-psi, self._own])
        return psi, own, np.column_stack([self.discount * psi, self._ahead])

    def _distributions(self) -> Iterator[Floats]:
        now = self.chain.start
        for _ in range(self.length):
            yield now
            now = self.forward @ now

    def _elapsed(self) -> Iterator[Floats]:
        """Expected visits up to each step but the last, over T^2."""
        total = np.zeros(len(self.occupancy))
        for _, now in zip(range(self.length - 1), self._distributions(), strict=False):
            total = total + now / self.length**2
            yield total

    def _history(self, left: Floats, own: Floats, ahead: Floats) -> Floats:
        """[s, i, a]: the sum over t < t' of <left_i(s_t) d_a(t) [s_t' = s]> / T^2, by Horner."""
        history = np.zeros((len(left), left.shape[1], own.shape[1]))
        sides = np.stack([own, ahead], axis=1)
        sources = np.zeros((len(left), left.shape[1], 2))
        for elapsed in self._elapsed():
            sources[..., 0] = leaving = elapsed[:, None] * left
            history += sources @ sides
            history = (self.forward @ history.reshape(len(left), -1)).reshape(history.shape)
            sources[..., 1] = self.forward @ leaving
        return np.asarray(history + sources[..., 1:] * ahead[:, None])

    def _step_moment(self) -> Floats:
        """[state, packed ab]: <d d^T> of a step from the state."""
        _, own, ahead = self._parts
        mixed = pack_outer(own, own + 2 * (self.backward @ ahead))
        return np.asarray(mixed + self.backward @ pack_outer(ahead, ahead))

    def update_covariance(self, weights: Floats) -> Floats:
        values, psi = self.features @ weights, self.features
        own, ahead = self._own - values, self._ahead + self.discount * values
        sources, targets, _ = self.moves
        errors = own[sources] + ahead[targets]
        mean, square = self._average @ errors, self._average @ errors**2
        width, cross = int(np.clip(BLOCK_ENTRIES // len(values), 1, WIDTH)), []
        for first in range(0, self.size, width):
            block = dense(psi[:, first : first + width])
            history = self._history(block, own[:, None], ahead[:, None])[..., 0]
            cross.append(psi.T @ scale_rows(mean, history))
        same = dense(weighted_gram(self.occupancy * square / self.length, psi))
        update, earlier = psi.T @ (mean * self.occupancy), np.hstack(cross)
        return np.asarray(same + earlier + earlier.T - np.outer(update, update))

    def move_pairs(self) -> Pairs:
        """Return pairs of a move and a later state, of whose d only the mean matters."""
        sources, targets, _ = self.moves
        mean, count = self.occupancy[sources] * self.chances, self.partners
        by_lag = np.array(list(self._elapsed())[::-1]).reshape(-1, count)
        bounds = np.searchsorted(targets, np.arange(count + 1))
        width = max(1, min(WIDTH, MAX_ENTRIES // (8 * count * self.length)))
        weights = []
        for first in range(0, count, width):
            reached = np.eye(count, min(width, count - first), -first)
            paths = np.empty((reached.shape[1], *by_lag.shape))  # rows of P^lag
            for lag in range(len(by_lag)):
                paths[:, lag], reached = reached.T, self.forward @ reached
            parts = []
            for target, path in enumerate(paths, first):
                into = slice(bounds[target], bounds[target + 1])
                cross = (by_lag[:, sources[into]] * self.chances[into]).T @ path
                parts.append(cross - np.outer(mean[into], self.occupancy / 2))
            block = np.vstack(parts)
            weights += [
                block[at : at + MOVE_BLOCK].T.copy() for at in range(0, len(block), MOVE_BLOCK)
            ]
        steps = self._average @ self.moves.differences(self.features, self.discount)
        return Pairs(self.features, steps, weights, mean / (2 * self.length))

    def table(self) -> Floats:
        psi, own, ahead = self._parts
        size, place = self.size, places(self.size)
        step = (psi[:, :, None] * (own + self.backward @ ahead)[:, None]).reshape(len(psi), -1)
        mean, same = self.occupancy @ step, self._step_moment()
        table = np.zeros((len(pairs(size)[0]), same.shape[1]))
        group = max(1, WIDTH // size)
        for first in range(0, size, group):
            histories = self._history(psi[:, first : first + group], own, ahead)
            for i, history in enumerate(histories.transpose(1, 0, 2), first):
                half = history.T @ step - np.outer(mean.reshape(size, -1)[i], mean / 2)
                rows = pack(half.reshape(size + 1, size, size + 1).transpose(1, 0, 2))
                rows[i] *= 2
                rows[i:] += (psi[:, i:].T * (psi[:, i] * self.occupancy / self.length)) @ same
                table[place[i]] += rows
        return table

    def wick_terms(self) -> Iterator[tuple[Floats, Floats]]:
        psi, own, ahead = self._parts
        # The T distributions of s_t are mixtures of a few profiles, usually under 25.
        distributions = np.array(list(self._distributions())) / self.length
        strengths, mixtures = np.linalg.eigh(distributions @ distributions.T)
        mixtures = mixtures[:, strengths > 1e-15 * strengths[-1]]
        profiles = mixtures.T @ distributions
        yield np.array([pack((psi.T * p) @ psi) for p in profiles]), profiles @ self._step_moment()

        present = np.vstack([psi.T * profile for profile in profiles])
        arriving = np.vstack(
            [
                (self.forward @ scale_rows(profile, own)).T + ahead.T * (self.forward @ profile)
                for profile in profiles
            ]
        )
        later, step = psi, own + self.backward @ ahead
        for lag in range(1, self.length):
            later = self.backward @ later
            left = pack((present @ later).reshape(len(profiles), self.size, -1))
            right = pack((arriving @ step).reshape(len(profiles), self.size + 1, -1))
            yield left, 2 * mixtures[:-lag].T @ mixtures[:-lag] @ right
            step = self.backward @ step
