"""TD learners on a task: where the tasks, the features and the evaluator meet. Runs on an actor."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tdray.core.arrays import Bools, Floats, Ints, Matrix
from tdray.tasks.base import Process
from tdray.td.episodes import EpisodeSource
from tdray.td.error_measure import ErrorMeasure
from tdray.td.evaluator import Evaluator, Feed, on_gpu, to_device
from tdray.td.paths import Array
from tdray.td.precision import Learners, dwarfs_rounding, in_range, needs_float64
from tdray.td.schedule import first_divergence
from tdray.td.structure import Structure, UpdateForm, choose, structure_of
from tdray.td.update import FUSED_ENTRIES, Basis

POPULATION_ENTRIES = 2**22  # of the candidates' features at a time: they stay in the cache
POPULATION_WIDTH = 32
GPU_POPULATION_ENTRIES = 2**29


class Curves(NamedTuple):
    value_error: Floats  # [learner, recorded update]; NaN once diverged
    summed_error: Floats
    values: Floats  # [learner, state], after the last update
    diverged_at: Ints  # [learner]: -1 if it did not


def error_measure_of(process: Process, true_values: Mapping[float, Floats]) -> ErrorMeasure:
    return ErrorMeasure(true_values, np.stack([process.visits, process.valid]))


def curves_of(errors: Floats, measured: Ints, values: Floats, return_power: Floats) -> Curves:
    """`errors` are [2, learner, measurement]. Whatever follows a divergence is blanked."""
    diverged_at = first_divergence(errors[0], measured, return_power)
    diverged = diverged_at[:, None] >= 0
    value_error, summed_error = np.where(
        diverged & (measured >= diverged_at[:, None]), np.nan, errors
    )
    return Curves(value_error, summed_error, np.where(diverged, np.nan, values), diverged_at)


def _either(first: Bools, one: Curves, other: Curves) -> Curves:
    """The learners of `one` where `first` holds, and of `other` elsewhere."""
    return Curves(*(np.where(first, a.T, b.T).T for a, b in zip(one, other, strict=True)))


@jax.jit
def _population(function: Callable[[Any], Any], parameters: Any) -> Any:
    return jax.vmap(function, out_axes=1)(parameters).astype(jnp.float32)


class SharedEpisodes:
    """One seed's episodes, on which any number of feature sets can learn."""

    def __init__(
        self,
        process: Process,
        *,
        seed: int,
        discount: float,
        batch_size: int,
        updates: int,
        record: Sequence[int] | Ints | None = None,
        stream: int = 0,
        first_episode: int = 0,
        for_gpu: bool | None = None,
    ) -> None:
        self._process, self._discount, self._updates = process, discount, updates
        self._record = np.array([updates] if record is None else record)
        if (np.diff(self._record, prepend=0, append=updates) < 0).any():
            raise ValueError(f"record should rise from 0 to at most {updates}, not {record}")
        self._steps = batch_size * process.episode_length
        end = first_episode + updates * batch_size
        source = EpisodeSource(process, [seed], first_episode, end, stream, first_episode)
        self._feed = Feed(source, batch_size, updates, on_gpu() if for_gpu is None else for_gpu)
        self._error_measure = error_measure_of(process, {discount: process.true_value(discount)})
        self._scales = process.scales(discount)

    def run(
        self,
        features: Matrix,
        learning_rates: Sequence[float] | Floats,
        decays: float | Sequence[float] | Floats = 0.0,
    ) -> Curves:
        """A learner for each learning rate, all with the same `features` [state, feature]."""
        rates, powers = np.broadcast_arrays(
            np.array(learning_rates, float), np.array(decays, float)
        )
        structure = structure_of(features, self._steps * self._updates * len(rates))
        visits = self._process.visits
        method = choose(structure, visits, self._steps, len(rates), self._feed.for_gpu).method

        def learn(double: bool) -> Curves:
            with jax.enable_x64(double):
                basis = to_device(structure, double)
                return self._learn(method, basis, structure.width, rates, powers)

        learners = self._learners(rates, powers)
        usable = in_range(visits @ structure.power, learners)
        return self._precisely(
            learn, learners, usable, lambda: needs_float64(structure, visits, learners)
        )

    def run_population(
        self,
        function: Callable[[Any], Any],
        parameters: Floats,
        learning_rate: float,
        decay: float = 0.0,
    ) -> Curves:
        """A learner for each row of `parameters`, with the features that `function` makes of it."""
        states, width = _population.eval_shape(function, parameters[:1]).shape[::2]
        most = min(POPULATION_WIDTH, POPULATION_ENTRIES // (states * width))
        method = UpdateForm.SUPPORT
        if self._feed.for_gpu:
            most = GPU_POPULATION_ENTRIES // (states * width)
            method = UpdateForm.STEPS if self._steps < states else UpdateForm.ALL_STATES
        elif self._steps * width * min(most, len(parameters)) < FUSED_ENTRIES:
            method = UpdateForm.STEPS
        passes = -(-len(parameters) // max(1, most))
        size = -(-len(parameters) // passes)
        # The last pass repeats candidates, to keep the shape that is already compiled.
        chosen = np.arange(passes * size).reshape(passes, size) % len(parameters)
        parts = [
            self._run_pass(method, _population(function, parameters[some]), learning_rate, decay)
            for some in chosen
        ]
        return Curves(
            *(np.concatenate(part)[: len(parameters)] for part in zip(*parts, strict=True))
        )

    def _run_pass(self, method: UpdateForm, features: Array, rate: float, decay: float) -> Curves:
        """A learner for each of `features` [state, learner, feature], which are float32."""
        _, count, width = features.shape
        rates, decays, visits = np.full(count, rate), np.full(count, decay), self._process.visits
        learners = self._learners(rate, decay)

        def learn(double: bool) -> Curves:
            with jax.enable_x64(double):
                return self._learn(method, Basis(features.astype(float)), width, rates, decays)

        def at_risk() -> Bools:
            matrices = np.asarray(features).swapaxes(0, 1)
            structures = (
                Structure(each, None, width, np.einsum("sn,sn->s", each, each, dtype=float))
                for each in matrices
            )
            return np.array([needs_float64(each, visits, learners) for each in structures])

        return self._precisely(learn, learners, in_range(1.0, learners), at_risk)

    def _learners(self, rates: Floats | float, decays: Floats | float) -> Learners:
        powers = self._scales.value_power, self._scales.td_error_power
        last = rates * float(self._updates) ** -decays
        return Learners(last, self._discount, *powers, self._updates, self._steps)

    def _precisely(
        self,
        learn: Callable[[bool], Curves],
        learners: Learners,
        usable: Bools,
        at_risk: Callable[[], Bools],
    ) -> Curves:
        """Each learner's curves in float32 where those can be trusted, and in float64 elsewhere."""
        hopeful = dwarfs_rounding(np.array([[self._scales.value_power]]), learners).all()
        if not usable.all() or (not hopeful and at_risk().all()):
            return learn(True)
        single = learn(False)
        trusted = hopeful & dwarfs_rounding(single.value_error, learners)
        if not trusted.all():
            trusted |= ~at_risk()
        return single if trusted.all() else _either(trusted, single, learn(True))

    def _learn(
        self, method: UpdateForm, basis: Basis, width: int, rates: Floats, decays: Floats
    ) -> Curves:
        settings = rates, decays, np.full(len(rates), self._discount)
        evaluator = Evaluator(method, basis, width, self._feed, *settings, self._error_measure)
        weights, errors = evaluator.run(evaluator.start(), 0, self._updates, self._record)
        scale = np.full(len(rates), self._scales.return_power)
        return curves_of(errors[:, 0], self._record, evaluator.values(weights)[0], scale)
