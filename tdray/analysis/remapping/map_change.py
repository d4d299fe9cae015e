"""Whether the maps changed at all: their correlation between the epochs and within one."""

from itertools import product

import numpy as np

from tdray.analysis.remapping.cell_maps import CellMaps
from tdray.analysis.remapping.null import Null
from tdray.core.arrays import Floats
from tdray.recordings.rate_maps import correlation

DRAWS = 12  # each gives two versions of the maps


def correlations(cells: CellMaps, maps: Floats) -> tuple[float, float]:
    """Return the cells' weighted mean correlation of two folds: across epochs, and within one.

    Both rest on folds, and so on equal amounts of data. A flat map correlates at 0.
    """
    pre, post = maps[:, :, cells.own.all(axis=(0, 1))]
    between, within = (
        np.nan_to_num([correlation(*two) for two in pairs]).mean(axis=0)
        for pairs in (product(pre, post), (pre, post))
    )
    shares = cells.weights / cells.weights.sum()
    return float(shares @ between), float(shares @ within)


def map_change(null: Null) -> dict[str, float]:
    """Return the columns of `comparisons` that say how far the maps changed."""
    between, within = correlations(null.cells, null.cells.maps)
    # Each path tilts its own maps, which lowers the correlation between epochs with no change.
    drawn = np.array([correlations(null.cells, maps) for maps in null.baseline_maps(range(DRAWS))])
    falls = np.diff(drawn)
    return {
        "correlation_between": between,
        "correlation_within": within,
        "map_change": within - between - float(falls.mean()),
        "correlation_between_error": float(drawn[:, 0].std(ddof=1)),
        "correlation_within_error": float(drawn[:, 1].std(ddof=1)),
        "map_change_error": float(falls.std(ddof=1)),
    }
