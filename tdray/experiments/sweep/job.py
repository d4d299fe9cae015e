"""The job file of a sweep."""

from typing import Literal

from tdray.errors import InputError
from tdray.experiments.base import Job
from tdray.experiments.catalogue import AnyTask, FeatureSets
from tdray.experiments.sweep import predictions
from tdray.experiments.sweep.experiment import Sweep
from tdray.experiments.td_grid import Seeds, TDGrid
from tdray.tasks.arena import Arena

MAX_LEARNERS = 1_000_000
MAX_VALUE_ROWS = 2_000_000_000


class SweepJob(Job):
    kind: Literal["sweep"] = "sweep"
    seeds: Seeds = [0]
    values: bool = True  # whether to store every learner's learned values
    arena: Arena | None = None
    task: AnyTask
    features: FeatureSets
    td: TDGrid
    theory: predictions.TheorySettings | None = None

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
        predictions.check(self.theory, task.states, factors, points)
        return Sweep(self, task, factors, points)
