"""Power laws, such as that of a plateau's noise in the learning rate."""

from typing import NamedTuple

import numpy as np

from tdray.core.arrays import Floats
from tdray.core.statistics import margin


class Fit(NamedTuple):
    """excess = prefactor x axis^exponent, with the 95% interval of the exponent."""

    exponent: float
    low: float | None
    high: float | None
    prefactor: float


def fit_power_law(axis: Floats, excess: Floats) -> Fit:
    """Return the power law that fits the log of the mean over seeds, by least squares.

    `excess` is [seed, point], and NaN where it is not to be used.

    The interval is a jackknife over seeds, since a seed's learners share their episodes. With one
    seed it comes from the points' scatter about the line.
    """
    x = np.log(axis)
    per_unit = (x - x.mean()) / ((x - x.mean()) ** 2).sum()
    excess = excess[np.isfinite(excess).any(axis=1)]
    used = np.isfinite(excess)
    totals, counts, seeds = np.nansum(excess, axis=0), used.sum(axis=0), len(excess)
    y = np.log(totals / counts)
    slope = float(per_unit @ y)
    intercept = float(y.mean() - slope * x.mean())
    with np.errstate(invalid="ignore", divide="ignore"):
        slopes = np.log((totals - np.nan_to_num(excess)) / (counts - used)) @ per_unit
    if np.isfinite(slopes).all():
        half = margin(np.sqrt((seeds - 1) * slopes.var()), seeds - 1)
    elif len(x) > 2:
        scatter = ((y - intercept - slope * x) ** 2).sum() / (len(x) - 2)
        half = margin(np.sqrt(scatter * (per_unit @ per_unit)), len(x) - 2)
    else:
        return Fit(slope, None, None, float(np.exp(intercept)))
    return Fit(slope, slope - float(half), slope + float(half), float(np.exp(intercept)))
