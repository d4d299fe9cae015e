"""`[task]`, `[features]` and `record`, as every kind of job that has them declares them."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeAlias, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, SerializeAsAny, TypeAdapter

from tdray.core.errors import InputError
from tdray.core.settings import Settings, as_list, chosen_by
from tdray.experiments.catalogue import FEATURES, TASKS
from tdray.features.base import FeatureSettings
from tdray.tasks.base import TaskSettings

T = TypeVar("T")
AnyTask: TypeAlias = Annotated[SerializeAsAny[TaskSettings], chosen_by("type", TASKS)]
AnyFeatures: TypeAlias = Annotated[SerializeAsAny[FeatureSettings], chosen_by("type", FEATURES)]


def listed(given: Any) -> Any:
    """Return one `[section]`, or several `[[section]]`, as a list."""
    return given if isinstance(given, list | tuple) else [given]


def _distinct_names(sets: list[Any]) -> list[Any]:
    labels = [features.label for features in sets]
    for label in labels:
        if labels.count(label) > 1:
            raise ValueError(f"two feature sets are called {label!r}; give each its own name")
    return sets


NamedSets: TypeAlias = Annotated[
    list[T], Field(min_length=1), BeforeValidator(listed), AfterValidator(_distinct_names)
]
"""One `[features]` section, or several `[[features]]`."""
FeatureSets: TypeAlias = NamedSets[AnyFeatures]

MAX_RECORD = 1_000_000


class Every(Settings):
    """`record = { every = n }`: update 0, every nth, and the last."""

    every: int = Field(ge=1, strict=True)


def _every_or_list(given: Any) -> Any:
    return (
        Every.model_validate(given)
        if isinstance(given, Mapping)
        else _UPDATES.validate_python(as_list(given))
    )


_UPDATES = TypeAdapter(Annotated[list[Annotated[int, Field(ge=0)]], Field(min_length=1)])
Record: TypeAlias = Annotated[list[int] | Every, BeforeValidator(_every_or_list)]


def recorded(record: Record, last: int) -> list[int]:
    """Return the updates that `record` names, in a run of up to `last` updates."""
    count = last // record.every if isinstance(record, Every) else len(record)
    if count > MAX_RECORD:
        raise InputError(f"record: names {count:,} updates; the limit is {MAX_RECORD:,}")
    if isinstance(record, Every):
        return [*range(0, last, record.every), last]
    if max(record) > last:
        raise InputError(f"record: {max(record):,} is past the last update, {last:,}")
    return record
