"""Second moments of a Markov chain's episodes, with no sampling."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse

from tdray.core.arrays import BLOCK_ENTRIES, Floats
from tdray.tasks.chain import Chain
from tdray.theory.dynamics import Dynamics
from tdray.theory.mean_update import quickest
from tdray.theory.moments import MOVE_BLOCK, Moments, Moves, Pairs
from tdray.theory.packing import MAX_ENTRIES, pack, pack_outer, pairs, places
from tdray.theory.span import dense, scale_rows, weighted_gram

WIDTH = 48  # columns carried through the chain at once: enough to vectorise, few enough for cache


class ChainMoments(Moments):
    """A step from s to s' has d = own(s) + ahead(s'), which keeps every sum over states.

    Rewards on moves and noisy rewards add a term of mean 0 to its last entry.
    """

    def __init__(self, dynamics: Dynamics, chain: Chain) -> None:
        super().__init__(dynamics)
        self.chain = chain
        self.occupancy = dynamics.process.flow.occupancy
        sources, targets, rewards, variances = chain.moves()
        order = np.lexsort((sources, targets))  # moves in order of their targets
        self.chances, self.partners = chain.transitions.data[order], len(chain.start)
        moves = Moves(sources[order], targets[order], rewards[order])
        self.moves = moves.under(self.origin_values, self.discount)
        # Any level may pass from one part of the TD error to the other. This one keeps both small.
        level = self.occupancy @ self.origin_values
        self._own = chain.rewards - self.origin_values + self.discount * level
        self._ahead = self.discount * (self.origin_values - level)
        self._average = sparse.csr_array((self.chances, (moves.sources, np.arange(len(order)))))
        self._surprises = moves.rewards - chain.rewards[moves.sources]
        self._noise = self._average @ variances[order]
        self.reward_variance = self._average @ self._surprises**2 + self._noise  # [state]
        # [state, next state]: the chance, times what the move pays beyond its state's mean.
        weighted = self.chances * self._surprises, (moves.sources, moves.targets)
        self.surprise = sparse.csr_array(weighted, chain.transitions.shape)
        self.surprise.eliminate_zeros()
        self.backward, self.forward = quickest(chain.transitions), quickest(chain.transitions.T)

    @cached_property
    def parts(self) -> tuple[Floats, Floats, Floats]:
        """Return psi, own and ahead."""
        psi = dense(self.features)
        own = np.column_stack([-psi, self._own])
        return psi, own, np.column_stack([self.discount * psi, self._ahead])

    def distributions(self) -> Iterator[Floats]:
        """Yield the chance of each live state at steps 0 to T - 1."""
        now = self.chain.start
        for _ in range(self.length):
            yield now * self.chain.live
            now = self.forward @ now

    def _elapsed(self) -> Iterator[Floats]:
        """Expected visits up to each step but the last, over T^2."""
        total = np.zeros(len(self.occupancy))
        for _, now in zip(range(self.length - 1), self.distributions(), strict=False):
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
            if self.surprise.nnz:
                history[..., -1] += self.surprise.T @ leaving
        return np.asarray(history + sources[..., 1:] * ahead[:, None])

    def _step_moment(self) -> Floats:
        """[state, packed ab]: <d d^T> of a step from the state."""
        _, own, ahead = self.parts
        mixed = pack_outer(own, own + 2 * (self.backward @ ahead))
        reward = np.zeros(own.shape)
        reward[:, -1] = 1
        varied = pack_outer(
            reward, 2 * (self.surprise @ ahead) + self.reward_variance[:, None] * reward
        )
        return np.asarray(mixed + self.backward @ pack_outer(ahead, ahead) + varied)

    def update_covariance(self, weights: Floats) -> Floats:
        values, psi = self.features @ weights, self.features
        own, ahead = self._own - values, self._ahead + self.discount * values
        sources, targets, _ = self.moves
        errors = own[sources] + ahead[targets] + self._surprises
        mean, square = self._average @ errors, self._average @ errors**2 + self._noise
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
        noise = dense(weighted_gram(self.occupancy * self._noise / self.length, self.features))
        return Pairs(self.features, steps, weights, mean / (2 * self.length), noise)

    def table(self) -> Floats:
        psi, own, ahead = self.parts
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
        psi, own, ahead = self.parts
        # The T distributions of s_t are mixtures of a few profiles, usually under 25.
        distributions = np.array(list(self.distributions())) / self.length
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
        arriving[self.size :: self.size + 1] += profiles @ self.surprise
        later, step = psi, own + self.backward @ ahead
        for lag in range(1, self.length):
            later = self.backward @ later
            left = pack((present @ later).reshape(len(profiles), self.size, -1))
            right = pack((arriving @ step).reshape(len(profiles), self.size + 1, -1))
            yield left, 2 * mixtures[:-lag].T @ mixtures[:-lag] @ right
            step = self.backward @ step
