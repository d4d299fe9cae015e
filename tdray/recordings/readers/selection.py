"""Rows of several animals, body parts or segments in one table, which must not be mixed."""

from collections.abc import Mapping

import numpy as np

from tdray.core.arrays import Bools, Floats
from tdray.core.errors import InputError
from tdray.core.settings import as_list
from tdray.recordings.readers.cells import cell_id
from tdray.recordings.readers.columns.base import Chunk, Columns
from tdray.recordings.readers.keys import Keys
from tdray.recordings.readers.names import shown


class Selection:
    """Keeps the rows that `individual`, `body_part` and `segment` choose, or refuses a mixture."""

    def __init__(self, table: Columns, keys: Keys, columns: Mapping[str, int | None]) -> None:
        self.table = table
        self.roles = {role: column for role, column in columns.items() if column is not None}
        self.columns = list(self.roles.values())
        self.wanted = {role: as_list(keys.use(role)) for role in self.roles if keys.peek(role)}
        # For each value of a role, the first and the last time of its rows.
        self.spans: dict[str, dict[str, tuple[float, float]]] = {role: {} for role in self.roles}

    def keeps(self, chunk: Chunk, time: Floats) -> Bools:
        """Return which rows of a chunk are chosen."""
        kept = np.ones(len(time), bool)
        for role, column in self.roles.items():
            coded = chunk.columns[column].dictionary_encode()
            values = [cell_id(value) for value in coded.dictionary.to_pylist()]
            codes = coded.indices.fill_null(len(values)).to_numpy()
            first, last = np.full(len(values) + 1, np.inf), np.full(len(values) + 1, -np.inf)
            np.fmin.at(first, codes[kept], time[kept])
            np.fmax.at(last, codes[kept], time[kept])
            for value, start, end in zip(values, first, last, strict=False):
                before = self.spans[role].get(value, (start, end))
                if start <= end and value != "nan":
                    self.spans[role][value] = min(start, before[0]), max(end, before[1])
            if role in self.wanted:
                kept &= np.array([value in self.wanted[role] for value in values] + [False])[codes]
        return kept

    def check(self) -> None:
        """Raise InputError if a chosen value was never met, or if several were mixed."""
        for role, spans in self.spans.items():
            where = f"{self.table.name}: its column {self.table.names[self.roles[role]]!r}"
            for value in self.wanted.get(role, ()):
                if value not in spans:
                    raise InputError(f"{where} has no {role} {value!r}, only {shown(spans)}")
            starts, ends = np.reshape(sorted(spans.values()), (-1, 2)).T
            # Segments on one clock follow each other, and `window` can choose among them.
            mixed = (starts[1:] < ends[:-1]).any() if role == "segment" else len(spans) > 1
            if mixed and role not in self.wanted:
                several = ", or several of one animal" * (role == "individual")
                raise InputError(
                    f"{where} holds {shown(spans)}; set `{role}` to one of them{several}. If the "
                    f'column means something else, set columns = {{ {role} = "" }}'
                )
