"""`tdray.predict`: expected learning curves on arrays, from the theory that a sweep uses."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tdray.app.calls.problem import Chain, Problem, Section
from tdray.core.arrays import Floats, Ints, Matrix
from tdray.core.errors import InputError
from tdray.core.settings import suggest
from tdray.td.grid import UPDATE_KEYS, grouped
from tdray.theory.noise import MODELS
from tdray.theory.packing import TooLargeError
from tdray.theory.parts import Part, Sizes
from tdray.theory.solver import Solver


class Predicted(NamedTuple):
    """What `predict` returns. Errors are infinite after a divergence, and NaN after the end."""

    updates: Ints  # [record]
    value_error: Floats  # [learner, record]: the sum of the next two
    mean_error: Floats  # [learner, record]: the error of the mean weights
    noise_error: Floats  # [learner, record]: what the weights' variance adds
    floor_error: Floats  # [learner]: the error of the last phase's fixed point, or NaN
    settings: np.recarray[Any, Any]  # a row for each learner


def predict(
    task: Chain | Section,
    features: Matrix | Section,
    *,
    record: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    phases: Sequence[Section] | None = None,
    model: str = "exact",
    arena: Section | None = None,
    **td: ArrayLike | None,
) -> Predicted:
    """Return the expected learning curves of the learners of `learn`, with no sampling.

    The arguments are those of `learn`, with one set of `weights` for all learners, and:

    Args:
        model: "exact"; "gaussian", which takes the features to be Gaussian; or "mean", which leaves
            out the noise.

    Raises:
        InputError: An argument is wrong, or the problem is too large for the model.
    """
    if "seeds" in td:
        raise InputError("predict: takes no seeds, since it gives the mean over all of them")
    if model not in MODELS:
        raise InputError(f"predict: unknown model {model!r}; {suggest(model, MODELS)}")
    problem = Problem.of("predict", task, features, record=record, phases=phases, arena=arena, **td)
    start = problem.starts("predict", weights, ())
    base = problem.features @ start if start.any() else None
    part, settings = Part("models", model), problem.settings
    for rule in {point.learning_rule for point in problem.points}:
        if not part.holds_for(rule):
            raise InputError(f"predict: the {model} model does not hold for {rule}")
    parts, floors = np.empty((2, len(settings), len(problem.record))), np.empty(len(settings))
    number = {point: row for row, point in enumerate(problem.points)}
    processes = {process.episode_length: process for process in problem.processes()}
    for alike in grouped(problem.points, *UPDATE_KEYS):
        process, rows = processes[alike[0].episode_length], [number[point] for point in alike]
        try:
            if not (sizes := Sizes.of(process, problem.features, alike[0].trace)).fits(part):
                raise TooLargeError(str(sizes))
            solver = Solver(process, problem.features, alike[0], base)
            parts[:, rows] = solver.curves(model, alike, problem.record)
            floors[rows] = solver.floors[-1]
        except TooLargeError as error:
            way_round = '; model="mean" reaches further' * (model != "mean")
            raise InputError(
                f"predict: too large for the {model} model ({error}){way_round}"
            ) from error
    mean, spread = np.where(problem.record <= settings.updates[:, None], parts, np.nan)
    return Predicted(problem.record, mean + spread, mean, spread, floors, settings)
