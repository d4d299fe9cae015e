"""A group's measurements as rows. Learners are in order of seed, then of grid point."""

from typing import Any

import numpy as np
import pyarrow as pa

from tdray.analysis.curves import plateau
from tdray.experiments.sweep.tables import CURVES, LEARNERS, VALUES
from tdray.experiments.task.prepared import Prepared
from tdray.td.curves import Curves
from tdray.td.grid import columns
from tdray.td.plan import Group, learner_id, scales_of
from tdray.td.schedule import recorded_updates, tail_updates


def _learners(group: Group, seeds: list[int], **outcome: Any) -> pa.Table:
    """`outcome` broadcasts to [seed, point]."""
    ids = np.array([[learner_id(each, seed) for each in group.point_ids] for seed in seeds])
    keys = {"learner_id": ids, "feature_set": group.feature_set, "seed": np.c_[seeds]}
    return LEARNERS.build(keys | columns(group.points) | outcome)


def failed_rows(group: Group, seeds: list[int], reason: str) -> dict[str, pa.Table]:
    """Return the rows of learners whose work failed."""
    return {LEARNERS.name: _learners(group, seeds, status="failed", reason=reason)}


def rows_of(
    prepared: Prepared,
    group: Group,
    seeds: list[int],
    curves: Curves,
    keep_values: bool,
    seconds: float,
) -> dict[str, pa.Table]:
    """Return the rows of a group's `curves` [seed, point, ...], each of which took `seconds`."""
    updates, stops, ok = group.points[0].updates, group.stops, curves.diverged_at < 0
    errors, summed, values = (part.reshape(ok.size, -1) for part in curves[:3])
    first_error, *_, variance = np.tile(scales_of(prepared.process, group.points), len(seeds))
    tail = np.nan_to_num(errors[:, np.isin(stops, tail_updates(updates))])
    level = plateau(tail, updates, first_error, variance)
    learners = _learners(
        group,
        seeds,
        status=np.where(ok, "ok", "diverged"),
        final_error=curves.value_error[..., -1],
        plateau_error=np.where(ok, level.error.reshape(ok.shape), np.nan),
        converged=ok & level.steady.reshape(ok.shape),
        diverged_at=np.ma.array(curves.diverged_at, mask=ok),
        seconds=seconds,
        float_bits=64 if group.double else 32,
    )
    ids = learners["learner_id"]
    learner, at = np.nonzero(np.isin(stops, recorded_updates(updates)) & ~np.isnan(errors))
    curve = {"value_error": errors[learner, at], "summed_error": summed[learner, at]}
    rows = {
        LEARNERS.name: learners,
        CURVES.name: CURVES.build(curve, learner_id=ids.take(learner), update=stops[at]),
    }
    if keep_values:
        learner, state = np.nonzero(ok.reshape(-1, 1) & prepared.process.valid)
        truth = np.stack([prepared.true_values[point.discount] for point in group.points])
        both = {"learned": values[learner, state], "true_value": truth[learner % len(truth), state]}
        rows[VALUES.name] = VALUES.build(both, learner_id=ids.take(learner), state=state)
    return rows
