"""The `[task]` and `[features]` sections, as every kind of job that has them declares them."""

from typing import Annotated, Any, TypeAlias

from pydantic import AfterValidator, BeforeValidator, Field, SerializeAsAny

from tdray.core.settings import chosen_by
from tdray.experiments.catalogue import FEATURES, TASKS
from tdray.features.base import FeatureSettings
from tdray.tasks.base import TaskSettings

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
