"""Random search: every generation comes from the first distribution, and the best is kept."""

import numpy as np

from tdray.core.arrays import Bools, Floats
from tdray.search.base import Method, Slope, State, lowest


class RandomSearch(Method):
    """The control that adapts nothing."""

    def start(self) -> State:
        return super().start() | {"best": np.array(np.inf)}

    def ask(
        self, state: State, rng: np.random.Generator, slope: Slope | None
    ) -> tuple[State, Floats]:
        return state, self.box.draw(self.box.start, self.box.spread, self.tuning.population, rng)

    def tell(self, state: State, candidates: Floats, scores: Floats) -> tuple[State, Bools]:
        elite = lowest(scores, 1) & (scores < state["best"])
        if not elite.any():
            return state, elite
        return state | {"solution": candidates[elite][0], "best": scores[elite][0]}, elite
