"""The theory at points of a `[td]` grid. Both `tdray.predict` and sweeps call this."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from tdray.core.arrays import Floats, Ints, Matrix
from tdray.tasks.base import Process
from tdray.td.grid import TDSetting, column
from tdray.theory import plateau
from tdray.theory.curves import Prediction, follow_moments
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

    def __init__(
        self, process: Process, features: Matrix, like: TDSetting, base: Floats | None = None
    ) -> None:
        """`base` has the values [state] before the first update, if they are not 0."""
        self.process = process
        processes = [phase.process for phase in process.phases(like.updates)]
        settings = features, like.discount, like.trace, base
        self.phases = [Dynamics(each, *settings) for each in processes]
        self.floors = np.array([each.floor_error for each in self.phases], float)  # [phase]
        self._linked = self.phases
        if len(processes) > 1:  # weights pass from phase to phase in one basis
            visited = np.sum([each.flow.occupancy for each in processes], axis=0)
            self._linked = [Dynamics(each, *settings, visited) for each in processes]
            for phase, (own, linked) in enumerate(zip(self.phases, self._linked, strict=True)):
                if phase and own.size < linked.size and _remembers(own, linked, features):
                    self.floors[phase] = np.nan
        self._noise, self._small_rate = cache(noise_of), cache(plateau.small_rate_covariance)

    def phase_at(self, updates: int, record: Ints) -> Ints:
        """Return the phase of each update in `record`, in a run of so many `updates`."""
        return np.searchsorted([phase.end for phase in self.process.phases(updates)[:-1]], record)

    def curves(self, model: str, points: Sequence[TDSetting], record: Ints) -> Prediction:
        """Return the expected errors [point, record] under a model, at updates in any order."""
        errors = np.full((2, len(points), len(record)), np.nan)
        # With phases, the length of the run sets when they change.
        lengths = column(points, "updates")
        lengths = lengths if len(self.phases) > 1 else np.full(len(points), record.max())
        for length in np.unique(lengths).tolist():
            rows, wanted = np.flatnonzero(lengths == length), np.flatnonzero(record <= length)
            some = [points[row] for row in rows.tolist()]
            errors[:, rows[:, None], wanted] = self._curves(model, some, length, record[wanted])
        return Prediction(*errors)

    def _curves(self, model: str, points: list[TDSetting], updates: int, record: Ints) -> Floats:
        batched = model != "mean"
        settings = [(p.learning_rate, p.decay, p.batch_size if batched else 1) for p in points]
        distinct, learner = np.unique(settings, axis=0, return_inverse=True)
        errors, state = np.empty((2, len(distinct), len(record))), None
        places, phases = self.phase_at(updates, record), self.process.phases(updates)
        for place, (dynamics, phase) in enumerate(zip(self._linked, phases, strict=True)):
            stops = np.append(record[places == place], phase.end) - phase.begin
            noise = self._noise(dynamics, model)
            found, state = follow_moments(dynamics, noise, distinct.T, stops, state, phase.begin)
            errors[:, :, places == place] = np.array(found)[..., :-1]
        return errors[:, learner]

    def plateaus(self, method: str, points: Sequence[TDSetting], phase: int = -1) -> Plateaus:
        """Return a phase's plateaus. For the method "exact" the points must share a batch size."""
        dynamics, floor = self.phases[phase], self.floors[phase]
        spans = np.array([self.process.phases(point.updates)[phase][1:] for point in points])
        amid_last_tenth = np.maximum(spans @ [0.05, 0.95], 1)
        rates = column(points, "learning_rate") * amid_last_tenth ** -column(points, "decay")
        small, extra = np.full((2, len(rates)), np.nan)
        limit, mean_limit = np.nan, np.nan
        if method != "floor":
            mean_limit = plateau.mean_stable_rate(dynamics)
        # Rates that decay faster than 1 / n have a finite sum, so the weights stop short.
        stable = (rates < mean_limit) & np.isfinite(floor) & (column(points, "decay") <= 1)
        if stable.any():
            unit = dynamics.spread(self._small_rate(dynamics)) if dynamics.size else 0.0
            small[stable] = unit * (rates / column(points, "batch_size"))[stable]
        if method != "exact" or (noise := self._noise(dynamics, "exact")) is None:
            extra = small
        else:
            limit = plateau.stable_rate(dynamics, noise, points[0].batch_size)
            if (chosen := stable & ~(rates >= limit)).any():
                extra[chosen] = plateau.plateau_noise(
                    dynamics, noise, self._small_rate(dynamics), points[0].batch_size, rates[chosen]
                )
        best = dynamics.best_fit_error
        return Plateaus(floor + extra, floor, best, floor + small, limit, mean_limit)


def _remembers(own: Dynamics, linked: Dynamics, features: Matrix) -> bool:
    """Whether a phase's floor depends on weights that only other phases can change.

    It does where episodes are cut off in a state that this phase never leaves.
    """
    moved = linked.features @ np.random.default_rng(0).standard_normal(linked.size)
    size = np.sqrt(own.initial_error) or 1.0
    base = own.base + size * moved / np.abs(moved).max()
    other = Dynamics(own.process, features, own.discount, own.trace, base).floor_error
    return other is None or not abs(other - (own.floor_error or 0)) <= 1e-9 * size**2
