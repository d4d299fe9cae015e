"""A group's measurements as rows. Learners are in order of seed, then of grid point."""

from typing import Any

import numpy as np
import pyarrow as pa

from tdray.analysis.curves import plateau
from tdray.core.arrays import Floats, Ints
from tdray.experiments.sweep.plan import Group, learner_id, scales_of
from tdray.experiments.sweep.tables import CURVES, LEARNERS, VALUES
from tdray.experiments.task.prepared import Prepared
from tdray.td import schedule
from tdray.td.grid import TDSetting


def _learners(group: Group, seeds: list[int], outcome: dict[str, Any]) -> pa.Table:
    ids = [learner_id(point_id, seed) for seed in seeds for point_id in group.point_ids]
    settings = dict(
        zip(TDSetting._fields, zip(*group.points * len(seeds), strict=True), strict=True)
    )
    blank = {field.name: pa.nulls(len(ids), field.type) for field in LEARNERS.schema}
    names = {"learner_id": ids, "feature_set": [group.feature_set] * len(ids)}
    seed = {"seed": np.repeat(seeds, len(group.points))}
    return LEARNERS.conform(blank | names | seed | settings | outcome)


def failed_rows(group: Group, seeds: list[int], reason: str) -> dict[str, pa.Table]:
    count = len(seeds) * len(group.points)
    outcome = {"status": ["failed"] * count, "reason": [reason] * count}
    return {LEARNERS.name: _learners(group, seeds, outcome)}


def rows_of(
    prepared: Prepared,
    group: Group,
    seeds: list[int],
    errors: Floats,
    values: Floats | None,
    seconds: float,
) -> dict[str, pa.Table]:
    """`errors` are [2, seed, point, measurement], and `values` [seed, point, state]."""
    updates = group.points[0].updates
    measured = schedule.measured_updates(updates)
    # A bundle stops early when all its learners have diverged.
    unmeasured = ((0, 0), (0, 0), (0, len(measured) - errors.shape[-1]))
    errors = np.pad(errors.reshape(2, -1, errors.shape[-1]), unmeasured, constant_values=np.nan)
    scales = np.tile(scales_of(prepared.process, group.points), len(seeds))
    first_error, _, return_power, return_variance = scales
    diverged_at = schedule.first_divergence(errors[0], measured, return_power)
    ok = diverged_at < 0
    tail = errors[0][:, np.isin(measured, schedule.tail_updates(updates))]
    level = plateau(np.where(ok[:, None], tail, 0), updates, first_error, return_variance)
    outcome = {
        "status": np.where(ok, "ok", "diverged").tolist(),
        "final_error": pa.array(errors[0, :, -1], mask=~ok),
        "plateau_error": pa.array(level.error, mask=~ok),
        "converged": ok & level.steady,
        "diverged_at": pa.array(diverged_at, mask=ok),
        "seconds": np.full(len(ok), seconds),
        "float_bits": np.full(len(ok), 64 if group.double else 32),
    }
    learners = _learners(group, seeds, outcome)
    ids = learners["learner_id"]

    recorded = np.isin(measured, schedule.recorded_updates(updates))
    learner, at = np.nonzero(recorded & (ok[:, None] | (measured < diverged_at[:, None])))
    curves = {
        "learner_id": ids.take(learner),
        "update": measured[at],
        "value_error": errors[0, learner, at],
        "summed_error": errors[1, learner, at],
    }
    rows = {LEARNERS.name: learners, CURVES.name: CURVES.conform(curves)}
    if values is not None:
        rows[VALUES.name] = _values(prepared, group, ids, np.flatnonzero(ok), values)
    return rows


def _values(prepared: Prepared, group: Group, ids: Any, kept: Ints, values: Floats) -> pa.Table:
    states = np.flatnonzero(prepared.process.valid)
    truth = np.stack([prepared.true_values[point.discount][states] for point in group.points])
    rows = {
        "learner_id": ids.take(np.repeat(kept, len(states))),
        "state": np.tile(states, len(kept)),
        "learned": values.reshape(len(ids), -1)[np.ix_(kept, states)].ravel(),
        "true_value": truth[kept % len(truth)].ravel(),
    }
    return VALUES.conform(rows)
