"""The `seeds` key and the `[td]` section, which sweeps and evolutions share."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from numbers import Real
from operator import attrgetter
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeAlias, get_type_hints

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, create_model
from pydantic.fields import FieldInfo

from tdray.core.errors import InputError
from tdray.core.settings import Axis, Settings, suggest
from tdray.tasks.base import TaskSettings
from tdray.td.rules import RULES, MultiStep, Online, Rule, Trace

MAX_SEEDS = 1_000_000
MAX_UPDATES = 1_000_000_000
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


class _RuleName(str):
    """A rule's name, which takes its class along to workers that have not registered it."""

    kind: type[Rule]


def _known_rule(name: str) -> str:
    if name not in RULES:
        raise ValueError(f"unknown rule {name!r}; {suggest(name, RULES)}")
    known = _RuleName(name)
    known.kind = _resolved(RULES[name])
    return known


_resolved: Callable[[str], type[Rule]] = cache(resolve_name)


class TDSetting(NamedTuple):
    """One point of the grid. Update n, from 1, has the rate learning_rate * n^-decay.

    This is the one list of the `[td]` keys: the section, the tables' columns and the keywords of
    `tdray.learn` are made from it. Add a key at the end, with `= default`.
    """

    learning_rate: Annotated[float, Field(gt=0, le=1e30)]
    decay: Annotated[float, Field(0.0, ge=0, le=10)]
    batch_size: Annotated[int, Field(1, ge=1, le=65_536)]
    discount: Annotated[float, Field(None, ge=0, le=1)]  # None: the task's own
    episode_length: Annotated[int, Field(None, ge=1, le=100_000)]
    updates: Annotated[int, Field(ge=1, le=MAX_UPDATES)]
    rule: Annotated[str, AfterValidator(_known_rule)] = "td"
    trace_decay: Annotated[float, Field(ge=0, le=1)] = 0.0  # lambda
    n_step: Annotated[int, Field(ge=1, le=1_000_000_000)] = 1
    online: StrictBool = False

    @property
    def steps(self) -> int:
        """Return B T, the steps of one update."""
        return self.batch_size * self.episode_length

    @property
    def learning_rule(self) -> Rule:
        """Return the rule that these settings name."""
        if self.online or self.trace is not None:
            return Online() if self.online else MultiStep()
        return (
            self.rule.kind if isinstance(self.rule, _RuleName) else _resolved(RULES[self.rule])
        )()

    @property
    def trace(self) -> Trace | None:
        """Return how far back a TD error reaches, or None if only to its own step."""
        if self.n_step > 1:
            return Trace(self.discount, self.n_step if self.n_step < self.episode_length else None)
        return Trace(self.discount * self.trace_decay) if self.trace_decay else None

    @property
    def step_size(self) -> float:
        """Return what one step's term is multiplied by, at the first update."""
        return self.learning_rate if self.online else self.learning_rate / self.steps

    @property
    def identity(self) -> list[object]:
        """Return what ids hash: no key at its `= default`, so that adding one changes none."""
        defaults = self._field_defaults
        changed = {k: getattr(self, k) for k in defaults if getattr(self, k) != defaults[k]}
        return [*self[: -len(defaults)], *([changed] if changed else [])]


TD_TYPES: dict[str, type] = get_type_hints(TDSetting)
# The keys that say what an episode adds to the weights. The others say how much, and how often.
UPDATE_KEYS = [k for k in TD_TYPES if k not in ("learning_rate", "decay", "batch_size", "updates")]


def columns(points: Sequence[TDSetting]) -> dict[str, NDArray[Any]]:
    """Return every setting of the points, by key."""
    return {key: column(points, key) for key in TD_TYPES}


def column(points: Iterable[TDSetting], key: str) -> NDArray[Any]:
    """Return one setting of each point."""
    return np.array([getattr(point, key) for point in points])


def grouped(points: Iterable[TDSetting], *keys: str) -> list[list[TDSetting]]:
    """Return the points in groups that agree in `keys`, in the order of their first members."""
    groups, key = defaultdict(list), attrgetter(*keys)
    for point in points:
        groups[key(point)].append(point)
    return list(groups.values())


class _Grid(Settings):
    def size(self) -> int:
        """Return the number of points."""
        return math.prod(len(getattr(self, name) or [None]) for name in TDSetting._fields)

    def points(self, task: TaskSettings | type[TaskSettings]) -> list[TDSetting]:
        """Return the grid, with the task's own discount and episode length where none is given."""
        axes = {
            name: getattr(self, name) or [getattr(task, f"default_{name}")]
            for name in TDSetting._fields
        }
        steps = max(axes["batch_size"]) * max(axes["episode_length"])
        if steps > MAX_BATCH_STEPS:
            raise InputError(
                f"td: batch_size x episode_length is {steps:,} steps in one update; "
                f"the limit is {MAX_BATCH_STEPS:,}"
            )
        traced, stepped, online = (
            any(axes["trace_decay"]),
            axes["n_step"] != [1],
            any(axes["online"]),
        )
        if traced and stepped:
            raise InputError("td: trace_decay and n_step do not go together; give each its own job")
        if online and axes["batch_size"] != [1]:
            raise InputError("td: online learners have no batches, so batch_size must be 1")
        if (traced or stepped or online) and axes["rule"] != ["td"]:
            raise InputError('td: trace_decay, n_step and online are settings of rule = "td" alone')
        return list(itertools.starmap(TDSetting, itertools.product(*axes.values())))


def _switches(given: Any) -> list[Any]:
    values = np.ravel(np.array(given, object)).tolist()
    return list(
        dict.fromkeys(each.item() if isinstance(each, np.bool_) else each for each in values)
    )


def _axis(name: str) -> Any:
    """The type and the default of a key that takes one value or a list."""
    field = FieldInfo.from_annotation(TDSetting.__annotations__[name])
    axis: Any = Axis[Annotated[field.annotation, *field.metadata, Field()]]  # type: ignore[name-defined]
    if field.annotation is bool:  # which `Axis` refuses, as a mistake for a number
        axis = Annotated[list[StrictBool], Field(min_length=1), BeforeValidator(_switches)]
    default = TDSetting._field_defaults.get(name, field.default)
    return (axis | None if default is None else axis), default


if TYPE_CHECKING:
    TDGrid = _Grid
else:
    TDGrid = create_model(
        "TDGrid",
        __base__=_Grid,
        __doc__="The `[td]` section: an axis for each field of `TDSetting`.",
        **{name: _axis(name) for name in TDSetting._fields},
    )
