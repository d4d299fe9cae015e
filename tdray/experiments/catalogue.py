"""The job kinds, tasks and feature families that job files can name. One line registers each."""

from typing import Annotated, Any, TypeAlias

from pydantic import AfterValidator, BeforeValidator, Field, SerializeAsAny

from tdray.core.settings import chosen_by
from tdray.features.base import FeatureSettings
from tdray.tasks.base import TaskSettings

KINDS = {
    "sweep": "tdray.experiments.sweep.job:SweepJob",
    "evolve": "tdray.experiments.evolve.job:EvolveJob",
    "maps": "tdray.experiments.maps.experiment:MapsJob",
    "compare": "tdray.experiments.compare.job:CompareJob",
}
TASKS = {
    "mountain_car": "tdray.tasks.mountain_car.settings:MountainCar",
    "gridworld": "tdray.tasks.gridworld:Gridworld",
    "chain": "tdray.tasks.user_chain:UserChain",
    "gymnasium": "tdray.tasks.gymnasium.task:Gymnasium",
    "recording": "tdray.recordings.recorded:RecordingTask",
}
FEATURES = {
    "fourier": "tdray.features.fourier:Fourier",
    "tabular": "tdray.features.tabular:Tabular",
    "matrix": "tdray.features.matrix:UserMatrix",
    "place": "tdray.features.place:Place",
    "grid": "tdray.features.grid:Grid",
    "custom": "tdray.features.custom:Custom",
    "recorded": "tdray.recordings.recorded:RecordedFeatures",
}

AnyTask: TypeAlias = Annotated[SerializeAsAny[TaskSettings], chosen_by("type", TASKS)]
AnyFeatures: TypeAlias = Annotated[SerializeAsAny[FeatureSettings], chosen_by("type", FEATURES)]


def _as_list(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else [given]


def _distinct_names(sets: list[FeatureSettings]) -> list[FeatureSettings]:
    labels = [features.label for features in sets]
    for label in labels:
        if labels.count(label) > 1:
            raise ValueError(f"two feature sets are called {label!r}; give each its own name")
    return sets


FeatureSets: TypeAlias = Annotated[
    list[AnyFeatures],
    Field(min_length=1),
    BeforeValidator(_as_list),
    AfterValidator(_distinct_names),
]
"""One `[features]` section, or several `[[features]]`."""
