"""What every search method offers. Lower scores are better; one that is not finite diverged."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from tdray.core.arrays import Bools, Floats
from tdray.core.settings import Settings

METHODS = {
    "cross_entropy": "tdray.search.cross_entropy:CrossEntropy",
    "gradient": "tdray.search.gradient:Gradient",
    "random": "tdray.search.random:RandomSearch",
}

State: TypeAlias = dict[str, Floats]
"""All that a method remembers, and so its checkpoint.

"solution" is its answer so far, and "spread" how far it now looks around it, both [parameter].
"""

Slope: TypeAlias = Callable[[Floats], Floats]
"""The gradient of the score at a point."""


class Box(NamedTuple):
    """Where a search starts and where it may go, all [parameter]."""

    start: Floats
    spread: Floats
    low: Floats
    high: Floats

    def draw(self, mean: Floats, spread: Floats, count: int, rng: np.random.Generator) -> Floats:
        """Return independent Gaussian draws [candidate, parameter], clipped to the bounds."""
        return np.clip(mean + spread * rng.standard_normal((count, len(mean))), self.low, self.high)


class Tuning(Settings):
    """The settings of all methods, so that a job can change `method` and nothing else."""

    generations: int = Field(default=100, ge=1, le=1_000_000)
    population: int = Field(default=20, ge=1, le=1_000_000)
    elites: PositiveInt = 5
    smoothing: float = Field(default=0.1, gt=0, le=1)
    steps: int = Field(default=3, ge=1, le=1000)
    step_size: PositiveFloat = 0.3

    @model_validator(mode="after")
    def _check_elites(self) -> Self:
        if self.elites > self.population:
            raise ValueError(f"elites = {self.elites} is more than population = {self.population}")
        return self


@dataclass(frozen=True, eq=False)
class Method(ABC):
    """A way to search, which proposes candidates (`ask`) and learns from their scores (`tell`)."""

    tuning: Tuning
    box: Box

    uses_slope: ClassVar[bool] = False

    @classmethod
    def population(cls, tuning: Tuning) -> int:
        """Return the number of candidates in a generation."""
        return tuning.population

    @classmethod
    def evaluations(cls, tuning: Tuning) -> int:
        """Return how many scores and gradients a generation asks for."""
        return tuning.population

    @classmethod
    def elites(cls, tuning: Tuning) -> int:
        """Return how many finite scores a generation needs for a full update."""
        return 1

    def start(self) -> State:
        """Return the state before the first generation."""
        return {"solution": self.box.start, "spread": self.box.spread}

    @abstractmethod
    def ask(
        self, state: State, rng: np.random.Generator, slope: Slope | None
    ) -> tuple[State, Floats]:
        """Return the state and the next candidates [candidate, parameter]."""

    @abstractmethod
    def tell(self, state: State, candidates: Floats, scores: Floats) -> tuple[State, Bools]:
        """Return the next state, and which candidates were elites."""


def lowest(scores: Floats, count: int) -> Bools:
    """Return a mask of the `count` lowest scores, or of fewer where fewer are finite."""
    finite = np.isfinite(scores)
    chosen = np.zeros(len(scores), bool)
    chosen[np.argsort(np.where(finite, scores, np.inf), kind="stable")[:count]] = True
    return chosen & finite
