"""`tdray.learn`: TD learners on arrays, grouped and run as a sweep's are."""

from itertools import pairwise
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike

from tdray.app.calls.problem import Chain, Problem, Section
from tdray.core.arrays import Floats, Ints, Matrix
from tdray.core.errors import InputError
from tdray.core.inputs import finite
from tdray.experiments.sweep.plan import Bundle, Group, Planner, scales_of
from tdray.tasks.base import Process
from tdray.td.episodes import EpisodeSource
from tdray.td.evaluator import Evaluator, Feed, on_gpu, to_device
from tdray.td.learners import curves_of, error_measure_of
from tdray.td.schedule import recorded_updates
from tdray.td.structure import UpdateForm, structure_of

SMALL_START = 10.0  # times the true values' size: a larger start would drown them in float32


class Learned(NamedTuple):
    """What `learn` returns. A learner's numbers are NaN once it has diverged, or ended."""

    updates: Ints  # [record]
    value_error: Floats  # [seed, learner, record]
    summed_error: Floats  # [seed, learner, record]
    weights: Floats  # [seed, learner, feature], after the learner's last update
    values: Floats  # [seed, learner, state], likewise
    true_values: Floats  # [learner, state]; NaN in a state that no episode reaches
    diverged_at: Ints  # [seed, learner]: the first measured update past the limit, or -1
    settings: np.recarray[Any, Any]  # a row for each learner


def learn(
    task: Chain | Section,
    features: Matrix | Section,
    *,
    learning_rate: ArrayLike,
    updates: ArrayLike,
    decay: ArrayLike = 0.0,
    batch_size: ArrayLike = 1,
    discount: ArrayLike | None = None,
    episode_length: ArrayLike | None = None,
    seeds: ArrayLike = 1,
    record: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    arena: Section | None = None,
) -> Learned:
    """The learning curves, weights and values of TD(0) learners (eq. 1.15), for some seeds.

    Each `[td]` key is a keyword, and takes one value or a list. There is a learner for each
    combination, and the learners of a seed see the same episodes.

    Args:
        task: A `Chain`, or a dict like `[task]`.
        features: A matrix [state, feature], dense or sparse, or a dict like `[features]`.
        seeds: A count, or a list of seeds.
        record: The updates after which to measure the errors, in any order. By default 0, ten to
            a decade, and the last.
        weights: To start from, in any shape that broadcasts to [seed, learner, feature].
        arena: A dict like `[arena]`, for a task that needs one.

    Raises:
        InputError: An argument is wrong.
    """
    keywords = dict(locals())
    del keywords["weights"]
    run = _Run(Problem.of("learn", **keywords), weights)
    for process in run.problem.processes():
        run.learn_on(process)
    return run.learned


class _Run:
    """Fills the arrays of `learned`, a group of learners at a time."""

    def __init__(self, problem: Problem, start: ArrayLike | None) -> None:
        self.problem, self._for_gpu = problem, on_gpu()
        self._structure = structure_of(problem.features)  # with no other basis than the user's
        (states, width), shape = problem.features.shape, (len(problem.seeds), len(problem.points))
        given = finite(np.asarray(0 if start is None else start), "learn: weights")
        try:
            self._start = np.broadcast_to(given, (*shape, width))
        except ValueError as error:
            raise InputError(
                f"learn: weights should broadcast to [seed, learner, feature], {(*shape, width)}, "
                f"and {given.shape} does not"
            ) from error
        errors = np.full((2, *shape, len(problem.record)), np.nan)
        self.learned = Learned(
            problem.record,
            errors[0],
            errors[1],
            np.empty((*shape, width)),
            np.empty((*shape, states)),
            np.empty((shape[1], states)),
            np.empty(shape, np.int64),
            problem.settings,
        )

    def learn_on(self, process: Process) -> None:
        problem = self.problem
        planner = Planner(process, {"": self._structure}, self._for_gpu)
        numbers = {("", point): str(number) for number, point in enumerate(problem.points)}
        place = {seed: number for number, seed in enumerate(problem.seeds)}
        for bundle in planner.bundles(planner.groups(numbers), problem.seeds, done=set()):
            for group in bundle.groups:
                at = np.ix_([place[seed] for seed in bundle.seeds], [*map(int, group.point_ids)])
                self._learn(process, bundle, group, at)

    def _learn(self, process: Process, bundle: Bundle, group: Group, at: tuple[Any, ...]) -> None:
        """The seeds of a `bundle`, whose results go `at` [seed, learner]."""
        features, record, last = self.problem.features, self.problem.record, group.points[0].updates
        start = self._start[at]
        value_power, _, return_power, _ = scales_of(process, group.points)
        # No first value can be larger than this, in mean square.
        start_power = process.visits @ self._structure.power * np.vecdot(start, start)
        double = group.double or bool((start_power > SMALL_START**2 * value_power).any())
        stops = np.union1d(record[record <= last], recorded_updates(last))
        true_values = {point.discount: process.true_value(point.discount) for point in group.points}
        measure = error_measure_of(process, true_values)
        # A table's kernel learns the values themselves.
        tabular = group.method is UpdateForm.DIAGONAL
        first = _times(start, features.T) if tabular else start

        with jax.enable_x64(double):
            basis, state, parts = to_device(self._structure, double), None, []
            batch_size, edges = (
                group.points[0].batch_size,
                np.linspace(0, last, bundle.segments + 1),
            )
            for begin, end in pairwise(np.unique(edges.astype(np.int64)).tolist()):
                source = EpisodeSource(process, bundle.seeds, begin * batch_size, end * batch_size)
                feed = Feed(source, batch_size, last, self._for_gpu)
                evaluator = Evaluator.of(
                    group.method, basis, self._structure.width, feed, group.points, measure
                )
                due = stops[(stops <= end) & ((stops > begin) | (state is None))]
                state, errors = evaluator.run(
                    evaluator.start(first) if state is None else state, begin, end, due
                )
                parts.append(errors)
            final, values = evaluator.weights(state), evaluator.values(state)

        count = start[..., 0].size
        limits = np.maximum(return_power, start_power).ravel()
        errors = np.concatenate(parts, axis=-1).reshape(2, count, -1)
        curves = curves_of(errors, stops, values.reshape(count, -1), limits)
        diverged_at = curves.diverged_at.reshape(start.shape[:2])
        final = np.where(diverged_at[..., None] < 0, final, np.nan)
        if tabular:
            power = self._structure.power
            final = start + _times((final - first) / np.where(power > 0, power, np.inf), features)

        learned, slots = self.learned, stops.searchsorted(np.minimum(record, last))
        for whole, part in (
            (learned.value_error, curves.value_error),
            (learned.summed_error, curves.summed_error),
        ):
            whole[at] = np.where(record <= last, part[:, slots], np.nan).reshape(
                *start.shape[:2], -1
            )
        learned.weights[at], learned.diverged_at[at] = final, diverged_at
        learned.values[at] = curves.values.reshape(values.shape)
        truth = np.array([true_values[point.discount] for point in group.points])
        learned.true_values[at[1].ravel()] = np.where(process.valid, truth, np.nan)


def _times(stack: Floats, matrix: Matrix) -> Floats:
    """`stack` [seed, learner, k] times a `matrix`, which may be sparse."""
    return np.asarray(stack.reshape(-1, stack.shape[-1]) @ matrix).reshape(*stack.shape[:2], -1)
