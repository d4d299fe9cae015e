"""A sweep's theory: predictions over the simulated curves."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from tdray.core.arrays import Floats
from tdray.experiments.sweep.conditions import KEYS, NUMBERED
from tdray.report.queries import records
from tdray.report.style import BLACK
from tdray.results.reader import Results

OVERLAY_KEY = (
    "Where the theory ran, black dashes are the exact expected error, dash-dots the Gaussian "
    "theory's, and dots the error of the mean weights, which leaves out the noise. An arrow "
    "head in a curve's colour marks its predicted plateau."
)
DASHES: dict[str, Any] = {"mean": ":", "gaussian": "-.", "exact": "--"}
PARTS = ("update", "value_error", "floor_error", "transient_error", "noise_error")


Predicted = dict[str, dict[str, Floats]]  # by model, the best last, and then by column


def predicted_curves(results: Results, numbers: Iterable[int]) -> defaultdict[int, Predicted]:
    """Return the predictions for the conditions of these `numbers`."""
    lists = ", ".join(f"list({part} order by update) as {part}" for part in PARTS)
    query = f"""select condition, model, {lists} from predictions
        natural join (select distinct condition, {", ".join(KEYS)} from {NUMBERED})
        where condition in (select unnest($numbers))
        group by condition, model order by list_position($models, model)"""
    found = defaultdict[int, Predicted](dict)
    for row in records(results, query, numbers=list(numbers), models=list(DASHES)):
        found[row["condition"]][row["model"]] = {p: np.array(row[p], float) for p in PARTS}
    return found


def overlay(ax: Axes, row: Mapping[str, Any], predicted: Predicted, colour: str) -> None:
    """Draw a condition's predictions, without changing the panel's limits."""
    for model, curve in predicted.items():
        ink = BLACK if model == "exact" else colour
        line = Line2D(curve["update"], curve["value_error"], color=ink, linewidth=0.9, zorder=3)
        line.set_linestyle(DASHES[model])
        ax.add_artist(line)
    plateau, (low, high) = row["predicted_error"], ax.get_ylim()
    if plateau is not None and low <= plateau <= high:
        mark = Line2D([row["updates"]], [plateau], color=colour, marker=4, markersize=5, zorder=4)
        ax.add_artist(mark).set_clip_on(False)
