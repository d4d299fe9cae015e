"""The rows of one evolution."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.spatial import KDTree

from tdray.core.arrays import Floats
from tdray.experiments.evolve.assessment import Assessment
from tdray.experiments.evolve.evolution import Evolution, Unit
from tdray.experiments.evolve.history import History
from tdray.experiments.evolve.tables import RATES, STAGES
from tdray.features.fields import bin_sizes
from tdray.tasks.states import States

TRACK_POINTS = 21
Columns = dict[str, Any]

_STAGE = np.array(STAGES)[:, None]


def _table(unit: Unit, columns: Mapping[str, Any], **lists: pa.Array) -> pa.Table:
    """A row for each entry of the broadcast `columns`. What is not finite becomes null."""
    whose = {"evolution_id": unit.evolution_id, "seed": unit.seed, "control": unit.control}
    flat = [array.ravel() for array in np.broadcast_arrays(*columns.values())]
    arrays = {name: pa.repeat(value, len(flat[0])) for name, value in whose.items()}
    for name, array in zip(columns, flat, strict=True):
        arrays[name] = pa.array(
            array, mask=~np.isfinite(array) if array.dtype.kind == "f" else None
        )
    return pa.table(arrays | lists)


def _vectors(array: Floats) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(array.astype(np.float32).ravel(), array.shape[-1])


def _plane(points: Floats) -> Columns:
    """The first two coordinates of [..., axis]."""
    return {"x": points[..., 0], "y": points[..., 1] if points.shape[-1] > 1 else np.nan}


def commit_row(
    unit: Unit, evolution: Evolution, seconds: float, status: str, reason: str | None, **counts: int
) -> Columns:
    search, condition = evolution.search, unit.condition
    row = {
        "evolution_id": unit.evolution_id,
        "seed": unit.seed,
        "control": unit.control,
        "condition_id": condition.condition_id,
        "feature_set": condition.features.label,
        "width": condition.width,
        **condition.td._asdict(),
        "method": search.method,
        "objective": search.score,
        "evolves": ", ".join(evolution.space.moving),
        "match_power": evolution.space.match_power,
        "population": search.method_class.population(search),
        "generations": search.generations,
        "status": status,
        "reason": reason,
        "short_generations": counts.get("short"),
        "lost_generations": counts.get("lost"),
        "seconds": seconds,
    }
    return {name: [value] for name, value in row.items()}


def _field_columns(evolution: Evolution, states: States, vectors: Floats) -> Columns:
    """[stage, field]"""
    parametric = evolution.space.parametric
    assert parametric.owners is not None
    values, first = evolution.space.values(vectors), parametric.values["centres"]
    sites, sizes = states.reward_sites, bin_sizes(states)
    bins_away = KDTree(states.coordinates / sizes).query(first / sizes, p=np.inf)[0]
    return {
        "stage": _STAGE,
        "feature": parametric.owners,
        "field": np.arange(len(parametric.owners)),
        **_plane(values["centres"]),
        "width": values["widths"],
        "amplitude": values["amplitudes"],
        "reward_distance": np.nan if sites is None else states.reward_distance(values["centres"]),
        "inside": bins_away <= 0.5 + 1e-9,
    }


def _median_distances(fields: Columns) -> Floats | float:
    inside = fields["inside"]
    distances = np.broadcast_to(fields["reward_distance"], (len(STAGES), len(inside)))
    return np.median(distances[:, inside], axis=1) if inside.any() else np.nan


def _track_columns(evolution: Evolution, history: History) -> Columns:
    path = np.vstack([evolution.space.box.start, history.solutions])
    kept = np.unique(np.rint(np.linspace(0, len(path) - 1, TRACK_POINTS)).astype(int))
    centres = evolution.space.values(path[kept])["centres"]
    return {"generation": kept[:, None], "field": np.arange(centres.shape[1]), **_plane(centres)}


def _search_rows(unit: Unit, history: History) -> dict[str, pa.Table]:
    scores, generation = np.ma.masked_invalid(history.scores), np.arange(len(history.scores))
    generations = {
        "generation": generation,
        "best_score": scores.min(axis=1).filled(np.nan),
        "mean_score": scores.mean(axis=1).filled(np.nan),
        "spread": history.spread,
        "diverged": np.isnan(history.scores).sum(axis=1),
    }
    candidates = {
        "generation": generation[:, None],
        "candidate": np.arange(scores.shape[1]),
        "score": history.scores,
        "elite": history.elite,
    }
    return {
        "generations": _table(unit, generations),
        "candidates": _table(unit, candidates, parameters=_vectors(history.candidates)),
    }


def evolution_rows(
    unit: Unit,
    evolution: Evolution,
    states: States,
    history: History,
    assessment: Assessment,
    seconds: float,
) -> dict[str, Any]:
    space, search = evolution.space, evolution.search
    vectors = np.array([space.box.start, history.solutions[-1]])
    rows: dict[str, Any] = _search_rows(unit, history)

    medians: Floats | float = np.nan
    if space.parametric.owners is not None:
        fields = _field_columns(evolution, states, vectors)
        rows["fields"], medians = _table(unit, fields), _median_distances(fields)
        if "centres" in space.moving:
            rows["tracks"] = _table(unit, _track_columns(evolution, history))
    if assessment.grid_scores is not None:
        cells = {"stage": _STAGE, "feature": np.arange(space.parametric.features)}
        rows["grid_scores"] = _table(unit, cells | {"grid_score": assessment.grid_scores})
    if assessment.reward_sites is not None:
        rows["reward_sites"] = _table(unit, _plane(assessment.reward_sites))

    solutions = {
        "stage": STAGES,
        "score": assessment.scores[:, 0],
        "best_rate": assessment.best_rates,
        "best_rate_score": assessment.scores[:, 1],
        "power": assessment.powers,
        "median_reward_distance": medians,
    }
    rows["solutions"] = _table(unit, solutions, parameters=_vectors(vectors))
    curves = {
        "stage": _STAGE[:, None],
        "rate": np.array(RATES)[:, None],
        "update": assessment.updates,
        "value_error": assessment.value_error,
        "summed_error": assessment.summed_error,
    }
    rows["solution_curves"] = _table(unit, curves)

    finite = np.isfinite(history.scores).sum(axis=1)
    lost = int((finite == 0).sum())
    short = int((finite < search.method_class.elites(search)).sum()) - lost
    status, reason = "ok", None
    if lost == len(finite):
        status, reason = "diverged", "every candidate diverged"
    elif np.isnan(assessment.scores[-1, 0]):
        status, reason = "diverged", "the final features diverged on fresh episodes"
    rows["evolutions"] = commit_row(
        unit, evolution, seconds, status, reason, short=short, lost=lost
    )
    return rows
