"""`kind = "sweep"`: its inputs are read, and checked against the limits."""

from tdray.core.errors import InputError
from tdray.experiments.sweep.experiment import Sweep
from tdray.experiments.sweep.predictions.predictor import check_theory
from tdray.experiments.sweep.predictions.tables import THEORY_TABLES
from tdray.experiments.sweep.settings import SweepSettings
from tdray.experiments.sweep.tables import LEARNER_LEDGER, SCALING, SWEEPS
from tdray.experiments.task.tables import TASK_TABLES

MAX_LEARNERS = 1_000_000
MAX_VALUE_ROWS = 2_000_000_000


class SweepJob(SweepSettings):
    """A grid of TD learners, with what the theory predicts for them."""

    tables = (*TASK_TABLES, *LEARNER_LEDGER.tables, SCALING, SWEEPS, *THEORY_TABLES)
    report = "tdray.experiments.sweep.report:sections"

    def plan(self) -> Sweep:
        learners = self.td.size() * len(self.seeds) * len(self.features)
        if learners > MAX_LEARNERS:
            raise InputError(
                f"td: the grid, times seeds and feature sets, has {learners:,} learners; "
                f"the limit is {MAX_LEARNERS:,}"
            )
        points = self.td.points(self.task)
        task = self.task.build(self.arena)
        task.check(max(point.episode_length for point in points))
        if self.values and learners * len(task.states) > MAX_VALUE_ROWS:
            raise InputError(
                f"{learners:,} learners x {len(task.states):,} states would put more than "
                f"{MAX_VALUE_ROWS:,} rows in the values table; set values = false"
            )
        factors = {features.label: features.factor(task.states) for features in self.features}
        check_theory(self.theory, task.states, factors)
        return Sweep(self, task, factors, points)
