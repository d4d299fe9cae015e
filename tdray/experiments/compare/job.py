"""`kind = "compare"`."""

from tdray.experiments.base import Experiment
from tdray.experiments.compare.settings import CompareSettings
from tdray.experiments.compare.tables import ANIMALS, COHORT, LEDGER


class CompareJob(CompareSettings):
    """Whether TD learns better from recordings' later cells than from their earlier ones."""

    tables = (*CompareSettings.tables, *LEDGER.tables, ANIMALS, COHORT)
    report = "tdray.experiments.compare.report:sections"

    def plan(self) -> Experiment:
        from tdray.experiments.compare.experiment import CompareExperiment

        return CompareExperiment(self)
