"""Rows of several animals, body parts or segments in one table, which must not be mixed."""

from collections.abc import Mapping
from itertools import groupby

import numpy as np

from tdray.core.arrays import Bools, Floats
from tdray.core.errors import InputError
from tdray.core.settings import as_list
from tdray.recordings.readers.cells import cell_id
from tdray.recordings.readers.columns.base import Chunk, Columns
from tdray.recordings.readers.keys import Keys
from tdray.recordings.readers.names import shown

SAMPLE = 20_000  # rows of each chunk
MAX_TURNS = 10  # of each segment, such as "run" and "sleep"


class Selection:
    """Keeps the rows that `individual`, `body_part` and `segment` choose, or refuses a mixture."""

    def __init__(self, table: Columns, keys: Keys, columns: Mapping[str, int | None]) -> None:
        self.table = table
        self.roles = {role: column for role, column in columns.items() if column is not None}
        self.columns = list(self.roles.values())
        self.wanted = {role: as_list(keys.use(role)) for role in self.roles if keys.peek(role)}
        self.seen: dict[str, dict[str, None]] = {role: {} for role in self.roles}
        self.sample: list[tuple[float, str]] = []  # some rows' times and segments

    def keeps(self, chunk: Chunk, time: Floats) -> Bools:
        """Return which rows of a chunk are chosen."""
        kept = np.ones(len(time), bool)
        for role, column in self.roles.items():
            coded = chunk.columns[column].dictionary_encode()
            values = [cell_id(value) for value in coded.dictionary.to_pylist()]
            codes = coded.indices.fill_null(len(values)).to_numpy()
            met = np.unique(codes[kept & (codes < len(values))])
            self.seen[role] |= {values[code]: None for code in met if values[code] != "nan"}
            if role == "segment":
                rows = np.flatnonzero(kept & (codes < len(values)) & ~np.isnan(time))
                rows = rows[:: len(rows) // SAMPLE + 1]
                self.sample += [(float(time[row]), values[codes[row]]) for row in rows]
            if role in self.wanted:
                kept &= np.array([value in self.wanted[role] for value in values] + [False])[codes]
        return kept

    def check(self) -> None:
        """Raise InputError if a chosen value was never met, or if several were mixed."""
        for role, seen in self.seen.items():
            where = f"{self.table.name}: its column {self.table.names[self.roles[role]]!r}"
            for value in self.wanted.get(role, ()):
                if value not in seen:
                    raise InputError(f"{where} has no {role} {value!r}, only {shown(seen)}")
            # Segments on one clock take few turns, and `window` can choose among them.
            turns = len(list(groupby(segment for _, segment in sorted(self.sample))))
            mixed = turns > MAX_TURNS * len(seen) if role == "segment" else len(seen) > 1
            if mixed and role not in self.wanted:
                several = ", or several of one animal" * (role == "individual")
                raise InputError(
                    f"{where} holds {shown(seen)}; set `{role}` to one of them{several}. If the "
                    f'column means something else, set columns = {{ {role} = "" }}'
                )
