"""The evolutions of one point of the grid, and their rows as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tdray.core.arrays import Floats
from tdray.experiments.evolve.tables import CONDITION
from tdray.report.parts import plain
from tdray.report.style import BLUE, GREEN, GREY, ORANGE, PINK, mean_interval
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


@dataclass(frozen=True)
class Condition:
    results: Results
    settings: dict[str, Any]
    varied: Sequence[str]  # the settings that tell conditions apart
    shifts: dict[str, dict[str, Any]]  # by baseline

    @property
    def key(self) -> dict[str, Any]:
        return {name: self.settings[name] for name in self.varied}

    @property
    def title(self) -> str:
        return ", ".join(f"{name} = {plain(value)}" for name, value in self.key.items())

    @property
    def controls(self) -> list[str]:
        return [control for control in RUNS if control in self.settings["controls"]]

    @property
    def shift(self) -> dict[str, Any] | None:
        """Beyond drift, where that control ran."""
        return self.shifts.get(DRIFT) or self.shifts.get("start")

    def by_seed(
        self, table: str, columns: str, order: str, control: str = SEARCH, where: str = "true"
    ) -> tuple[list[int], Floats]:
        """The seeds, and [column, seed, row] with NaN for null. All seeds have as many rows."""
        rows = self.results.sql(
            f"select seed, {columns} from {table} where control = ? and {where} and evolution_id in"
            f" (select evolution_id from evolutions where condition_id = ?) order by seed, {order}",
            [control, self.settings["condition_id"]],
        )
        seeds = np.unique(rows.column(0)).tolist()
        values = np.array([column.to_numpy() for column in rows.columns[1:]], float)
        return seeds, values.reshape(len(values), len(seeds), len(rows) // max(1, len(seeds)))


def conditions(results: Results) -> list[Condition]:
    if "evolutions" not in results.tables:
        return []
    rows = results.sql(
        f"select condition_id, {', '.join(SETTINGS)}, objective, list(distinct control) as controls"
        f" from evolutions where status != 'failed' group by all having '{SEARCH}' in controls"
        f" order by {', '.join(SETTINGS)}"
    ).to_pylist()
    varied = [name for name in SETTINGS if len({row[name] for row in rows}) > 1]
    shifts: dict[str, dict[str, Any]] = {row["condition_id"]: {} for row in rows}
    for shift in results.table("shifts").to_pylist() if "shifts" in results.tables else []:
        shifts[shift["condition_id"]][shift["baseline"]] = shift
    return [Condition(results, row, varied, shifts[row["condition_id"]]) for row in rows]


def with_interval(samples: Floats, unit: str = "") -> str:
    """The mean over seeds, with its 95% interval if there are several."""
    mean, half = mean_interval(samples)
    interval = f" (95% interval {mean - half:.2f} to {mean + half:.2f})" if half >= 0 else ""
    return f"{mean:.2f}{unit}{interval}"
