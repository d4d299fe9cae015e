"""The theory's work items, which run on an actor and return rows."""

from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from tdray.core.settings import fingerprint
from tdray.experiments.base import NUMERICS_VERSION
from tdray.experiments.sweep.predictions import tables
from tdray.tasks.base import Process
from tdray.td.grid import TDSetting, column, columns
from tdray.td.prepared import PreparedFeatures
from tdray.td.schedule import recorded_updates
from tdray.theory.packing import TooLargeError
from tdray.theory.parts import Part
from tdray.theory.solver import Solver
from tdray.theory.spectrum import Spectrum

Tables: TypeAlias = dict[str, pa.Table]


class Piece(NamedTuple):
    """One part at some points of the grid, which agree in the `UPDATE_KEYS`."""

    part: Part
    points: list[TDSetting]


class Fault(NamedTuple):
    """Why a piece has no rows."""

    reason: str
    past_limit: bool = False  # so that another run would do no better


def unit_id(feature_set: str, identity: str, part: Part, point: TDSetting) -> str:
    """Return the id of a curve, or of a spectrum, which serves any decay, batch and updates."""
    if part.key == "spectrum":
        point = point._replace(decay=0.0, batch_size=1, updates=1)
    return fingerprint(NUMERICS_VERSION, feature_set, identity, part, point)


def _plateaus(solver: Solver, piece: Piece, ids: list[str], name: str) -> Tables:
    numbers = solver.plateaus(piece.part.value, piece.points)._asdict()
    keys = columns(piece.points) | {"feature_set": name, "method": piece.part.value}
    return {tables.PLATEAUS.name: tables.PLATEAUS.build(keys | numbers)}


def _curves(solver: Solver, piece: Piece, ids: list[str], name: str) -> Tables:
    grids = [recorded_updates(point.updates) for point in piece.points]
    lengths, updates = list(map(len, grids)), np.concatenate(grids)
    record, slots = np.unique(updates, return_inverse=True)
    curve = np.repeat(np.arange(len(grids)), lengths)
    mean, noise = (x[curve, slots] for x in solver.curves(piece.part.value, piece.points, record))
    keys = columns(piece.points) | {"prediction_id": np.array(ids)}
    shared = {"feature_set": name, "model": piece.part.value}
    rows = {key: values[curve] for key, values in keys.items()} | {
        "update": updates,
        "value_error": mean + noise,
        "floor_error": solver.floor_error,
        "transient_error": mean - solver.floor_error,
        "noise_error": noise,
    }
    ends = keys | {"final_error": (mean + noise)[np.cumsum(lengths) - 1]}
    return {
        tables.PREDICTIONS.name: tables.PREDICTIONS.build(rows, **shared),
        tables.PREDICTED_CURVES.name: tables.PREDICTED_CURVES.build(ends, **shared),
    }


def _spectra(solver: Solver, piece: Piece, ids: list[str], name: str) -> Tables:
    spectrum, size = Spectrum(solver.dynamics), solver.dynamics.size
    keys = {key: column(piece.points, key)[:, None] for key in tables.SPECTRUM_KEYS}
    shared = keys | {"spectrum_id": np.array(ids)[:, None], "feature_set": name}
    orders = [spectrum.alignment(point.learning_rate) for point in piece.points]
    eigenvalues, contraction, power, alignment = map(np.stack, zip(*orders, strict=True))
    modes = {
        "mode": np.arange(1, size + 1),
        "eigenvalue_real": eigenvalues.real,
        "eigenvalue_imaginary": eigenvalues.imag,
        "contraction": contraction,
        "power": power,
        "alignment": alignment,
    }
    summary = {
        "rank": size,
        "condition_number": spectrum.condition,
        "eigenvector_condition": spectrum.eigenvector_condition,
    }
    return {
        tables.SPECTRA.name: tables.SPECTRA.build(modes, **shared),
        tables.CONDITIONING.name: tables.CONDITIONING.build(summary, **shared),
    }


def solve(
    process: Process, features: PreparedFeatures, name: str, identity: str, pieces: list[Piece]
) -> list[Tables | Fault]:
    """Return each piece's rows for the feature set `name`, or the reason why it has none."""
    solver = Solver(process, features.factors[name], pieces[0].points[0])
    answers: list[Tables | Fault] = []
    for piece in pieces:
        rows = {"plateau": _plateaus, "models": _curves, "spectrum": _spectra}[piece.part.key]
        ids = [unit_id(name, identity, piece.part, point) for point in piece.points]
        try:
            answers.append(rows(solver, piece, ids, name))
        except (ArithmeticError, MemoryError, np.linalg.LinAlgError) as error:
            answers.append(Fault(f"{type(error).__name__}: {error}"))
        except TooLargeError as error:
            answers.append(Fault(str(error), past_limit=True))
    return answers
