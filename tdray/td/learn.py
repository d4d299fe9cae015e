"""Run a bundle of learners, a segment at a time. Both `tdray.learn` and sweeps call this."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np

from tdray.core.arrays import Floats, Matrix
from tdray.tasks.base import Process
from tdray.td.curves import Curves, first_divergence
from tdray.td.episodes import EpisodeSource
from tdray.td.evaluator import Evaluator, Feed
from tdray.td.plan import Bundle, Group, scales_of
from tdray.td.prepared import PreparedFeatures
from tdray.td.structure import UpdateForm

State: TypeAlias = dict[str, Any]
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
    state: State,
    for_gpu: bool,
) -> tuple[State, list[Finished] | None]:
    """Return the state after the bundle's next segment and, if that was its last, each group.

    A bundle also ends once all of its learners have diverged.
    """
    number = int(state.get("segments", 0))
    state = state | {"segments": np.array(number + 1)}
    firsts = [group.points[0] for group in bundle.groups]
    episodes = max(point.updates * point.batch_size for point in firsts)
    begin, end = (episodes * n // bundle.segments for n in (number, number + 1))
    earliest = min(begin // point.batch_size * point.batch_size for point in firsts)
    source = EpisodeSource(process, np.resize(bundle.seeds, bundle.width).tolist(), earliest, end)
    runs, alive = [], False
    for index, group in enumerate(bundle.groups):
        run = _GroupRun(process, true_values, features, group, source, for_gpu)
        keys = f"weights{index}", f"errors{index}"
        run.advance(state.get(keys[0]), state.get(keys[1]), begin, end)
        state |= zip(keys, (run.weights, run.errors), strict=True)
        runs.append(run)
        alive = alive or (number + 1 < bundle.segments and run.alive())
    return state, None if alive else [run.finished(len(bundle.seeds)) for run in runs]


class _GroupRun:
    """One group over one segment."""

    def __init__(
        self,
        process: Process,
        true_values: Mapping[float, Floats],
        features: PreparedFeatures,
        group: Group,
        source: EpisodeSource,
        for_gpu: bool,
    ) -> None:
        name, first = group.feature_set, group.points[0]
        self._group, self._matrix = group, features.factors[name]
        self._structure = structure = features.structures[name]
        value_power, _, self._scale, _ = scales_of(process, group.points)
        self._double, self._start = group.double, group.start
        if group.start is not None:
            # No first value can be larger than this, in mean square.
            power = process.visits @ structure.power * np.vecdot(group.start, group.start)
            self._double |= bool((power > SMALL_START**2 * value_power).any())
            self._scale = np.maximum(self._scale, power)
            if group.form is UpdateForm.DIAGONAL:  # a table's kernel learns the values themselves
                self._start = _times(group.start, self._matrix.T)
        with jax.enable_x64(self._double):
            self._evaluator = Evaluator(
                group.rule,
                group.form,
                features.basis(name, self._double),
                structure.width,
                Feed(source, first.batch_size, first.updates, for_gpu),
                group.points,
                features.error_measure(name, process, true_values),
            )

    def advance(self, weights: Floats | None, errors: Floats | None, begin: int, end: int) -> None:
        """Learn from episodes `begin` to `end`, going on from the earlier segments' arrays."""
        first, evaluator = self._group.points[0], self._evaluator
        begin, end = (min(first.updates, episode // first.batch_size) for episode in (begin, end))
        stops = self._group.stops[0 if errors is None else errors.shape[-1] :]
        with jax.enable_x64(self._double):
            weights = evaluator.start(self._start) if weights is None else weights
            reached, new = evaluator.run(weights, begin, end, stops[stops <= end])
        self.weights = np.asarray(reached)
        self.errors = new if errors is None else np.concatenate([errors, new], axis=-1)

    def alive(self) -> bool:
        return bool((first_divergence(self.errors[0], self._group.stops, self._scale) < 0).any())

    def finished(self, seeds: int) -> Finished:
        group = self._group
        with jax.enable_x64(self._double):
            values = self._evaluator.values(self.weights)[:seeds]
        errors = np.full((2, seeds, len(group.points), len(group.stops)), np.nan)
        errors[..., : self.errors.shape[-1]] = self.errors[:, :seeds]
        curves = Curves.of(errors, group.stops, values, self._scale)
        if group.start is None or self._start is None:
            return Finished(curves, None)
        weights = self._evaluator.weights(self.weights)[:seeds]
        weights = np.where(curves.diverged_at[..., None] < 0, weights, np.nan)
        if group.form is UpdateForm.DIAGONAL:
            power = self._structure.power
            moved = (weights - self._start) / np.where(power > 0, power, np.inf)
            weights = group.start + _times(moved, self._matrix)
        return Finished(curves, weights)


def _times(stack: Floats, matrix: Matrix) -> Floats:
    """`stack` [seed, learner, k] times a `matrix`, which may be sparse."""
    return np.asarray(stack.reshape(-1, stack.shape[-1]) @ matrix).reshape(*stack.shape[:2], -1)
