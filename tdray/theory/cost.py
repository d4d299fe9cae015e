"""Rough seconds on one core, from sizes alone, so that no choice depends on a clock.

Whatever would not fit in memory costs infinitely much.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from tdray.core.arrays import Matrix
from tdray.tasks.base import Process
from tdray.tasks.chain import ChainProcess
from tdray.theory.chain_moments import DENSE_SHARE
from tdray.theory.noise import MAX_TABLE_FEATURES, prefers_moves
from tdray.theory.packing import MAX_ENTRIES
from tdray.theory.span import MAX_DENSE, disjoint
from tdray.theory.strides import SINGLE_STEPS

PRODUCT = 3.5e-11  # one multiply-add of a dense matrix product
SPARSE = 4e-10  # and of a sparse one
PASS = 1e-9  # one number through NumPy
CALL = 1e-5  # a few NumPy calls
PROFILES = 20  # usual where episodes start anywhere
STRIDES_PER_E_FOLD = 50
SWEEPS_PER_STRIDE = 3
KRYLOV_STEPS = 35


@dataclass(frozen=True)
class Cost:
    states: int
    size: int  # of the weights: at most this many features are independent
    row: float  # non-zero features of a state
    sparse: bool
    moves: int
    length: int
    episodes: int  # 0 for a chain
    profiles: int  # that make up a chain's distributions over time

    @classmethod
    def of(cls, process: Process, features: Matrix) -> Self:
        flow, states = process.flow, features.shape[0]
        visited = np.flatnonzero(flow.occupancy)
        chain = process.chain if isinstance(process, ChainProcess) else None
        size = min(features.shape[1], len(visited))
        stays_sparse = sparse.issparse(features) and (
            disjoint(features) or features.shape[1] <= size
        )
        if stays_sparse:
            size = len(np.unique(features[visited].indices))
        return cls(
            states,
            size,
            features.nnz / states if stays_sparse else size,
            stays_sparse,
            chain.transitions.nnz if chain else flow.moves.nnz,
            process.episode_length,
            process.reference_size,
            min(process.episode_length, PROFILES if chain and chain.start.all() else states),
        )

    @property
    def _schur(self) -> float:
        return 7e-10 * self.size**3 if self.size <= MAX_DENSE else math.inf

    @property
    def _lyapunov(self) -> float:
        return 5 * CALL + 5e-8 * self.size**2 + 1.2e-10 * self.size**3

    @property
    def _times_drift(self) -> float:
        """For each column."""
        if self.sparse:
            return SPARSE * min(self.moves * self.row**2, self.size**2)
        return PRODUCT * self.size**2

    def _carry(self, columns: float) -> float:
        """Sums over an episode's steps, for this many numbers at a time."""
        if self.episodes:
            return self.episodes * self.length * (3e-8 + SPARSE * columns / 2)
        step = min(self.moves, DENSE_SHARE * self.states**2) * SPARSE + 2 * PASS * self.states
        return self.length * (2 * CALL + step * columns)

    @property
    def has_floor(self) -> bool:
        """Whether the mean update's matrix fits, as every part of the theory needs it to."""
        return self.sparse or self.size**2 <= MAX_ENTRIES

    @property
    def spectrum(self) -> float:
        return 2 * self._schur

    @property
    def small_rate(self) -> float:
        covariance = self.episodes * self.size * (PRODUCT * self.size + 5 * PASS)
        columns = self.row if self.episodes else self.size
        return self._schur + self._lyapunov + self._carry(columns) + covariance

    def build(self, model: str) -> float:
        """To set up a model's noise."""
        size, rows = self.size, self.moves if self.episodes else self.states
        if model == "mean":
            return 0.0
        if size > MAX_DENSE:
            return math.inf
        if model == "exact" and prefers_moves(size, self._pairs):
            if max(self._pairs, self.length * self.states) > MAX_ENTRIES:
                return math.inf
            pairs = self._pairs * (10 * PASS + PRODUCT * (self.episodes or 4 * self.length))
            return pairs + self._carry(1 if self.episodes else self.states)
        if rows * size**2 > MAX_ENTRIES:
            return math.inf
        if model == "exact":
            return self._carry(size**2) + PRODUCT * (self.episodes or self.states) * size**4
        if self.length * max(self.length, self.episodes or self.states) > MAX_ENTRIES:
            return math.inf
        if size > MAX_TABLE_FEATURES and self._wick_terms * size**2 > MAX_ENTRIES:
            return math.inf
        each = 2 * CALL + SPARSE * 2 * size * self.episodes if self.episodes else 0
        products = (rows / self.length if self.episodes else rows) * 2 * size**2
        table = size**4 / 2 if size <= MAX_TABLE_FEATURES else 200 * size**2
        return self._wick_terms * (each + PRODUCT * (products + table)) + self._carry(2 * size)

    @property
    def _pairs(self) -> int:
        return self.moves * (self.moves if self.episodes else self.states)

    @property
    def _wick_terms(self) -> float:
        return self.length * (self.length / 2 if self.episodes else self.profiles)

    def _apply(self, model: str) -> float:
        """One learner's second-order term."""
        size = self.size
        if model == "exact" and prefers_moves(size, self._pairs):
            each = PASS + self.row * (2 * SPARSE if self.sparse else 2 * PRODUCT)
            noise = 20 * CALL + self._pairs * each + 3 * PASS * self.moves * size
        elif size > MAX_TABLE_FEATURES:
            noise = SPARSE * self._wick_terms * size**2
        else:
            noise = PRODUCT * size**4 / 4
        return noise + 20 * PASS * size**2 + 2 * size * self._times_drift

    @property
    def stability(self) -> float:
        """The largest stable rate and the exact plateaus of one batch size, given the noise."""
        steps = min(KRYLOV_STEPS, self.size**2)
        return steps * (20 * CALL + self._apply("exact") + self._lyapunov)

    def curves(self, model: str, learners: int, updates: int) -> float:
        """Given the noise."""
        steps = min(updates, SINGLE_STEPS)
        strides = STRIDES_PER_E_FOLD * math.log(updates / steps)
        step = 2 * self._times_drift + 3 * PASS * self.size
        solve = 5e-7 * self.size * math.sqrt(1 + self.size * self.row**2 / 700)
        if not self.sparse:
            solve = CALL + 4e-7 * self.size + 2 * PASS * self.size**2
        stride = solve + 10 * step
        if model != "mean":
            step += self._apply(model)
            stride += SWEEPS_PER_STRIDE * (2 * step + self._lyapunov)
        shared = 3 * CALL * (steps + (15 if self.sparse else 5) * strides)
        if strides and (model != "mean" or not self.sparse):
            shared += self._schur
        return shared + learners * (10 * CALL + steps * step + strides * stride)
