"""The theory's work items, which run on an actor and return rows."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from tdray.core.settings import fingerprint
from tdray.experiments.base import NUMERICS_VERSION
from tdray.experiments.sweep.predictions import tables
from tdray.tasks.base import Process
from tdray.td.grid import TDSetting, column, columns
from tdray.td.prepared import PreparedFeatures
from tdray.td.schedule import by_phase, recorded_updates, with_record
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


class Subject(NamedTuple):
    """A variant of a feature set, as the theory's rows name it."""

    name: str  # in `PreparedFeatures`
    identity: str  # a fingerprint of the task and the features
    columns: dict[str, Any]
    record: list[int] | None


def unit_id(subject: Subject, part: Part, point: TDSetting) -> str:
    """Return the id of a curve, or of a spectrum, which serves any decay, batch and updates."""
    if part.key == "spectrum":
        point = point._replace(decay=0.0, batch_size=1, updates=1)
    return fingerprint(
        NUMERICS_VERSION, subject.columns["feature_set"], subject.identity, part, point
    )


def _plateaus(solver: Solver, piece: Piece, ids: list[str], subject: Subject) -> Tables:
    keys = {**subject.columns, **columns(piece.points), "method": piece.part.value}
    phases = range(len(solver.phases))
    found = [solver.plateaus(piece.part.value, piece.points, phase)._asdict() for phase in phases]
    rows = {tables.PLATEAUS.name: tables.PLATEAUS.build(found[-1], **keys)}
    if len(phases) > 1:
        parts = (found[phase] | {"phase": phase} for phase in phases)
        rows[tables.PHASE_PLATEAUS.name] = tables.PHASE_PLATEAUS.build(*parts, **keys)
    return rows


def _curves(solver: Solver, piece: Piece, ids: list[str], subject: Subject) -> Tables:
    # The checks of a sweep read the usual updates, so those are predicted whatever it records.
    grids = {
        last: with_record(by_phase(recorded_updates, solver.process.phases(last)), subject.record)
        for last in {point.updates for point in piece.points}
    }
    own = [grids[point.updates] for point in piece.points]
    lengths, updates = list(map(len, own)), np.concatenate(own)
    phases = np.concatenate([solver.phase_at(grid[-1], grid) for grid in own])
    record, slots = np.unique(updates, return_inverse=True)
    curve = np.repeat(np.arange(len(own)), lengths)
    mean, noise = (x[curve, slots] for x in solver.curves(piece.part.value, piece.points, record))
    keys = columns(piece.points) | {"prediction_id": np.array(ids)}
    shared = {**subject.columns, "model": piece.part.value}
    rows = {key: values[curve] for key, values in keys.items()} | {
        "update": updates,
        "phase": phases,
        "value_error": mean + noise,
        "floor_error": solver.floors[phases],
        "transient_error": mean - solver.floors[phases],
        "noise_error": noise,
    }
    ends = keys | {"final_error": (mean + noise)[np.cumsum(lengths) - 1]}
    return {
        tables.PREDICTIONS.name: tables.PREDICTIONS.build(rows, **shared),
        tables.PREDICTED_CURVES.name: tables.PREDICTED_CURVES.build(ends, **shared),
    }


def _spectra(solver: Solver, piece: Piece, ids: list[str], subject: Subject) -> Tables:
    spectrum, size = Spectrum(solver.phases[-1]), solver.phases[-1].size
    keys = {key: column(piece.points, key)[:, None] for key in tables.SPECTRUM_KEYS}
    shared = keys | {"spectrum_id": np.array(ids)[:, None], **subject.columns}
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
    process: Process, features: PreparedFeatures, subject: Subject, pieces: list[Piece]
) -> list[Tables | Fault]:
    """Return each piece's rows, or the reason why it has none."""
    matrix, base = features.factors[subject.name], features.first_values(subject.name)
    solver = Solver(process, matrix, pieces[0].points[0], base)
    answers: list[Tables | Fault] = []
    for piece in pieces:
        rows = {"plateau": _plateaus, "models": _curves, "spectrum": _spectra}[piece.part.key]
        ids = [unit_id(subject, piece.part, point) for point in piece.points]
        try:
            answers.append(rows(solver, piece, ids, subject))
        except (ArithmeticError, MemoryError, np.linalg.LinAlgError) as error:
            answers.append(Fault(f"{type(error).__name__}: {error}"))
        except TooLargeError as error:
            answers.append(Fault(str(error), past_limit=True))
    return answers
