"""The theory's work items, which run on an actor and return rows."""

import math
from collections.abc import Sequence
from functools import cache, cached_property, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from tdray.core.arrays import Floats
from tdray.core.settings import fingerprint
from tdray.experiments.base import NUMERICS_VERSION
from tdray.experiments.sweep.work import Features
from tdray.tasks.base import Process
from tdray.td.grid import TDSetting
from tdray.td.schedule import recorded_updates
from tdray.theory import plateau
from tdray.theory.curves import predict_curves
from tdray.theory.dynamics import Dynamics
from tdray.theory.noise import noise_of
from tdray.theory.packing import TooLargeError
from tdray.theory.parts import Part
from tdray.theory.spectrum import Spectrum

Tables: TypeAlias = dict[str, Any]


class Piece(NamedTuple):
    """One part at some points of the grid, which share their discount."""

    part: Part
    points: list[TDSetting]


class Fault(NamedTuple):
    """Why a piece has no rows."""

    reason: str
    past_limit: bool = False  # so that another run would do no better


def unit_id(feature_set: str, identity: str, part: Part, point: TDSetting) -> str:
    """Of a curve or a spectrum. One spectrum serves every decay, batch size and length of run."""
    if part.key == "spectrum":
        point = point._replace(decay=0.0, batch_size=1, updates=1)
    return fingerprint(NUMERICS_VERSION, feature_set, identity, part, point)


def _nullable(values: Floats) -> pa.Array:
    return pa.array(values, pa.float64(), mask=~np.isfinite(values))


class _Solver:
    def __init__(self, dynamics: Dynamics, feature_set: str, identity: str) -> None:
        self.dynamics, self.feature_set, self.identity = dynamics, feature_set, identity
        self.floor = math.nan if dynamics.floor_error is None else dynamics.floor_error
        self._noise = cache(partial(noise_of, dynamics))  # by model

    @cached_property
    def _small_rate(self) -> Floats:
        return plateau.small_rate_covariance(self.dynamics)

    @cached_property
    def _best_fit(self) -> float:
        return self.dynamics.best_fit_error

    def _conditions(self, points: Sequence[TDSetting]) -> Tables:
        columns = dict(zip(TDSetting._fields, np.array(points, object).T.tolist(), strict=True))
        return {"feature_set": [self.feature_set] * len(points), **columns}

    def _ids(self, piece: Piece) -> list[str]:
        return [unit_id(self.feature_set, self.identity, piece.part, p) for p in piece.points]

    def plateau(self, piece: Piece) -> Tables:
        dynamics, method = self.dynamics, piece.part.value
        rates, decays, batches, _, _, updates = np.array(piece.points).T
        rates = rates * np.maximum(0.95 * updates, 1) ** -decays  # amid the last tenth
        small, extra, limits = np.full((3, len(rates)), np.nan)
        mean_limit = np.nan if method == "floor" else plateau.mean_stable_rate(dynamics)
        stable = (rates < mean_limit) & np.isfinite(self.floor)
        if stable.any():
            unit = dynamics.spread(self._small_rate) if dynamics.size else 0.0
            small[stable] = unit * (rates / batches)[stable]
        noise = self._noise(piece.part.noise)
        if noise is None:
            extra = small
        else:
            batch = piece.points[0].batch_size  # of the whole piece
            limits[:] = plateau.stable_rate(dynamics, noise, batch)
            if (chosen := stable & ~(rates >= limits)).any():
                extra[chosen] = plateau.plateau_noise(
                    dynamics, noise, self._small_rate, batch, rates[chosen]
                )
        numbers = {
            "predicted_error": self.floor + extra,
            "floor_error": self.floor,
            "best_fit_error": self._best_fit,
            "small_rate_error": self.floor + small,
            "stable_rate": limits,
            "mean_stable_rate": mean_limit,
        }
        columns = {name: _nullable(np.full(len(rates), value)) for name, value in numbers.items()}
        conditions = self._conditions(piece.points) | {"method": [method] * len(rates)}
        return {"plateaus": pa.table(conditions | columns)}

    def models(self, piece: Piece) -> Tables:
        model, noise = piece.part.value, self._noise(piece.part.noise)
        grids = {
            updates: recorded_updates(updates) for updates in {p.updates for p in piece.points}
        }
        record = np.unique(np.concatenate(list(grids.values())))
        settings = [(p.learning_rate, p.decay, p.batch_size if noise else 1) for p in piece.points]
        distinct, learner = np.unique(settings, axis=0, return_inverse=True)
        rates, decays, batches = distinct.T
        mean, spread = predict_curves(self.dynamics, rates, record, decays, batches, noise)

        lengths = [len(grids[point.updates]) for point in piece.points]
        curve = np.repeat(np.arange(len(lengths)), lengths)
        updates = np.concatenate([grids[point.updates] for point in piece.points])
        cells = learner[curve], np.searchsorted(record, updates)
        errors = mean[cells] + spread[cells]
        keys = {"prediction_id": self._ids(piece), "model": [model] * len(lengths)}
        curves = pa.table(self._conditions(piece.points) | keys)
        rows = curves.take(curve).append_column("update", pa.array(updates))
        for name, values in {
            "value_error": errors,
            "floor_error": np.full(len(curve), self.floor),
            "transient_error": mean[cells] - self.floor,
            "noise_error": spread[cells],
        }.items():
            rows = rows.append_column(name, _nullable(values))
        final = _nullable(errors[np.cumsum(lengths) - 1])
        return {"predictions": rows, "predicted_curves": curves.append_column("final_error", final)}

    def spectrum(self, piece: Piece) -> Tables:
        spectrum, size, count = Spectrum(self.dynamics), self.dynamics.size, len(piece.points)
        conditions = self._conditions(piece.points)
        names = "feature_set", "discount", "episode_length", "learning_rate"
        keys = pa.table({"spectrum_id": self._ids(piece)} | {n: conditions[n] for n in names})
        orders = [spectrum.alignment(point.learning_rate) for point in piece.points]
        eigenvalues, contraction, power, alignment = map(np.concatenate, zip(*orders, strict=True))
        modes = keys.take(np.repeat(np.arange(count), size)).to_pydict() | {
            "mode": np.tile(np.arange(1, size + 1), count),
            "eigenvalue_real": eigenvalues.real,
            "eigenvalue_imaginary": eigenvalues.imag,
            "contraction": contraction,
            "power": power,
            "alignment": alignment,
        }
        summary = keys.to_pydict() | {
            "rank": [size] * count,
            "condition_number": _nullable(np.full(count, spectrum.condition)),
            "eigenvector_condition": [spectrum.eigenvector_condition] * count,
        }
        return {"spectra": pa.table(modes), "conditioning": pa.table(summary)}


def solve(
    process: Process, features: Features, feature_set: str, identity: str, pieces: list[Piece]
) -> list[Tables | Fault]:
    """Each piece's rows, or the reason why it has none."""
    dynamics = Dynamics(process, features.factors[feature_set], pieces[0].points[0].discount)
    solver = _Solver(dynamics, feature_set, identity)
    methods = {"plateau": solver.plateau, "models": solver.models, "spectrum": solver.spectrum}
    answers: list[Tables | Fault] = []
    for piece in pieces:
        try:
            answers.append(methods[piece.part.key](piece))
        except (ArithmeticError, MemoryError, np.linalg.LinAlgError) as error:
            answers.append(Fault(f"{type(error).__name__}: {error}"))
        except TooLargeError as error:
            answers.append(Fault(str(error), past_limit=True))
    return answers
