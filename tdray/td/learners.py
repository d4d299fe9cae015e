"""One seed's episodes, shared by the many feature sets that a search or a comparison tries."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tdray.core.arrays import Bools, Floats, Ints, Matrix
from tdray.core.power import squared_lengths
from tdray.tasks.base import Process
from tdray.td.cost import choose
from tdray.td.curves import Curves
from tdray.td.episodes import EpisodeSource
from tdray.td.error_measure import ErrorMeasure
from tdray.td.evaluator import Evaluator, Feed, on_gpu, to_device
from tdray.td.grid import TDSetting
from tdray.td.paths import AnyArray
from tdray.td.precision import Learners, dwarfs_rounding, in_range, needs_float64
from tdray.td.structure import Structure, UpdateForm, structure_of
from tdray.td.update import FUSED_ENTRIES, Basis

POPULATION_ENTRIES = 2**22  # of the candidates' features at a time: they stay in the cache
POPULATION_WIDTH = 32
GPU_POPULATION_ENTRIES = 2**29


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
        record: Sequence[int] | Ints | None = None,
        stream: int = 0,
        first_episode: int = 0,
        for_gpu: bool | None = None,
        **td: Any,
    ) -> None:
        """`td` has the learners' `discount`, `batch_size`, `updates` and any other `[td]` key."""
        given_later: dict[str, Any] = {"learning_rate": 0.0, "decay": 0.0}
        td["episode_length"] = process.episode_length
        point = TDSetting(**given_later | td)
        self._process, self._point = process, point
        self._record = np.array([point.updates] if record is None else record)
        end = first_episode + point.updates * point.batch_size
        source = EpisodeSource(process, [seed], first_episode, end, stream, first_episode)
        for_gpu = on_gpu() if for_gpu is None else for_gpu
        self._feed = Feed(source, point.batch_size, point.updates, for_gpu)
        truth = {point.discount: process.true_value(point.discount)}
        self._error_measure = ErrorMeasure.of(process, truth)
        self._scales = process.scales(point.discount)

    def run(
        self,
        features: Matrix,
        learning_rates: Sequence[float] | Floats,
        decays: float | Sequence[float] | Floats = 0.0,
    ) -> Curves:
        """Return a learner's curves for each learning rate, with `features` [state, feature]."""
        points = [
            self._point._replace(learning_rate=float(rate), decay=float(decay))
            for rate, decay in zip(*np.broadcast_arrays(learning_rates, decays), strict=True)
        ]
        structure = structure_of(features, self._point.steps * self._point.updates * len(points))
        visits = self._process.visits
        form = choose(structure, visits, points, self._feed.for_gpu).form

        def learn(double: bool) -> Curves:
            with jax.enable_x64(double):
                basis = to_device(structure, double)
                return self._learn(form, basis, structure.width, points)

        learners = Learners.of(points, *self._scales[:2])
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
        """Return the curves of the features that `function` makes of each row of `parameters`."""
        point = self._point._replace(learning_rate=learning_rate, decay=decay)
        states, width = _population.eval_shape(function, parameters[:1]).shape[::2]
        most = min(POPULATION_WIDTH, POPULATION_ENTRIES // (states * width))
        form = UpdateForm.SUPPORT
        if self._feed.for_gpu:
            most = GPU_POPULATION_ENTRIES // (states * width)
            form = UpdateForm.STEPS if self._point.steps < states else UpdateForm.ALL_STATES
        elif self._point.steps * width * min(most, len(parameters)) < FUSED_ENTRIES:
            form = UpdateForm.STEPS
        passes = -(-len(parameters) // max(1, most))
        size = -(-len(parameters) // passes)
        # The last pass repeats candidates, to keep the shape that is already compiled.
        chosen = np.arange(passes * size).reshape(passes, size) % len(parameters)
        parts = [
            self._run_pass(form, _population(function, parameters[some]), point) for some in chosen
        ]
        return Curves(
            *(np.concatenate(part)[: len(parameters)] for part in zip(*parts, strict=True))
        )

    def _run_pass(self, form: UpdateForm, features: AnyArray, point: TDSetting) -> Curves:
        """A learner for each of `features` [state, learner, feature], which are float32."""
        _, count, width = features.shape
        visits, learners = self._process.visits, Learners.of([point], *self._scales[:2])

        def learn(double: bool) -> Curves:
            with jax.enable_x64(double):
                return self._learn(form, Basis(features.astype(float)), width, [point] * count)

        def at_risk() -> Bools:
            matrices = np.asarray(features).swapaxes(0, 1)
            structures = (
                Structure(each, None, width, squared_lengths(each.astype(float)))
                for each in matrices
            )
            return np.concatenate([needs_float64(each, visits, learners) for each in structures])

        return self._precisely(learn, learners, in_range(1.0, learners), at_risk)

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

    def _learn(self, form: UpdateForm, basis: Basis, width: int, points: list[TDSetting]) -> Curves:
        evaluator = Evaluator(form, basis, width, self._feed, points, self._error_measure)
        weights, errors = evaluator.run(evaluator.start(), 0, self._point.updates, self._record)
        values = evaluator.values(weights)[0]
        return Curves.of(errors[:, 0], self._record, values, self._scales.return_power)
