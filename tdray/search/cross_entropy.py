"""Algorithm 2, with a variance that follows the elites' by `smoothing` a generation."""

import numpy as np

from tdray.core.arrays import Bools, Floats
from tdray.search.base import Method, Slope, State, Tuning, lowest


class CrossEntropy(Method):
    """Draws from a Gaussian, and refits it to the best candidates."""

    @classmethod
    def elites(cls, tuning: Tuning) -> int:
        return tuning.elites

    def ask(
        self, state: State, rng: np.random.Generator, slope: Slope | None
    ) -> tuple[State, Floats]:
        return state, self.box.draw(state["solution"], state["spread"], self.tuning.population, rng)

    def tell(self, state: State, candidates: Floats, scores: Floats) -> tuple[State, Bools]:
        elite = lowest(scores, self.tuning.elites)
        if not elite.any():
            return state, elite
        elites, smoothing = candidates[elite], self.tuning.smoothing
        variance = (1 - smoothing) * state["spread"] ** 2 + smoothing * elites.var(axis=0)
        return {"solution": elites.mean(axis=0), "spread": np.sqrt(variance)}, elite  # eq. 2.4
