"""The recordings that a page is about, and their rows in the page's order."""

from typing import Any, NamedTuple

import pyarrow as pa

from tdray.report.parts import DataTable
from tdray.results.reader import Results

# An epoch's place in its recording. A folder of 0.1.0 has only pre and post, and no numbers.
EPOCH_NUMBER = "coalesce(epoch_number, (epoch = 'post')::int)"
BY_EPOCH = f"""(select {EPOCH_NUMBER} from epochs
    where epochs.recording = own.recording and epochs.epoch = own.epoch)"""


class Recordings(NamedTuple):
    """The recordings that a page is about, in its order."""

    results: Results
    names: list[str]

    def table(self, query: str, order: str = "recording", **parameters: object) -> pa.Table:
        """Return their rows of `query`, by recording and then by `order`."""
        place = "list_position($names, recording)"
        own = f"from ({query}) own where {place} > 0 order by {place}, {order}"
        return self.results.sql(own, {"names": self.names} | parameters)

    def arrays(self, query: str, order: str = "recording", **parameters: object) -> dict[str, Any]:
        """Return `table` as NumPy columns, with each recording's place among the names as `row`."""
        numbered = f"select *, list_position($names, recording) - 1 as row from ({query})"
        table = self.table(numbered, order, **parameters)
        return {name: table[name].to_numpy() for name in table.column_names}

    def first(self, count: int) -> "Recordings":
        """Return the first `count` of them."""
        return Recordings(self.results, self.names[:count])

    def grid(self, query: str, caption: str, order: str = "recording") -> list[DataTable]:
        """Return `table` as a block of the page, unless it is empty."""
        table = self.table(query, order)
        return [DataTable(table, caption)] * bool(len(table))


def listed(results: Results) -> Recordings:
    """Return the recordings of the folder's latest job."""
    return Recordings(results, [recording["name"] for recording in results.job["recording"]])
