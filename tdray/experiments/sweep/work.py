"""A sweep's work item, as an actor runs it. JAX is imported here, and not on the driver."""

import time
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from tdray.core.arrays import Matrix
from tdray.experiments.sweep.plan import Bundle, Group, scales_of
from tdray.experiments.sweep.rows import rows_of
from tdray.experiments.task.prepared import Prepared
from tdray.td.error_measure import ErrorMeasure
from tdray.td.grid import TDSetting
from tdray.td.schedule import first_divergence, measured_updates
from tdray.td.structure import structure_of

Checkpoint: TypeAlias = dict[
    str, Any
]  # segments done, seconds, and each group's weights and errors


class Features:
    """The sweep's feature sets, for the learners and the theory. An actor readies each once."""

    def __init__(self, factors: Mapping[str, Matrix], steps: float, measurements: float) -> None:
        """The job's `steps` and `measurements` of errors say which preparations pay."""
        self.factors, self._measurements = factors, measurements
        self.structures = {name: structure_of(matrix, steps) for name, matrix in factors.items()}
        self._error_measures: dict[tuple[str, int], ErrorMeasure] = {}
        self._on_device: dict[tuple[str, bool], Any] = {}

    @classmethod
    def of(cls, factors: Mapping[str, Matrix], points: list[TDSetting], seeds: int) -> "Features":
        steps = seeds * sum(p.updates * p.batch_size * p.episode_length for p in points)
        measurements = seeds * len(points) * len(measured_updates(points[0].updates))
        return cls(factors, steps, measurements)

    def basis(self, name: str, double: bool) -> Any:
        from tdray.td.evaluator import to_device

        if (name, double) not in self._on_device:
            self._on_device.pop((name, not double), None)  # a large matrix is held only once
            self._on_device[name, double] = to_device(self.structures[name], double)
        return self._on_device[name, double]

    def error_measure(self, name: str, prepared: Prepared) -> ErrorMeasure:
        from tdray.td.learners import error_measure_of

        key = name, prepared.process.episode_length
        if key not in self._error_measures:
            error_measure = error_measure_of(prepared.process, prepared.true_values)
            self._error_measures[key] = error_measure.compressed(
                self.structures[name], self._measurements
            )
        return self._error_measures[key]


class Advanced(NamedTuple):
    """One of these is None."""

    rows: dict[str, pa.Table] | None
    checkpoint: Checkpoint | None


def has_gpu() -> bool:
    from tdray.td.evaluator import on_gpu

    return on_gpu()


def advance(
    prepared: Prepared,
    features: Features,
    bundles: list[Bundle],
    checkpoint: Checkpoint | None,
    for_gpu: bool,
    keep_values: bool,
) -> Advanced:
    """Run each bundle's next segment. Only a bundle that is alone can have more than one."""
    finished = []
    for bundle in bundles:
        segment = _Segment(prepared, features, bundle, checkpoint or {}, for_gpu)
        if not segment.run():
            return Advanced(None, segment.state)
        finished += segment.rows(keep_values)
    rows = {name: pa.concat_tables(part[name] for part in finished) for name in finished[0]}
    return Advanced(rows, None)


class _Segment:
    def __init__(
        self,
        prepared: Prepared,
        features: Features,
        bundle: Bundle,
        state: Checkpoint,
        for_gpu: bool,
    ) -> None:
        from tdray.td.episodes import EpisodeSource

        self._prepared, self._features, self._bundle, self._for_gpu = (
            prepared,
            features,
            bundle,
            for_gpu,
        )
        self._number = int(state.get("segments", 0))
        self.state = state | {"segments": np.array(self._number + 1)}
        self._values: list[Any] = []
        firsts = [group.points[0] for group in bundle.groups]
        episodes = max(point.updates * point.batch_size for point in firsts)
        start, end = (episodes * n // bundle.segments for n in (self._number, self._number + 1))
        self._spans = [
            (min(p.updates, start // p.batch_size), min(p.updates, end // p.batch_size))
            for p in firsts
        ]
        seeds = np.resize(bundle.seeds, bundle.width).tolist()
        earliest = min(start // point.batch_size * point.batch_size for point in firsts)
        self._source = EpisodeSource(prepared.process, seeds, earliest, end)

    def run(self) -> bool:
        """Whether the bundle is at its end, as it also is once every learner has diverged."""
        began = time.perf_counter()
        alive = [self._advance(*numbered) for numbered in enumerate(self._bundle.groups)]
        self.state["seconds"] = np.array(self.state.get("seconds", 0) + time.perf_counter() - began)
        return self._number + 1 == self._bundle.segments or not any(alive)

    def _advance(self, number: int, group: Group) -> bool:
        import jax

        from tdray.td.evaluator import Evaluator, Feed

        first, (start, end) = group.points[0], self._spans[number]
        measured = measured_updates(first.updates)
        earlier = self.state.get(f"errors{number}")
        stops = measured[0 if earlier is None else earlier.shape[-1] :]
        with jax.enable_x64(group.double):
            evaluator = Evaluator.of(
                group.method,
                self._features.basis(group.feature_set, group.double),
                self._features.structures[group.feature_set].width,
                Feed(self._source, first.batch_size, first.updates, self._for_gpu),
                group.points,
                self._features.error_measure(group.feature_set, self._prepared),
            )
            weights = evaluator.start() if earlier is None else self.state[f"weights{number}"]
            weights, errors = evaluator.run(weights, start, end, stops[stops <= end])
            self._values.append(evaluator.values(weights))
        errors = errors if earlier is None else np.concatenate([earlier, errors], axis=-1)
        self.state |= {f"weights{number}": np.asarray(weights), f"errors{number}": errors}
        curves = errors[0].reshape(-1, errors.shape[-1])
        _, _, return_power, _ = scales_of(self._prepared.process, group.points)
        limits = np.resize(return_power, len(curves))
        return bool((first_divergence(curves, measured, limits) < 0).any())

    def rows(self, keep_values: bool) -> list[dict[str, pa.Table]]:
        seeds, each = self._bundle.seeds, float(self.state["seconds"]) / self._bundle.learners
        return [
            rows_of(
                self._prepared,
                group,
                seeds,
                self.state[f"errors{number}"][:, : len(seeds)],
                self._values[number][: len(seeds)] if keep_values else None,
                each,
            )
            for number, group in enumerate(self._bundle.groups)
        ]
