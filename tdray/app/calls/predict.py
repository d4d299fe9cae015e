"""`tdray.predict`: expected learning curves on arrays, from the theory that a sweep uses."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tdray.app.calls.problem import Chain, Problem, Section
from tdray.core.arrays import Floats, Ints, Matrix
from tdray.core.errors import InputError
from tdray.core.settings import suggest
from tdray.theory.curves import predict_curves
from tdray.theory.dynamics import Dynamics
from tdray.theory.noise import MODELS, noise_of
from tdray.theory.packing import TooLargeError
from tdray.theory.parts import Part, Sizes


class Predicted(NamedTuple):
    """What `predict` returns. Errors are infinite after a divergence, and NaN after the end."""

    updates: Ints  # [record]
    value_error: Floats  # [learner, record]: the sum of the next two
    mean_error: Floats  # [learner, record]: the error of the mean weights
    noise_error: Floats  # [learner, record]: what the weights' variance adds
    floor_error: Floats  # [learner]: the error of TD's fixed point; NaN if there is none
    settings: np.recarray[Any, Any]  # a row for each learner


def predict(
    task: Chain | Section,
    features: Matrix | Section,
    *,
    learning_rate: ArrayLike,
    updates: ArrayLike,
    decay: ArrayLike = 0.0,
    batch_size: ArrayLike = 1,
    discount: ArrayLike | None = None,
    episode_length: ArrayLike | None = None,
    record: ArrayLike | None = None,
    model: str = "exact",
    arena: Section | None = None,
) -> Predicted:
    """The expected learning curves of the learners of `learn`, from weights of 0, with no sampling.

    The arguments are those of `learn`, and:

    Args:
        model: "exact"; "gaussian", which takes the features to be Gaussian; or "mean", which leaves
            out the noise.

    Raises:
        InputError: An argument is wrong, or the problem is too large for the model.
    """
    keywords = dict(locals())
    if keywords.pop("model") not in MODELS:
        raise InputError(f"predict: unknown model {model!r}; {suggest(model, MODELS)}")
    problem = Problem.of("predict", **keywords)
    settings = problem.settings
    stops, slots = np.unique(problem.record, return_inverse=True)
    parts, floors = np.empty((2, len(settings), len(stops))), np.empty(len(settings))
    for process in problem.processes():
        here = settings.episode_length == process.episode_length
        try:
            sizes = Sizes.of(process, problem.features)
            if not sizes.fits(Part("models", model)):
                raise TooLargeError(str(sizes))
            for each in np.unique(settings.discount).tolist():
                alike = here & (settings.discount == each)
                dynamics, some = Dynamics(process, problem.features, each), settings[alike]
                noise = noise_of(dynamics, model)
                parts[:, alike] = predict_curves(
                    dynamics, some.learning_rate, stops, some.decay, some.batch_size, noise
                )
                floors[alike] = math.nan if dynamics.floor_error is None else dynamics.floor_error
        except TooLargeError as error:
            way_round = '; model="mean" reaches further' * (model != "mean")
            raise InputError(
                f"predict: too large for the {model} model ({error}){way_round}"
            ) from error
    mean, spread = np.where(problem.record <= settings.updates[:, None], parts[..., slots], np.nan)
    return Predicted(problem.record, mean + spread, mean, spread, floors, settings)
