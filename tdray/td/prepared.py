"""Feature sets made ready for the kernel. JAX is imported only once one is used."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Self

from tdray.core.arrays import Floats, Matrix
from tdray.tasks.base import Process
from tdray.td.error_measure import ErrorMeasure
from tdray.td.grid import TDSetting
from tdray.td.schedule import measured_updates
from tdray.td.structure import structure_of

if TYPE_CHECKING:
    from tdray.td.update import Basis


class PreparedFeatures:
    """Feature sets by name, with what is derived from each, so that a worker derives it once."""

    def __init__(
        self, factors: Mapping[str, Matrix], steps: float = 0, measurements: float = 0
    ) -> None:
        """All learners' `steps` and `measurements` of errors say which preparations pay."""
        self.factors, self._measurements = factors, measurements
        self.structures = {name: structure_of(matrix, steps) for name, matrix in factors.items()}
        self._error_measures: dict[tuple[str, int], ErrorMeasure] = {}
        self._on_device: dict[tuple[str, bool], Basis] = {}

    @classmethod
    def of(cls, factors: Mapping[str, Matrix], points: Sequence[TDSetting], seeds: int) -> Self:
        """Return them for a grid of learners whose weights are not wanted, so in any basis."""
        steps = seeds * sum(point.updates * point.steps for point in points)
        return cls(factors, steps, seeds * len(points) * len(measured_updates(points[0].updates)))

    def basis(self, name: str, double: bool) -> "Basis":
        """Return a set as the kernel reads it, in float64 if `double`."""
        from tdray.td.evaluator import to_device

        if (name, double) not in self._on_device:
            self._on_device.pop((name, not double), None)  # a large matrix is held only once
            self._on_device[name, double] = to_device(self.structures[name], double)
        return self._on_device[name, double]

    def error_measure(
        self, name: str, process: Process, true_values: Mapping[float, Floats]
    ) -> ErrorMeasure:
        """Return the cheapest way to measure the errors of a set's learners."""
        key = name, process.episode_length
        if key not in self._error_measures:
            whole = ErrorMeasure.of(process, true_values)
            self._error_measures[key] = whole.compressed(self.structures[name], self._measurements)
        return self._error_measures[key]
