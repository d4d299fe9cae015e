"""The rows of one evolution."""

from typing import Any

import numpy as np

from tdray.core.arrays import Floats
from tdray.experiments.evolve.assessment import Assessment
from tdray.experiments.evolve.evolution import Condition, Evolution
from tdray.experiments.evolve.generations import History
from tdray.experiments.evolve.tables import RATES, STAGES
from tdray.experiments.task.columns import axis_columns
from tdray.features.evolvable import Parametric
from tdray.features.fields import Ways, on_states
from tdray.geometry.base import DIRECTIONS
from tdray.tasks.states import States

TRACK_POINTS = 21
Columns = dict[str, Any]

_STAGE = np.array(STAGES)[:, None]


def _plane(points: Floats) -> Columns:
    """The first two coordinates of [..., axis]."""
    return {"x": points[..., 0], "y": points[..., 1] if points.shape[-1] > 1 else np.nan}


def commit_row(condition: Condition, evolution: Evolution) -> Columns:
    """Return the settings in an evolution's own row."""
    search = evolution.search
    return {
        "condition_id": condition.condition_id,
        "feature_set": condition.features.label,
        **axis_columns(condition.features),
        **condition.td._asdict(),
        "method": search.method,
        "objective": search.score,
        "evolves": ", ".join(evolution.space.moving),
        "match_power": evolution.space.match_power,
        "population": search.method_class.population(search),
        "generations": search.generations,
    }


def _field_columns(evolution: Evolution, states: States, vectors: Floats) -> Columns:
    """[stage, field]"""
    parametric = evolution.space.parametric
    assert parametric.owners is not None
    values, first = evolution.space.values(vectors), parametric.values["centres"]
    sites, geometry = states.reward_sites, states.geometry
    centres = geometry.snapped(values["centres"]) if geometry else values["centres"]
    return {
        "stage": _STAGE,
        "feature": parametric.owners,
        "field": np.arange(len(parametric.owners)),
        **_plane(centres),
        "width": values["widths"],
        "amplitude": values["amplitudes"],
        "reward_distance": np.nan if sites is None else states.reward_distance(centres),
        "direction": _directions(parametric),
        "inside": on_states(states, first),
    }


def _directions(parametric: Parametric) -> Any:
    ways = parametric.layout
    directional = isinstance(ways, Ways) and ways.directions is not None
    return np.array(DIRECTIONS)[ways.directions] if directional else None


def _median_distances(fields: Columns) -> Floats | float:
    inside = fields["inside"]
    distances = np.broadcast_to(fields["reward_distance"], (len(STAGES), len(inside)))
    return np.median(distances[:, inside], axis=1) if inside.any() else np.nan


def _track_columns(evolution: Evolution, states: States, history: History) -> Columns:
    path = np.vstack([evolution.space.box.start, history.solutions])
    kept = np.unique(np.rint(np.linspace(0, len(path) - 1, TRACK_POINTS)).astype(int))
    centres = evolution.space.values(path[kept])["centres"]
    centres = states.geometry.snapped(centres) if states.geometry else centres
    return {"generation": kept[:, None], "field": np.arange(centres.shape[1]), **_plane(centres)}


def evolution_rows(
    evolution: Evolution, states: States, history: History, assessment: Assessment
) -> dict[str, Columns]:
    """Return the columns of each table, as arrays that broadcast."""
    space, scores = evolution.space, np.ma.masked_invalid(history.scores)
    vectors = np.array([space.box.start, history.solutions[-1]])
    rows: dict[str, Columns] = {"evolutions": _outcome(evolution, history, assessment)}
    rows["generations"] = {
        "generation": np.arange(len(scores)),
        "best_score": scores.min(axis=1).filled(np.nan),
        "mean_score": scores.mean(axis=1).filled(np.nan),
        "spread": history.spread,
        "diverged": np.isnan(history.scores).sum(axis=1),
    }
    rows["candidates"] = {
        "generation": np.arange(len(scores))[:, None],
        "candidate": np.arange(scores.shape[1]),
        "score": history.scores,
        "elite": history.elite,
        "parameters": history.candidates,
    }
    rows["solutions"] = {
        "stage": STAGES,
        "score": assessment.scores[:, 0],
        "best_rate": assessment.best_rates,
        "best_rate_score": assessment.scores[:, 1],
        "power": assessment.powers,
        "parameters": vectors.astype(np.float32),
    }
    rows["solution_curves"] = {
        "stage": _STAGE[:, None],
        "rate": np.array(RATES)[:, None],
        "update": assessment.updates,
        "value_error": assessment.value_error,
        "summed_error": assessment.summed_error,
    }
    if space.parametric.owners is not None:
        rows["fields"] = _field_columns(evolution, states, vectors)
        rows["solutions"]["median_reward_distance"] = _median_distances(rows["fields"])
        if "centres" in space.moving:
            rows["tracks"] = _track_columns(evolution, states, history)
    if assessment.grid_scores is not None:
        cells = {"stage": _STAGE, "feature": np.arange(space.parametric.features)}
        rows["grid_scores"] = cells | {"grid_score": assessment.grid_scores}
    if assessment.reward_sites is not None:
        rows["reward_sites"] = _plane(assessment.reward_sites)
    return rows


def _outcome(evolution: Evolution, history: History, assessment: Assessment) -> Columns:
    finite = np.isfinite(history.scores).sum(axis=1)
    lost = int((finite == 0).sum())
    short = int((finite < evolution.search.method_class.elites(evolution.search)).sum()) - lost
    status, reason = "ok", None
    if lost == len(finite):
        status, reason = "diverged", "every candidate diverged"
    elif np.isnan(assessment.scores[-1, 0]):
        status, reason = "diverged", "the final features diverged on fresh episodes"
    return {
        "status": status,
        "reason": reason,
        "short_generations": short,
        "lost_generations": lost,
    }
