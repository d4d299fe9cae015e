"""The `seeds` key and the `[td]` section, which sweeps and evolutions share."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable
from numbers import Real
from operator import attrgetter
from typing import Annotated, Any, NamedTuple, TypeAlias

from pydantic import BeforeValidator, Field

from tdray.core.errors import InputError
from tdray.core.settings import Axis, Settings
from tdray.tasks.base import TaskSettings

MAX_SEEDS = 1_000_000
MAX_BATCH_STEPS = 4_000_000


def _count_as_range(seeds: Any) -> Any:
    if isinstance(seeds, list | tuple | range) or getattr(seeds, "shape", None):
        return seeds
    if (
        isinstance(seeds, bool)
        or not isinstance(seeds, Real)
        or seeds not in range(1, MAX_SEEDS + 1)
    ):
        raise ValueError(f"should be a count from 1 to {MAX_SEEDS:,}, or a list of seeds")
    return list(range(math.floor(seeds)))


Seeds: TypeAlias = Annotated[
    Axis[Annotated[int, Field(ge=0, lt=2**32)]], BeforeValidator(_count_as_range)
]


class TDSetting(NamedTuple):
    """One point of the grid. Update n, from 1, has the rate learning_rate * n^-decay."""

    learning_rate: float
    decay: float
    batch_size: int
    discount: float
    episode_length: int
    updates: int


def grouped(points: Iterable[TDSetting], *keys: str) -> list[list[TDSetting]]:
    """Return the points in groups that agree in `keys`, in the order of their first members."""
    groups, key = defaultdict(list), attrgetter(*keys)
    for point in points:
        groups[key(point)].append(point)
    return list(groups.values())


class TDGrid(Settings):
    learning_rate: Axis[Annotated[float, Field(gt=0, le=1e30)]]
    decay: Axis[Annotated[float, Field(ge=0, le=1)]] = [0.0]
    batch_size: Axis[Annotated[int, Field(ge=1, le=65_536)]] = [1]
    discount: Axis[Annotated[float, Field(ge=0, lt=1)]] | None = None
    episode_length: Axis[Annotated[int, Field(ge=1, le=100_000)]] | None = None
    updates: Axis[Annotated[int, Field(ge=1, le=1_000_000_000)]]

    def size(self) -> int:
        return math.prod(len(getattr(self, name) or [None]) for name in TDSetting._fields)

    def points(self, task: TaskSettings | type[TaskSettings]) -> list[TDSetting]:
        """The grid, with the task's own discount and episode length where none is given."""
        axes = (
            self.learning_rate,
            self.decay,
            self.batch_size,
            self.discount or [task.default_discount],
            self.episode_length or [task.default_episode_length],
            self.updates,
        )
        steps = max(axes[2]) * max(axes[4])
        if steps > MAX_BATCH_STEPS:
            raise InputError(
                f"td: batch_size x episode_length is {steps:,} steps in one update; "
                f"the limit is {MAX_BATCH_STEPS:,}"
            )
        return list(itertools.starmap(TDSetting, itertools.product(*axes)))
