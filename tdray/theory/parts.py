"""The parts of the theory, and which of them a problem can have and has by default.

Both follow from the sizes of the task and the features alone. docs/theory.md has them as tables.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from tdray.core.arrays import Matrix
from tdray.tasks.base import Process
from tdray.tasks.chain import ChainProcess
from tdray.td.rules import Rule, Trace
from tdray.theory.noise import MAX_TABLE_FEATURES, prefers_moves
from tdray.theory.packing import MAX_ENTRIES
from tdray.theory.span import MAX_DENSE, disjoint, sparse_if_tabular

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
    slots: int = 0  # m: the states that a trace keeps apart; 0 for TD(0), and 1 for TD(lambda)

    @classmethod
    def of(cls, process: Process, features: Matrix, trace: Trace | None = None) -> Self:
        """Return the sizes of `features` [state, feature] on a `process`, over all its phases."""
        processes = [phase.process for phase in process.phases(0)]
        process = max(processes, key=lambda each: (each.reference_size, each.flow.moves.nnz))
        flow, states, features = process.flow, features.shape[0], sparse_if_tabular(features)
        visited = np.flatnonzero(sum(each.flow.occupancy for each in processes))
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
            0 if trace is None else trace.span or 1,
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
        return model == "exact" and not self.slots and prefers_moves(self.features, self.move_pairs)

    def fits(self, part: Part) -> bool:
        """Return whether the part is within the size limits, which bound its memory."""
        square = self.features**2
        if self.slots:
            return self.features <= MAX_DENSE and self._traced_entries(part) <= MAX_ENTRIES
        if part in (FLOOR, MEAN):
            return self.sparse or square <= MAX_ENTRIES
        entries = [0.0 if self.sparse else square]
        if part == GAUSSIAN and not self.episodes and self.features > MAX_TABLE_FEATURES:
            entries.append(self.length * max(self.length, 2 * self.states * self.features))
        elif self.by_moves(part.noise):
            entries += [self.move_pairs, self.length * self.states]
        elif part.noise != "mean":
            entries.append((self.moves if self.episodes else self.states) * square)
        if part == GAUSSIAN:
            entries.append(self.length * max(self.length, self.episodes or self.states))
            entries.append(
                self.wick_terms
                * square
                * bool(self.episodes and self.features > MAX_TABLE_FEATURES)
            )
        return self.features <= MAX_DENSE and max(entries) <= MAX_ENTRIES

    def _traced_entries(self, part: Part) -> float:
        """The largest array, for a rule with a trace."""
        count, rows = self.features, self.length if self.episodes else self.states
        if part == GAUSSIAN:
            chain = self.length * max(self.length, 2 * self.states * count)
            return (
                max(self.length * count + self.length, count**2 + count) ** 2
                if self.episodes
                else chain
            )
        slots = 1 if self.episodes else self.slots
        if part.noise == "exact":
            return max((count**2 + count) ** 2, rows * slots * count * max(count, slots))
        return count * max(self.states, rows * slots**2 if part == SMALL_RATE else 0)

    def operations(self, part: Part) -> float:
        """Return about how many operations the part's sums over an episode's steps take."""
        count, slots = self.features, 1 if self.episodes else self.slots
        columns = count ** (2 if part.noise == "exact" else 1)
        if self.slots and not self.episodes and (part == SMALL_RATE or part.noise == "exact"):
            columns = slots * count**2 * (slots + (count if part.noise == "exact" else 0))
        summed = self.slots or part not in (FLOOR, MEAN, SPECTRUM)
        return self.moves * self.length * columns if summed else 0

    def by_default(self, part: Part) -> bool:
        """Return whether a sweep gets the part without asking for it, if it `fits`."""
        count, tabular = self.features, self.sparse and self.active <= 1 and not self.slots
        most = {
            FLOOR: math.inf,
            MEAN: math.inf if tabular else 1000,
            SPECTRUM: 1000,
            SMALL_RATE: 1000,
            EXACT_PLATEAU: 500 if tabular else 50,
            EXACT: 16,
            GAUSSIAN: -1,  # it holds for many features, where it is slow
        }
        # A table's exact plateau is summed over pairs of moves, which costs about as little.
        summed = SMALL_RATE if tabular and part == EXACT_PLATEAU else part
        allowed = DEFAULT_OPERATIONS * (10 if part == FLOOR else 1)
        return count <= most[part] and self.operations(summed) <= allowed
