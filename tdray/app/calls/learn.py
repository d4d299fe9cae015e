"""`tdray.learn`: TD learners on arrays, grouped and run as a sweep's are."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tdray.app.calls.problem import Chain, Problem, Section
from tdray.core.arrays import Floats, Ints, Matrix
from tdray.core.errors import InputError
from tdray.core.inputs import finite
from tdray.td.evaluator import on_gpu
from tdray.td.learn import Checkpoint, learn_segment
from tdray.td.plan import Planner
from tdray.td.prepared import PreparedFeatures
from tdray.td.schedule import recorded_updates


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
    seeds: ArrayLike = 1,
    record: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    arena: Section | None = None,
    **td: ArrayLike | None,
) -> Learned:
    """Return the learning curves, weights and values of TD learners, for some seeds.

    Each `[td]` key is a keyword, and takes one value or a list; `learning_rate` and `updates` are
    required. There is a learner for each combination, and those of a seed see the same episodes.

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
    problem = Problem.of("learn", task, features, seeds=seeds, record=record, arena=arena, **td)
    shape, (states, width) = (len(problem.seeds), len(problem.points)), problem.features.shape
    start, record = _start(weights, (*shape, width)), problem.record
    errors, diverged_at = np.empty((2, *shape, len(record))), np.empty(shape, np.int64)
    final, values = np.empty((*shape, width)), np.empty((*shape, states))
    truths = np.empty((shape[1], states))

    prepared, for_gpu = PreparedFeatures({"": problem.features}), on_gpu()
    numbers = {("", point): str(number) for number, point in enumerate(problem.points)}
    place = {seed: number for number, seed in enumerate(problem.seeds)}

    def stops(last: int) -> Ints:
        return np.array(
            sorted({*record[record <= last].tolist(), *recorded_updates(last).tolist()})
        )

    for process in problem.processes():
        truth = {each: process.true_value(each) for each in {p.discount for p in problem.points}}
        planner = Planner(process, prepared.structures, for_gpu, stops)
        for bundle in planner.bundles(planner.groups(numbers), problem.seeds, done=set()):
            rows = np.array([[place[seed]] for seed in bundle.seeds])
            places = [(rows, np.array(group.point_ids, int)) for group in bundle.groups]
            for number, at in enumerate(places):
                bundle.groups[number] = bundle.groups[number]._replace(start=start[at])
            state: Checkpoint = {}
            finished = None
            while finished is None:
                state, finished = learn_segment(process, truth, prepared, bundle, state, for_gpu)
            for group, at, (curves, learned) in zip(bundle.groups, places, finished, strict=True):
                slots, last = group.stops.searchsorted(record), group.stops[-1]
                measured = np.take(curves[:2], slots, axis=-1, mode="clip")
                errors[0][at], errors[1][at] = np.where(record <= last, measured, np.nan)
                final[at], values[at], diverged_at[at] = learned, curves.values, curves.diverged_at
                own = [truth[point.discount] for point in group.points]
                truths[at[1]] = np.where(process.valid, own, np.nan)
    return Learned(
        record, errors[0], errors[1], final, values, truths, diverged_at, problem.settings
    )


def _start(weights: ArrayLike | None, shape: tuple[int, int, int]) -> Floats:
    if weights is None:
        return np.zeros(shape)
    given = finite(np.asarray(weights), "learn: weights")
    try:
        return np.broadcast_to(given, shape)
    except ValueError as error:
        raise InputError(
            f"learn: weights should broadcast to [seed, learner, feature], {shape}, "
            f"and {given.shape} does not"
        ) from error
