"""The theory at points of a `[td]` grid. Both `tdray.predict` and sweeps call this."""

from collections.abc import Sequence
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from tdray.core.arrays import Floats, Ints, Matrix
from tdray.tasks.base import Process
from tdray.td.grid import TDSetting, column
from tdray.theory import plateau
from tdray.theory.curves import Prediction, predict_curves
from tdray.theory.dynamics import Dynamics
from tdray.theory.noise import noise_of


class Plateaus(NamedTuple):
    """Where learners end up. Each is [learner], or one number for all, and NaN if not known."""

    predicted_error: Floats
    floor_error: float
    best_fit_error: float
    small_rate_error: Floats
    stable_rate: float
    mean_stable_rate: float


class Solver:
    """Predictions for learners that agree with `like` in the `UPDATE_KEYS`.

    Ask `Part.holds_for` first: nothing here checks that a theorem holds for their rule.
    """

    def __init__(self, process: Process, features: Matrix, like: TDSetting) -> None:
        self.dynamics = dynamics = Dynamics(process, features, like.discount)
        self.floor_error = np.nan if dynamics.floor_error is None else dynamics.floor_error
        self._noise = cache(partial(noise_of, dynamics))  # by model

    @cached_property
    def _small_rate(self) -> Floats:
        return plateau.small_rate_covariance(self.dynamics)

    def curves(self, model: str, points: Sequence[TDSetting], record: Ints) -> Prediction:
        """Return the expected errors [point, record] under a model, at updates in any order."""
        noise = self._noise(model)
        settings = [(p.learning_rate, p.decay, p.batch_size if noise else 1) for p in points]
        distinct, learner = np.unique(settings, axis=0, return_inverse=True)
        rates, decays, batches = distinct.T
        parts = predict_curves(self.dynamics, rates, record, decays, batches, noise)
        return Prediction(*(part[learner] for part in parts))

    def plateaus(self, method: str, points: Sequence[TDSetting]) -> Plateaus:
        """Return the plateaus by a method. For "exact" the points must share their batch size."""
        dynamics, floor = self.dynamics, self.floor_error
        amid_last_tenth = np.maximum(0.95 * column(points, "updates"), 1)
        rates = column(points, "learning_rate") * amid_last_tenth ** -column(points, "decay")
        small, extra = np.full((2, len(rates)), np.nan)
        limit, mean_limit = np.nan, np.nan
        if method != "floor":
            mean_limit = plateau.mean_stable_rate(dynamics)
        if (stable := (rates < mean_limit) & np.isfinite(floor)).any():
            unit = dynamics.spread(self._small_rate) if dynamics.size else 0.0
            small[stable] = unit * (rates / column(points, "batch_size"))[stable]
        if method != "exact" or (noise := self._noise("exact")) is None:
            extra = small
        else:
            limit = plateau.stable_rate(dynamics, noise, points[0].batch_size)
            if (chosen := stable & ~(rates >= limit)).any():
                extra[chosen] = plateau.plateau_noise(
                    dynamics, noise, self._small_rate, points[0].batch_size, rates[chosen]
                )
        best = dynamics.best_fit_error
        return Plateaus(floor + extra, floor, best, floor + small, limit, mean_limit)
