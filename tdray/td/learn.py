"""Run a bundle of learners, a segment at a time. Both `tdray.learn` and sweeps call this."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np

from tdray.core.arrays import Floats, Matrix
from tdray.tasks.base import Process
from tdray.td.curves import Curves
from tdray.td.episodes import EpisodeSource
from tdray.td.evaluator import Evaluator, Feed
from tdray.td.plan import Bundle, Group, scales_of
from tdray.td.prepared import PreparedFeatures
from tdray.td.structure import UpdateForm

Checkpoint: TypeAlias = dict[str, Any]
"""Arrays by name: the segments done, and each group's weights and errors. Empty at the start."""

SMALL_START = 10.0  # times the true values' size: a larger start would drown them in float32


class Finished(NamedTuple):
    """A group's learners after their last update. The leading axes are [seed, learner]."""

    curves: Curves  # at the group's `stops`
    weights: Floats | None  # [seed, learner, feature], for a group that was given its `start`


def learn_segment(
    process: Process,
    true_values: Mapping[float, Floats],
    features: PreparedFeatures,
    bundle: Bundle,
    state: Mapping[str, Any],
    for_gpu: bool,
) -> tuple[Checkpoint, list[Finished] | None]:
    """Return the state after the bundle's next segment and, if that was its last, each group.

    A bundle also ends once all of its learners have diverged.
    """
    number = int(state.get("segments", 0))
    after = {**state, "segments": np.array(number + 1)}
    firsts = [group.points[0] for group in bundle.groups]
    episodes = max(point.updates * point.batch_size for point in firsts)
    span = [episodes * n // bundle.segments for n in (number, number + 1)]
    earliest = min(span[0] // point.batch_size * point.batch_size for point in firsts)
    seeds = (bundle.seeds * bundle.width)[: bundle.width]
    source = EpisodeSource(process, seeds, earliest, span[1])

    def advance(index: int, group: Group) -> Finished:
        name, first, start = group.feature_set, group.points[0], group.start
        structure, matrix = features.structures[name], features.factors[name]
        value_power, _, scale, _ = scales_of(process, group.points)
        # No first value can be larger than this, in mean square.
        power = 0 if start is None else process.visits @ structure.power * np.vecdot(start, start)
        double = group.double or bool(np.any(power > SMALL_START**2 * value_power))
        if tabular := start is not None and group.form is UpdateForm.DIAGONAL:
            start = _times(start, matrix.T)  # a table's kernel learns the values themselves

        begin, end = (min(first.updates, episode // first.batch_size) for episode in span)
        errors = np.full((2, bundle.width, len(group.points), len(group.stops)), np.nan)
        earlier = state.get(f"errors{index}", errors[..., :0])
        done, due = earlier.shape[-1], group.stops.searchsorted(end, "right")
        with jax.enable_x64(double):
            feed = Feed(source, first.batch_size, first.updates, for_gpu)
            measure = features.error_measure(name, process, true_values)
            basis = features.basis(name, double)
            evaluator = Evaluator(group.form, basis, structure.width, feed, group.points, measure)
            weights = state[f"weights{index}"] if number else evaluator.start(start)
            weights, new = evaluator.run(weights, begin, end, group.stops[done:due])
            values = evaluator.values(weights)
        errors[..., :due] = np.concatenate([earlier, new], axis=-1)
        after.update({f"weights{index}": np.asarray(weights), f"errors{index}": errors[..., :due]})

        own = slice(len(bundle.seeds))
        curves = Curves.of(errors[:, own], group.stops, values[own], np.maximum(scale, power))
        # Errors that are yet to be measured are NaN, as if the learner had diverged there.
        alive.append(bool((curves.diverged_at > end).any()))
        if start is None or group.start is None:
            return Finished(curves, None)
        weights = np.where(
            curves.diverged_at[..., None] < 0, evaluator.weights(weights)[own], np.nan
        )
        if tabular:
            moved = (weights - start) / np.where(structure.power > 0, structure.power, np.inf)
            weights = group.start + _times(moved, matrix)
        return Finished(curves, weights)

    alive: list[bool] = []
    finished = [advance(index, group) for index, group in enumerate(bundle.groups)]
    return after, None if any(alive) else finished


def _times(stack: Any, matrix: Matrix) -> Floats:
    """`stack` [seed, learner, k] times a `matrix`, which may be sparse."""
    return np.asarray(stack.reshape(-1, stack.shape[-1]) @ matrix).reshape(*stack.shape[:2], -1)
