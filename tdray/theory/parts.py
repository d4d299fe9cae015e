"""The parts of the theory, and which of them a problem can have and has by default.

Both follow from the sizes of the task and the features alone. docs/theory.md has them as tables.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from tdray.core.arrays import Matrix
from tdray.tasks.base import Process
from tdray.tasks.chain import ChainProcess
from tdray.td.rules import Rule
from tdray.theory.noise import MAX_TABLE_FEATURES, prefers_moves
from tdray.theory.packing import MAX_ENTRIES
from tdray.theory.span import MAX_DENSE, disjoint

PROFILES = 20  # usual where episodes start anywhere
DEFAULT_OPERATIONS = 2e9  # of the sums over an episode's steps: a second or two


class Part(NamedTuple):
    """A kind of result: a method for the plateau, a model for the curves, or the spectrum."""

    key: str  # of [theory]
    value: str = ""

    @property
    def noise(self) -> str:
        """Return the model whose noise it needs."""
        return self.value if self.value in ("exact", "gaussian") else "mean"

    def holds_for(self, rule: Rule) -> bool:
        """Return whether the theory gives this part for a learning rule."""
        needs = {"": "mean", "small_rate": "noise", "exact": "noise"}
        return needs.get(self.value, self.value) in rule.theorems

    def __str__(self) -> str:
        names = {"plateau": "plateau", "models": "curves"}
        return f"{self.value} {names[self.key]}" if self.value else self.key


FLOOR, SMALL_RATE, EXACT_PLATEAU = (Part("plateau", m) for m in ("floor", "small_rate", "exact"))
MEAN, EXACT, GAUSSIAN = (Part("models", model) for model in ("mean", "exact", "gaussian"))
SPECTRUM = Part("spectrum")
PARTS = FLOOR, SMALL_RATE, MEAN, SPECTRUM, EXACT_PLATEAU, EXACT, GAUSSIAN


@dataclass(frozen=True)
class Sizes:
    """The sizes of one feature set on one task."""

    states: int  # S
    features: int  # N: at most this many are independent
    active: float  # non-zero features of a state
    sparse: bool
    moves: int  # E: distinct transitions
    length: int  # T
    episodes: int  # that the noise is summed over; 0 for a chain
    profiles: int  # that make up a chain's distributions over time

    @classmethod
    def of(cls, process: Process, features: Matrix) -> Self:
        """Return the sizes of `features` [state, feature] on a `process`."""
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

    def __str__(self) -> str:
        return f"{self.features:,} features on {self.states:,} states"

    @property
    def move_pairs(self) -> int:
        """Return the entries of the exact noise, where it is held by pairs of moves."""
        return self.moves * (self.moves if self.episodes else self.states)

    @property
    def wick_terms(self) -> float:
        """Return the number of terms in the Gaussian noise."""
        return self.length * (self.length / 2 if self.episodes else self.profiles)

    def by_moves(self, model: str) -> bool:
        """Return whether the model's noise is held by pairs of moves, and not of features."""
        return model == "exact" and prefers_moves(self.features, self.move_pairs)

    def fits(self, part: Part) -> bool:
        """Return whether the part is within the size limits, which bound its memory."""
        square = self.features**2
        if part in (FLOOR, MEAN):
            return self.sparse or square <= MAX_ENTRIES
        entries = [0.0 if self.sparse else square]
        if self.by_moves(part.noise):
            entries += [self.move_pairs, self.length * self.states]
        elif part.noise != "mean":
            entries.append((self.moves if self.episodes else self.states) * square)
        if part == GAUSSIAN:
            entries.append(self.length * max(self.length, self.episodes or self.states))
            entries.append(self.wick_terms * square * (self.features > MAX_TABLE_FEATURES))
        return self.features <= MAX_DENSE and max(entries) <= MAX_ENTRIES

    def by_default(self, part: Part) -> bool:
        """Return whether a sweep gets the part without asking for it, if it `fits`."""
        count, tabular = self.features, self.sparse and self.active <= 1
        linear, quadratic = (
            self.moves * self.length * count**power <= DEFAULT_OPERATIONS for power in (1, 2)
        )
        return {
            FLOOR: True,
            MEAN: count <= 1000 or tabular,
            SPECTRUM: count <= 1000,
            SMALL_RATE: count <= 1000 and linear,
            EXACT_PLATEAU: (count <= 50 and quadratic) or (tabular and count <= 500 and linear),
            EXACT: count <= 16 and quadratic,
            GAUSSIAN: False,  # it holds for many features, where it is slow
        }[part]
