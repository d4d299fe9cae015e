"""The time constant of a calcium indicator, measured without regard to the animal's behaviour.

A slow indicator smears each field along the direction of travel, further at higher speeds. So
foraging and runs along one route give other maps of the same cell, unless the decay is undone.

Firing looks the same with time reversed, and an indicator's transients do not: they rise fast and
fall slowly. So the time constant is the one whose deconvolution leaves changes of activity with no
skew. Offsets, slow drift and symmetric noise have no skew, and so no say.
"""

from collections.abc import Sequence

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy import ndimage

from tdray.core.arrays import Floats, Ints, blocks
from tdray.recordings.imaging.traces import Traces

DECAYS = np.arange(601) / 100  # s: the candidates
# Seconds over which a change is taken. Over a long one the indicator's rise has no say, but a fast
# decay leaves nothing to measure. So the longest serves that is at most MOST_DECAYS of them.
INTERVALS, MOST_DECAYS = (1.6, 0.8, 0.4), 3
SMOOTHING = 0.15  # s: the sigma of a Gaussian, which keeps most of the noise out of the slope
STRETCHES = 24  # whose scatter tells a skew from chance
LEAST_T = 3.0
MOST_CELLS = 256  # more add nothing but time


def measured_decays(epochs: Sequence[Traces]) -> list[float]:
    """Return each epoch's decay in seconds, which is 0 for deconvolved events.

    The epochs share one estimate, unless it clearly leaves a skew in some of them.
    """
    moments = np.array([_skews(traces) for traces in epochs])
    shared, interval = _unskewed(moments.sum(axis=0))
    if all(abs(_t(polyval(shared, own[interval].T))) <= LEAST_T for own in moments):
        return [shared] * len(epochs)
    return [_unskewed(own)[0] for own in moments]


def _t(by_stretch: Floats) -> float:
    return float(by_stretch.mean() / (by_stretch.std(ddof=1) / np.sqrt(STRETCHES) or np.inf))


def _unskewed(moments: Floats) -> tuple[float, int]:
    """Return the least decay that leaves no skew, and the number of the interval that gave it."""
    for number, (interval, own) in enumerate(zip(INTERVALS, moments, strict=True)):
        decay = float(DECAYS[(polyval(DECAYS, own.sum(axis=0)) <= 0).argmax()])
        if _t(own[:, 0]) > LEAST_T and (
            MOST_DECAYS * decay >= interval or interval == INTERVALS[-1]
        ):
            return decay, number
    return 0.0, 0


def _skews(traces: Traces) -> Floats:
    """Return [interval, stretch, power of the decay]: the third moment of changes, as a cubic."""
    sample, moments = traces.samples.typical, np.zeros((len(INTERVALS), STRETCHES, 4))
    sigma = max(SMOOTHING / sample, 0.7)
    steps = [max(1, round(interval / sample)) for interval in INTERVALS]
    reach = int(4 * sigma + 0.5) + steps[0]
    whole = ~ndimage.maximum_filter1d(np.r_[True, traces.samples.gap[1:], True], 2 * reach + 1)
    starts, cells = np.flatnonzero(whole), _most_active(traces.values)
    for some in blocks(len(cells), len(whole)) if len(starts) >= STRETCHES else ():
        values = traces.values[:, cells[some]].T.astype(float, order="C")
        values -= np.fmin.reduce(values, axis=1, keepdims=True)
        level, slope = (ndimage.gaussian_filter1d(values, sigma, order=n) for n in (0, 1))
        for own, step in zip(moments, steps, strict=True):
            changes = (each[:, starts + step] - each[:, starts] for each in (level, slope / sample))
            own += _third_moments(*(np.where(np.isnan(each), 0, each) for each in changes))
    return moments


def _most_active(values: Floats) -> Ints:
    """Return the numbers of the cells whose changes have the heaviest tails, on either side."""
    if values.shape[1] <= MOST_CELLS:
        return np.arange(values.shape[1])
    some = np.nan_to_num(np.diff(values[:: len(values) // 8000 + 1], axis=0))
    spread = np.square(some).mean(axis=0, dtype=float) ** 0.5
    tails = spread / np.abs(some).mean(axis=0, dtype=float).clip(1e-300)
    return np.sort(np.argsort(-tails)[:MOST_CELLS])


def _third_moments(level: Floats, slope: Floats) -> Floats:
    """Return [stretch, power of d]: the sum of (`level` + d `slope`)^3 over cells and samples.

    Both are [cell, sample]. Each cell is scaled to a spread of 1, so that its gain has no say.
    """
    spread = level.std(axis=1, keepdims=True)
    a, b = (each / np.where(spread > 0, spread, np.inf) for each in (level, slope))
    terms = [(a * a * a), 3 * (a * a * b), 3 * (a * b * b), (b * b * b)]
    starts = np.arange(STRETCHES) * level.shape[1] // STRETCHES
    return np.add.reduceat(np.column_stack([term.sum(axis=0) for term in terms]), starts)
