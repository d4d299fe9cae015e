"""A condition is a feature set at one point of the [td] grid. Only its seeds are ever pooled."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pyarrow as pa

from tdray.experiments.sweep.predictions.tables import UNSTABLE_AT
from tdray.report.parts import plain
from tdray.td.grid import TDSetting

if TYPE_CHECKING:
    from tdray.results.reader import Results

T = TypeVar("T")
TD = tuple(dict.fromkeys(["learning_rate", "batch_size", *TDSetting._fields]))
KEYS = ("feature_set", *TD)
# The learners, with the row of their condition.
NUMBERED = (
    f"(select *, dense_rank() over (order by {', '.join(KEYS)}) - 1 as condition from learners)"
)


@dataclass(frozen=True)
class Conditions:
    table: pa.Table  # a row for each, in order of KEYS

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, number: int) -> dict[str, Any]:
        return dict(self.table.slice(number, 1).to_pylist()[0])

    def column(self, name: str) -> np.ndarray[Any, Any]:
        return np.asarray(self.table[name])

    @cached_property
    def varied(self) -> list[str]:
        """The settings that have more than one value."""
        return [key for key in KEYS if len(self.table[key].unique()) > 1]

    def groups(self, keys: Sequence[str]) -> list[list[int]]:
        """The conditions that agree in `keys`, in order of those."""
        columns = [self.column(key).tolist() for key in keys if key in self.varied]
        groups = defaultdict(list)
        for number, *values in zip(range(len(self)), *columns, strict=True):
            groups[tuple(values)].append(number)
        return [groups[values] for values in sorted(groups)]

    def describe(self, row: Mapping[str, Any], but: Iterable[str] = (), joint: str = ", ") -> str:
        """What tells `row` from the other conditions, leaving out the settings in `but`."""
        return describe(row, [key for key in self.varied if key not in but], joint)


def describe(row: Mapping[str, Any], keys: Iterable[str], joint: str = ", ") -> str:
    return joint.join(
        row[key] if key == "feature_set" else f"{key} = {plain(row[key])}" for key in keys
    )


def read_conditions(results: "Results") -> Conditions:
    keys, ok = ", ".join(KEYS), "filter (status = 'ok')"
    return Conditions(
        results.sql(f"""
            select {keys},
                count(*) as seeds,
                count(*) {ok} as ok,
                count(*) filter (status = 'ok' and not converged and unstable_at is null)
                    as unsettled,
                count(*) filter (status = 'ok' and unstable_at is not null) as unstable,
                any_value(unstable_at) as unstable_at,
                count(*) filter (status = 'diverged') as diverged,
                count(*) filter (status = 'failed') as failed,
                min(diverged_at) filter (status = 'diverged') as diverged_at,
                avg(final_error) {ok} as final_error,
                avg(plateau_error) {ok} as plateau_error,
                stddev_samp(plateau_error) {ok} as deviation,
                first(learner_id order by status != 'ok', status, seed) as example,
                first(seed order by status != 'ok', status, seed) as example_seed
            from learners left join (select {keys}, {UNSTABLE_AT} as unstable_at from plateaus)
                using ({keys})
            group by {keys} order by {keys}
        """)
    )


def spread(items: Sequence[T], most: int) -> list[T]:
    """At most `most` of `items`, evenly spaced from the first to the last."""
    places = np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)
    return [items[place] for place in places]
