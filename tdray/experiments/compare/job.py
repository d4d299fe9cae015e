"""`kind = "compare"`."""

from tdray.experiments.base import Experiment
from tdray.experiments.compare.settings import CompareSettings


class CompareJob(CompareSettings):
    def plan(self) -> Experiment:
        from tdray.experiments.compare.experiment import CompareExperiment

        return CompareExperiment(self)
