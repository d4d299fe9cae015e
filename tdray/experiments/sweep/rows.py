"""A group's measurements as rows. Learners are in order of seed, then of grid point."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from tdray.analysis.curves import plateau
from tdray.experiments.sweep.tables import CURVES, LEARNERS, PHASES, VALUES, WEIGHTS
from tdray.experiments.task.prepared import Prepared
from tdray.td.grid import column, columns
from tdray.td.plan import Group, learner_id
from tdray.td.precision import scales_of
from tdray.td.schedule import by_phase, recorded_updates, tail_updates

if TYPE_CHECKING:
    from tdray.td.learn import Finished


class Output(NamedTuple):
    """What a sweep stores of its learners."""

    features: Mapping[str, Mapping[str, Any]]  # each feature set's columns, by its inner name
    values: bool = True
    weights: bool = False
    record: list[int] | None = None


def _learners(group: Group, seeds: list[int], output: Output, **outcome: Any) -> pa.Table:
    """`outcome` broadcasts to [seed, point]."""
    ids = np.array([[learner_id(each, seed) for each in group.point_ids] for seed in seeds])
    keys = {"learner_id": ids, "seed": np.c_[seeds], **output.features[group.feature_set]}
    return LEARNERS.build(keys | columns(group.points) | outcome)


def failed_rows(group: Group, seeds: list[int], output: Output, reason: str) -> pa.Table:
    """Return the rows in `learners` of a group whose work failed."""
    return _learners(group, seeds, output, status="failed", reason=reason)


def rows_of(
    prepared: Prepared,
    group: Group,
    seeds: list[int],
    finished: "Finished",
    output: Output,
    seconds: float,
) -> dict[str, pa.Table]:
    """Return the rows of a group's learners, each of which took `seconds`."""
    curves, stops, process = finished.curves, group.stops, prepared.process
    ok, phases = curves.diverged_at < 0, process.phases(group.points[0].updates)
    errors, summed, values = (part.reshape(ok.size, -1) for part in curves[:3])
    ends = []
    for own, begin, end in phases:
        first_error, *_, variance = np.tile(scales_of(own, group.points), len(seeds))
        tail = errors[:, stops.searchsorted(begin + tail_updates(end - begin))]
        level, final = plateau(np.nan_to_num(tail), end - begin, first_error, variance), tail[:, -1]
        outcome = {
            "final_error": final,
            "plateau_error": np.where(np.isnan(final), np.nan, level.error),
            "converged": level.steady & ~np.isnan(final),
        }
        ends.append(outcome)
    learners = _learners(
        group,
        seeds,
        output,
        status=np.where(ok, "ok", "diverged"),
        diverged_at=np.ma.array(curves.diverged_at, mask=ok),
        seconds=seconds,
        float_bits=64 if finished.double else 32,
        **{name: each.reshape(ok.shape) for name, each in ends[-1].items()},
    )
    ids, kept = learners["learner_id"], ok.reshape(-1, 1)
    stored = np.isin(stops, output.record or by_phase(recorded_updates, phases))
    learner, at = np.nonzero(stored & ~np.isnan(errors))
    curve = {
        "learner_id": ids.take(learner),
        "update": stops[at],
        "phase": np.searchsorted([phase.end for phase in phases], stops[at]),
        "value_error": errors[learner, at],
        "summed_error": summed[learner, at],
    }
    rows = {LEARNERS.name: learners, CURVES.name: CURVES.build(curve)}
    if len(phases) > 1:
        parts = (each | {"phase": n, "last_update": phases[n].end} for n, each in enumerate(ends))
        rows[PHASES.name] = PHASES.build(*parts, learner_id=ids)
    if output.values:
        learner, state = np.nonzero(kept & process.valid)
        truth = np.stack([prepared.true_values[point.discount] for point in group.points])
        td_errors = process.td_errors(values, np.tile(column(group.points, "discount"), len(seeds)))
        by_state = {
            "learned": values[learner, state],
            "true_value": truth[learner % len(truth), state],
            "td_error": td_errors[learner, state],
        }
        rows[VALUES.name] = VALUES.build(by_state, learner_id=ids.take(learner), state=state)
    if output.weights and finished.weights is not None:
        weights = finished.weights.reshape(ok.size, -1)
        learner, feature = np.nonzero(np.broadcast_to(kept, weights.shape))
        by_feature = {"feature": feature, "weight": weights[learner, feature]}
        rows[WEIGHTS.name] = WEIGHTS.build(by_feature, learner_id=ids.take(learner))
    return rows
