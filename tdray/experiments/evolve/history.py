"""What an evolution has done so far, and its checkpoints."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from tdray.core.arrays import Bools, Floats
from tdray.search.base import State

if TYPE_CHECKING:
    from tdray.results.store import Store

CHECKPOINT_SECONDS = 10.0
_STATE = "state."


class History(NamedTuple):
    """Consecutive generations."""

    candidates: Floats  # [generation, candidate, parameter], float32 as they were scored
    scores: Floats  # [generation, candidate]: NaN where it diverged
    elite: Bools  # [generation, candidate]
    spread: Floats  # [generation]: with which its candidates were made
    solutions: Floats  # [generation, parameter]: after it

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Log:
    """A checkpoint holds the search's state and only the generations since the last one."""

    def __init__(self, store: "Store", evolution_id: str, start: State) -> None:
        self._store, self._id = store, evolution_id
        self._saved: list[History] = []
        self._unsaved: list[History] = []
        self._saved_at = time.monotonic()
        self.state = start
        while (arrays := store.load_checkpoint(self._next_key)) is not None:
            self._saved.append(History(*(arrays.pop(name) for name in History._fields)))
            self.state = {name.removeprefix(_STATE): array for name, array in arrays.items()}
        self.generations = sum(len(part.scores) for part in self._saved)

    @property
    def _next_key(self) -> str:
        # Named for its first generation, so a part left over from a damaged series cannot misfit.
        return f"{self._id}/{sum(len(part.scores) for part in self._saved)}"

    def extend(self, state: State, part: History) -> None:
        self.state = state
        self.generations += len(part.scores)
        self._unsaved.append(part)
        if time.monotonic() - self._saved_at >= CHECKPOINT_SECONDS:
            recent = History.joined(self._unsaved)
            named = {_STATE + name: array for name, array in state.items()}
            self._store.save_checkpoint(self._next_key, recent._asdict() | named)
            self._saved.append(recent)
            self._unsaved, self._saved_at = [], time.monotonic()

    def whole(self) -> History:
        return History.joined(self._saved + self._unsaved)
