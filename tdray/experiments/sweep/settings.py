"""The keys of a sweep's job file."""

from typing import Literal

from tdray.experiments.base import Job
from tdray.experiments.sections import AnyTask, FeatureSets
from tdray.experiments.sweep.predictions.plan import TheorySettings
from tdray.tasks.arena import Arena
from tdray.td.grid import Seeds, TDGrid


class SweepSettings(Job):
    """The keys of `kind = "sweep"`."""

    kind: Literal["sweep"] = "sweep"
    seeds: Seeds = [0]
    values: bool = True  # whether to store every learner's learned values
    arena: Arena | None = None
    task: AnyTask
    features: FeatureSets
    td: TDGrid
    theory: TheorySettings | None = None
