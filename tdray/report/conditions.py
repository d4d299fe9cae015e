"""A condition is one point of a job's grid. Only its seeds are ever pooled."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tdray.report.parts import plain

T = TypeVar("T")


class Conditions:
    """A `table` with a row for each condition, whose settings are the columns `keys`."""

    def __init__(self, table: pa.Table, keys: Sequence[str]) -> None:
        self.table = table
        self.varied = [key for key in keys if len(table[key].unique()) > 1]

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, number: int) -> dict[str, Any]:
        return dict(self.table.slice(number, 1).to_pylist()[0])

    def column(self, name: str) -> NDArray[Any]:
        """Return one value for each condition."""
        return np.asarray(self.table[name])

    def groups(self, keys: Sequence[str]) -> list[list[int]]:
        """Return the numbers of the conditions that agree in `keys`, in order of those."""
        columns = [self.table[key].to_pylist() for key in keys if key in self.varied]
        groups = defaultdict(list)
        for number, *values in zip(range(len(self)), *columns, strict=True):
            groups[tuple((value is not None, value) for value in values)].append(number)
        return [groups[values] for values in sorted(groups)]

    def describe(self, row: Mapping[str, Any], but: Iterable[str] = (), joint: str = ", ") -> str:
        """Return what tells `row` from the other conditions, without the settings in `but`."""
        return describe(row, [key for key in self.varied if key not in but], joint)


def describe(row: Mapping[str, Any], keys: Iterable[str], joint: str = ", ") -> str:
    """Return those settings of `row` that it has, as text such as "place, decay = 0.5"."""
    given = [(key, row[key]) for key in keys if row.get(key) is not None]
    return joint.join(v if key == "feature_set" else f"{key} = {plain(v)}" for key, v in given)


def spread(items: Sequence[T], most: int) -> list[T]:
    """Return at most `most` of `items`, evenly spaced from the first to the last."""
    places = np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)
    return [items[place] for place in places]
