"""Adam on a predicted score, checked against a simulated one after every few steps.

A prediction can miss that learning has become unstable. So a generation's steps are undone, and
later ones shortened, where its simulated score is far worse than the best so far.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from tdray.core.arrays import Bools, Floats
from tdray.search.base import Method, Slope, State, Tuning

TOLERANCE = 2.0  # times the best score
RETREAT, RECOVERY = 0.5, 1.1  # factors on the step, after a generation is undone and kept
SECOND_MOMENT_DECAY = 0.99


@cache
def _adam() -> Callable[..., Any]:
    """(gradient, first moment, second moment, steps so far) -> (direction, the two moments)"""
    import jax  # only where steps are taken, which is never the driver
    import optax

    def step(gradient: Any, first: Any, second: Any, count: Any) -> Any:
        adam = optax.scale_by_adam(b2=SECOND_MOMENT_DECAY)
        direction, after = adam.update(gradient, optax.ScaleByAdamState(count, first, second))
        return direction, after.mu, after.nu

    return jax.jit(step)


class Gradient(Method):
    """Parameters are measured in their spreads, so one step size suits centres and widths."""

    uses_slope = True

    @classmethod
    def population(cls, tuning: Tuning) -> int:
        return 1

    @classmethod
    def evaluations(cls, tuning: Tuning) -> int:
        return tuning.steps + 1

    def start(self) -> State:
        zeros = np.zeros(len(self.box.start), np.float32)
        return {
            "solution": self.box.start,
            "spread": self.tuning.step_size * self.box.spread,
            "position": self.box.start,
            "first_moment": zeros,
            "second_moment": zeros,
            "steps": np.array(0),
            "trust": np.array(1.0),
            "best": np.array(np.nan),
        }

    def ask(
        self, state: State, rng: np.random.Generator, slope: Slope | None
    ) -> tuple[State, Floats]:
        assert slope is not None
        if not np.isnan(state["best"]):  # the first generation scores the start
            for _ in range(self.tuning.steps):
                state = self._step(state, slope)
        return state, state["position"][None]

    def _step(self, state: State, slope: Slope) -> State:
        box, tuning, done = self.box, self.tuning, int(state["steps"])
        cooling = np.cos(np.pi / 2 * done / (tuning.generations * tuning.steps)) ** 2
        length = tuning.step_size * state["trust"] * cooling * box.spread
        state = state | {"steps": np.array(done + 1), "spread": length}
        gradient = slope(state["position"]) * box.spread
        if not (np.abs(gradient) < 1e15).all():  # NaN too; float32 could not hold the square
            return state
        moments = state["first_moment"], state["second_moment"]
        direction, first, second = map(
            np.asarray, _adam()(gradient.astype(np.float32), *moments, np.int32(done))
        )
        position = np.clip(state["position"] - length * direction, box.low, box.high)
        return state | {"position": position, "first_moment": first, "second_moment": second}

    def tell(self, state: State, candidates: Floats, scores: Floats) -> tuple[State, Bools]:
        score, best = np.nan_to_num([scores[0], state["best"]], nan=np.inf, posinf=np.inf)
        if score > TOLERANCE * best:
            undone = {
                "position": state["solution"],
                "first_moment": np.zeros_like(state["first_moment"]),
                "trust": RETREAT * state["trust"],
            }
            return state | undone, np.array([False])
        state = state | {"trust": np.minimum(RECOVERY * state["trust"], 1.0)}
        if score <= best:
            state |= {"solution": candidates[0], "best": np.array(score)}
        return state, np.isfinite(scores) & (score <= best)
