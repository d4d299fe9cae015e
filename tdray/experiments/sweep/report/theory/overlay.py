"""A sweep's theory: predictions over the simulated curves."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from tdray.core.arrays import Floats
from tdray.experiments.sweep.predictions.tables import CONDITION_KEYS
from tdray.report.style import BLACK

if TYPE_CHECKING:
    from tdray.results.reader import Results

OVERLAY_KEY = (
    "Where the theory ran, black dashes are the exact expected error, dash-dots the Gaussian "
    "theory's, and dots the error of the mean weights, which leaves out the noise. A black arrow "
    "head at the end of a curve marks its predicted plateau."
)
DASHES: dict[str, Any] = {"mean": ":", "gaussian": "-.", "exact": "--"}
PARTS = ("update", "value_error", "floor_error", "transient_error", "noise_error")


class Predictions:
    """The theory's tables, by condition."""

    def __init__(self, results: "Results") -> None:
        keys, tables = ", ".join(CONDITION_KEYS), results.tables
        self.plateaus: dict[tuple[Any, ...], float] = {}
        self._rows: dict[tuple[Any, ...], int] = {}
        if "plateaus" in tables:
            query = (
                f"select {keys}, predicted_error from plateaus where predicted_error is not null"
            )
            rows = zip(*results.sql(query).to_pydict().values(), strict=True)
            self.plateaus = {row[:-1]: row[-1] for row in rows}
        if "predictions" in tables:
            lists = ", ".join(f"list({part} order by update) as {part}" for part in PARTS)
            self._table = results.sql(
                f"select {keys}, model, {lists} from predictions group by all"
            )
            columns = self._table.select([*CONDITION_KEYS, "model"]).to_pydict().values()
            self._rows = {key: row for row, key in enumerate(zip(*columns, strict=True))}

    def curves(self, condition: Mapping[str, Any]) -> dict[str, dict[str, Floats]]:
        """By model, the best last, and then by column."""
        key = tuple(condition[name] for name in CONDITION_KEYS)
        return {
            model: {part: np.array(self._table[part][row].as_py(), float) for part in PARTS}
            for model in DASHES
            if (row := self._rows.get((*key, model))) is not None
        }

    def plateau(self, condition: Mapping[str, Any]) -> float | None:
        return self.plateaus.get(tuple(condition[name] for name in CONDITION_KEYS))


_BY_FIGURE: WeakKeyDictionary[Any, Predictions] = WeakKeyDictionary()


def has_curves(results: "Results") -> bool:
    return "plateaus" in results.tables


def overlay(
    ax: Axes, results: "Results", feature_set: str, td: Mapping[str, Any], colour: str
) -> None:
    """Draw one condition's predictions, without changing the panel's limits."""
    if ax.figure not in _BY_FIGURE:
        _BY_FIGURE[ax.figure] = Predictions(results)
    predictions, condition = _BY_FIGURE[ax.figure], {"feature_set": feature_set, **td}
    for model, curve in predictions.curves(condition).items():
        ink = BLACK if model == "exact" else colour
        line = Line2D(curve["update"], curve["value_error"], color=ink, linewidth=0.9, zorder=3)
        line.set_linestyle(DASHES[model])
        ax.add_artist(line)
    plateau, (low, high) = predictions.plateau(condition), ax.get_ylim()
    if plateau is not None and low <= plateau <= high:
        mark = Line2D([td["updates"]], [plateau], color=BLACK, marker=4, markersize=5, zorder=4)
        ax.add_artist(mark).set_clip_on(False)
