"""Second moments from weighted episodes, for tasks whose states are not Markov."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from tdray.core.arrays import Floats, Matrix
from tdray.tasks.base import Episodes
from tdray.theory.dynamics import Dynamics
from tdray.theory.moments import MOVE_BLOCK, Moments, Moves, Pairs
from tdray.theory.packing import MAX_ENTRIES, TooLargeError, pack, pack_table
from tdray.theory.span import dense, scale_rows

BLOCK = 2**22  # numbers in a dense block of episodes


class EpisodeMoments(Moments):
    """Episodes are kept as runs of one move, since binned states repeat for many steps."""

    def __init__(self, dynamics: Dynamics, episodes: Episodes, chances: Floats) -> None:
        super().__init__(dynamics)
        self.chances = chances
        states, rewards, live = episodes
        stays = states[:, 1:] == states[:, :-1]
        begins = np.ones(live.shape, bool)
        begins[:, 1:] = ~(stays[:, 1:] & stays[:, :-1])
        begins[:, 1:] |= (rewards[:, 1:] != rewards[:, :-1]) | (live[:, 1:] != live[:, :-1])
        starts = np.flatnonzero(begins)
        self._lengths = np.diff(starts, append=live.size)
        self._live = live[begins]
        begins &= live

        width = self.features.shape[0] + 1
        earned = rewards[begins]
        levels = np.unique(earned)
        keys = states[:, :-1][begins].astype(np.int64) * width + states[:, 1:][begins]
        keys = keys * len(levels) + np.searchsorted(levels, earned)
        distinct = np.unique(np.sort(keys), sorted=True)
        self._taken = np.searchsorted(distinct, keys)
        edges, level = np.divmod(distinct, len(levels))
        moves = Moves(*np.divmod(edges, width), levels[level].astype(float))
        self.moves = moves.under(self.origin_values, self.discount)
        self.partners = len(distinct)
        ends = np.concatenate([[0], np.cumsum(begins.sum(axis=1))])
        self.shares = sparse.csr_array(
            (self._lengths[self._live] / self.length, self._taken, ends),
            shape=(len(chances), len(distinct)),
        )

    def _centred(self, by_move: Matrix) -> Iterator[Floats]:
        """Blocks X of episodes whose X^T X sum to the covariance of an episode's mean."""
        mean = (self.chances @ self.shares) @ by_move
        rows = max(1, BLOCK // by_move.shape[1])
        for first in range(0, len(self.chances), rows):
            block = slice(first, first + rows)
            yield scale_rows(
                np.sqrt(self.chances[block]), dense(self.shares[block] @ by_move) - mean
            )

    def _covariance(self, by_move: Matrix) -> Floats:
        total = np.zeros((by_move.shape[1],) * 2)
        for block in self._centred(by_move):
            total += block.T @ block
        return total

    def update_covariance(self, weights: Floats) -> Floats:
        errors = self.moves.under(self.features @ weights, self.discount).rewards
        return self._covariance(scale_rows(errors, self.features[self.moves.sources]))

    def move_pairs(self) -> Pairs:
        """Return pairs of two moves. By symmetry, only the lower triangle of blocks is kept."""
        covariance, weights = self._covariance(sparse.eye_array(self.partners, format="csr")), []
        for first in range(0, self.partners, MOVE_BLOCK):
            weights.append(covariance[first:, first : first + MOVE_BLOCK].copy())
            weights[-1][:MOVE_BLOCK] /= 2
        steps = self.moves.differences(self.features, self.discount)
        return Pairs(self.features[self.moves.sources], steps, weights, np.zeros(self.partners))

    def _sides(self) -> tuple[Floats, Floats]:
        """psi and d of each move."""
        psi = dense(self.features)
        return psi[self.moves.sources], self.moves.differences(psi, self.discount)

    def table(self) -> Floats:
        psi, step = self._sides()
        size = self.size
        if len(psi) * size**2 > 2 * MAX_ENTRIES:  # rewards that seldom repeat make many moves
            raise TooLargeError(f"{len(psi):,} distinct steps are too many for {size} features")
        covariance = self._covariance((psi[:, :, None] * step[:, None]).reshape(len(psi), -1))
        return pack_table(covariance.reshape(size, size + 1, size, size + 1))

    def wick_terms(self) -> Iterator[tuple[Floats, Floats]]:
        # A last move, with psi = d = 0, stands for the steps after an episode's end.
        sides = [np.vstack([side, 0 * side[:1]]) for side in self._sides()]
        runs = np.full(len(self._live), len(self.moves.sources), np.int32)
        runs[self._live] = self._taken
        taken = np.repeat(runs, self._lengths).reshape(-1, self.length).T.copy()
        episodes = np.arange(len(self.chances))
        options, choices = zip(*(np.unique(now, return_inverse=True) for now in taken), strict=True)
        joints = [sparse.csr_array((self.chances / self.length, (c, episodes))) for c in choices]
        both = np.hstack(sides)
        for step, now in enumerate(taken):
            present, left, right = both[now], [], []
            for joint, later in zip(joints[step:], options[step:], strict=True):
                summed = joint @ present
                left.append(summed[:, : self.size].T @ sides[0][later])
                right.append(summed[:, self.size :].T @ sides[1][later])
            orders = np.where(np.arange(len(left)), 2.0, 1.0)  # (t, t') and (t', t)
            yield pack(np.array(left)), scale_rows(orders, pack(np.array(right)))
