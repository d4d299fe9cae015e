"""One evolution: all that its rows depend on, and what its work costs."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from tdray.experiments.evolve.search import CONTROLS, NO_CONTROL, Search
from tdray.experiments.evolve.space import Space
from tdray.features.evolvable import Evolvable
from tdray.tasks.base import Process
from tdray.td.grid import TDSetting


class Stream(IntEnum):
    """Separate random streams of episodes, so that no solution is judged on its search's own."""

    SEARCH = 0
    TUNING = 1
    SCORING = 2


class Condition(NamedTuple):
    """One point of a grid of evolutions."""

    condition_id: str
    features: Evolvable
    td: TDSetting


@dataclass(frozen=True, eq=False)
class Evolution:
    """What a worker needs to know. Controls start from their seed's own features."""

    seed: int
    control: str
    td: TDSetting
    search: Search
    space: Space

    @property
    def blind(self) -> bool:
        """Whether its scores are random numbers."""
        return self.control == "random_scores" or self.search.score == "random"

    def generator(self, generation: int, scores: bool = False) -> np.random.Generator:
        """Return a generation's random stream, which no checkpoint needs to hold."""
        key = ((NO_CONTROL, *CONTROLS).index(self.control), generation, int(scores))
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=key))

    def candidate_seconds(self, states: int) -> float:
        """Return the rough cost of scoring one candidate on one core.

        It cuts the work into calls, so it must never be a measurement.
        """
        td, features = self.td, self.space.parametric.features
        steps = td.updates * min(td.batch_size * td.episode_length, 4 * states)
        return 2e-4 + 2e-10 * steps * (features + 10) + 1e-9 * states * features

    def generation_seconds(self, process: Process) -> float:
        """Return the rough cost of a whole generation."""
        if self.blind:
            return 1e-3
        method, td, features = self.search.method_class, self.td, self.space.parametric.features
        states = len(process.states)
        sampling = (3e-8 + process.step_seconds) * td.updates * td.batch_size * td.episode_length
        scoring = method.population(self.search) * self.candidate_seconds(states)
        products = td.updates if td.decay else features * td.updates.bit_length()
        slope = 1e-3 + 1e-10 * features**2 * (states + products) + 2e-8 * states * features
        return sampling + scoring + method.uses_slope * self.search.steps * slope
