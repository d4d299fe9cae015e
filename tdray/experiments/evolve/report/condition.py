"""The evolutions of one point of the grid, and their rows as arrays."""

from typing import Any, NamedTuple

import numpy as np

from tdray.core.arrays import Floats
from tdray.experiments.evolve.tables import CONDITION
from tdray.report.conditions import Conditions
from tdray.report.style import BLUE, GREEN, GREY, ORANGE, PINK
from tdray.results.reader import Results

SETTINGS = [name for name in CONDITION if name != "condition_id"]
SEARCH, DRIFT = "none", "random_scores"
RUNS = {  # by control: its name and colour
    SEARCH: ("search", BLUE),
    DRIFT: ("random scores (drift)", ORANGE),
    "shifted_rewards": ("shifted rewards", PINK),
    "random_search": ("random search", GREEN),
}
START = ("initial", GREY)


class Evolutions(NamedTuple):
    """The evolutions of one condition: its search and its controls, from every seed."""

    results: Results
    settings: dict[str, Any]
    shifts: dict[str, dict[str, Any]]  # by baseline

    @property
    def controls(self) -> list[str]:
        """Those that ran, the search itself first."""
        return [control for control in RUNS if control in self.settings["controls"]]

    @property
    def shift(self) -> dict[str, Any] | None:
        """Its row of `shifts`: that beyond drift, where that control ran."""
        return self.shifts.get(DRIFT) or self.shifts.get("start")

    def by_seed(
        self, table: str, columns: str, order: str, control: str = SEARCH, where: str = "true"
    ) -> tuple[list[int], Floats]:
        """Return the seeds, and [column, seed, row] with NaN for null."""
        rows = self.results.sql(
            f"select seed, {columns} from {table} where control = ? and {where} and evolution_id in"
            f" (select evolution_id from evolutions where condition_id = ?) order by seed, {order}",
            [control, self.settings["condition_id"]],
        )
        seeds = np.unique(rows.column(0)).tolist()
        values = np.array([column.to_numpy() for column in rows.columns[1:]], float)
        return seeds, values.reshape(len(values), len(seeds), len(rows) // max(1, len(seeds)))


def read_conditions(results: Results) -> tuple[Conditions, list[Evolutions]]:
    """Return the conditions whose search has finished from some seed, and their evolutions."""
    table = results.sql(
        f"select condition_id, {', '.join(SETTINGS)}, objective, list(distinct control) as controls"
        f" from evolutions where status != 'failed' group by all having '{SEARCH}' in controls"
        f" order by {', '.join(SETTINGS)}"
    )
    every = {row["condition_id"]: Evolutions(results, row, {}) for row in table.to_pylist()}
    for shift in results.table("shifts").to_pylist():
        every[shift["condition_id"]].shifts[shift["baseline"]] = shift
    return Conditions(table, SETTINGS), list(every.values())
