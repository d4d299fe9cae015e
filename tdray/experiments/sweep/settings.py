"""The keys of a sweep's job file."""

from typing import Any, Literal

from pydantic import model_validator

from tdray.experiments.base import Job
from tdray.experiments.sections import AnyTask, FeatureSets, Record
from tdray.experiments.sweep.predictions.plan import TheorySettings
from tdray.experiments.task.columns import feature_columns
from tdray.experiments.task.phases import PhaseSettings, with_phases
from tdray.features.base import FeatureSettings
from tdray.tasks.arena import Arena
from tdray.td.grid import Seeds, TDGrid


class SweepSettings(Job):
    """The keys of `kind = "sweep"`."""

    kind: Literal["sweep"] = "sweep"
    seeds: Seeds = [0]
    values: bool = True  # whether to store every learner's learned values
    weights: bool = False  # and its last weights
    record: Record | None = None  # the updates at which curves are stored
    arena: Arena | None = None
    task: AnyTask
    features: FeatureSets
    td: TDGrid
    phase: list[PhaseSettings] = []
    theory: TheorySettings | None = None

    @model_validator(mode="before")
    @classmethod
    def _fill_in_phases(cls, given: Any) -> Any:
        return with_phases(given)

    def variants(self) -> dict[str, FeatureSettings]:
        """Return every variant of every feature set, each by a name of its own."""
        named = {}
        for features in self.features:
            for variant in (variants := features.variants()):
                which = f" ({feature_columns(variant)['variant']})" * (len(variants) > 1)
                named[features.label + which] = variant
        return named
