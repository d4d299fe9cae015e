"""`kind = "sweep"`: its inputs are read, and checked against the limits."""

from tdray.core.errors import InputError
from tdray.experiments.sections import recorded
from tdray.experiments.sweep.experiment import Sweep
from tdray.experiments.sweep.predictions.predictor import check_theory
from tdray.experiments.sweep.predictions.tables import THEORY_TABLES
from tdray.experiments.sweep.settings import SweepSettings
from tdray.experiments.sweep.tables import LEARNER_LEDGER, SCALING, SWEEPS
from tdray.experiments.task.phases import built, over_phases
from tdray.experiments.task.tables import TASK_TABLES
from tdray.features.base import FeatureSettings
from tdray.td.prepared import Weighted

MAX_LEARNERS = 1_000_000
MAX_VALUE_ROWS = 2_000_000_000


class SweepJob(SweepSettings):
    """A grid of TD learners, with what the theory predicts for them."""

    tables = (*TASK_TABLES, *LEARNER_LEDGER.tables, SCALING, SWEEPS, *THEORY_TABLES)
    report = "tdray.experiments.sweep.report:sections"

    def plan(self) -> Sweep:
        variants = self.variants()
        learners = self.td.size() * len(self.seeds) * len(variants)
        if learners > MAX_LEARNERS:
            raise InputError(
                f"td: the grid, times seeds and feature sets, has {learners:,} learners; "
                f"the limit is {MAX_LEARNERS:,}"
            )
        points, first = self.td.points(self.task), self.task.build(self.arena)
        task, points = over_phases(first, built(self.phase, self.arena), points)
        last = max(point.updates for point in points)
        record = None if self.record is None else sorted(set(recorded(self.record, last)))
        _check_rows(learners, self.values * len(task.states), "states", "set values = false")
        _check_rows(learners, len(record or ()), "recorded updates", "record fewer")

        factors, weighted = {}, {}
        for name, features in variants.items():
            factors[name] = matrix = features.build(task, whole=False)
            if self.weights or features.initial_weights is not None:
                if type(features).factor is not FeatureSettings.factor:
                    matrix = features.build(task)
                weighted[name] = Weighted(matrix, features.start(matrix.shape[1]))
                _check_rows(
                    learners, self.weights * matrix.shape[1], "weights", "set weights = false"
                )
        check_theory(self.theory, task.states, factors)
        return Sweep(self, task, factors, weighted, points, record)


def _check_rows(learners: int, each: int, what: str, way_round: str) -> None:
    if learners * each > MAX_VALUE_ROWS:
        raise InputError(
            f"{learners:,} learners x {each:,} {what} would put more than "
            f"{MAX_VALUE_ROWS:,} rows in one table; {way_round}"
        )
