"""The grid score: how much better a map's autocorrelogram fits turns of 60° than turns of 30°."""

from functools import lru_cache

import numpy as np
from scipy import fft, sparse

from tdray.core.arrays import Floats, Ints, Sparse

EXTENT = 0.9  # of the map's size: at longer lags too few bins overlap
MIN_OVERLAP = 20  # bins
PEAK_EDGE = 0.2  # the correlation at which the central peak ends
WINDOW = 3  # neighbouring outer radii whose scores are averaged
ANGLES = (30, 60, 90, 120, 150)


def _pearson(n: Floats, x: Floats, y: Floats, xx: Floats, yy: Floats, xy: Floats) -> Floats:
    """From the count and the sums of values near unit size. NaN where either side is flat."""
    flat = 1e-9 * n**2
    spread_x, spread_y = n * xx - x**2, n * yy - y**2
    spread = np.where((spread_x > flat) & (spread_y > flat), spread_x * spread_y, np.nan)
    return np.asarray((n * xy - x * y) / np.sqrt(spread))


def autocorrelogram(image: Floats) -> Floats:
    """Return a map's correlation with itself at each lag, over bins that are not NaN in both.

    Lag 0 is in the middle. Lags with too little overlap or no variance are NaN.
    """
    valid = np.isfinite(image)
    centred = np.where(valid, image - np.nanmean(image), 0)
    centred /= np.abs(centred).max() or 1
    size = [fft.next_fast_len(2 * length - 1, real=True) for length in image.shape]
    ones, first, second = fft.rfft2(np.stack([valid, centred, centred**2]), size)
    products = np.stack([ones, first, second]) * ones.conj()
    sums = fft.irfft2(np.concatenate([products, [first * first.conj()]]), size)
    rows, columns = (np.arange(1 - length, length) for length in image.shape)
    n, x, xx, xy = sums[:, rows[:, None], columns]
    correlation = _pearson(n, x, x[::-1, ::-1], xx, xx[::-1, ::-1], xy)
    return np.where(n > MIN_OVERLAP - 0.5, correlation, np.nan)


def _central_radius(correlogram: Floats, rings: Ints) -> int:
    """The last ring of the central peak: it ends at `PEAK_EDGE`, or at a trough above that."""
    profile = np.bincount(rings.ravel(), correlogram.ravel()) / np.bincount(rings.ravel())
    ended = (profile[1:] < PEAK_EDGE) | (np.diff(profile) > 0)
    return int(np.argmax(ended)) if ended.any() else len(profile)


@lru_cache(maxsize=4)
def _rings(shape: tuple[int, ...]) -> tuple[Ints, Sparse, Sparse]:
    """Each lag's ring, the matrix that turns a correlogram by all ANGLES, and that adding rings."""
    middle, size = np.array(shape)[:, None] - 1, tuple(2 * length - 1 for length in shape)
    lags = np.indices(size).reshape(2, -1) - middle
    rings, turn = np.ceil(np.hypot(*lags)).astype(int), np.exp(1j * np.radians(ANGLES))
    turned = np.outer(turn, lags[0] + 1j * lags[1]).ravel()
    places = np.round(middle + np.array([turned.real, turned.imag]), 9)
    used = ((places >= 0) & (places <= 2 * middle)).all(axis=0)
    used &= np.tile(rings <= EXTENT * min(shape), len(ANGLES))
    corners = np.floor(places[:, used, None]) + np.array([[[0, 0, 1, 1]], [[0, 1, 0, 1]]])
    weights = (1 - np.abs(places[:, used, None] - corners)).prod(axis=0).ravel()
    read = np.ravel_multi_index(tuple(corners.astype(int)), size, mode="clip").ravel()
    entries = weights, (np.flatnonzero(used).repeat(4), read)
    adding = sparse.csr_array((np.ones(len(rings)), (rings, np.arange(len(rings)))))
    return rings, sparse.csr_array(entries, shape=(len(turned), len(rings))), adding


def grid_score(image: Floats) -> float:
    """Return min(r60, r120) - max(r30, r90, r150), on the best annulus round the central peak.

    `image` has square bins, NaN where unvisited. The score is NaN for a map that is flat, or so
    smooth that its central peak leaves no annulus.
    """
    correlogram = np.nan_to_num(autocorrelogram(image))
    rings, turning, adding = _rings(image.shape)
    inner, outer = _central_radius(correlogram, rings), int(EXTENT * min(image.shape))
    if outer - inner < WINDOW:
        return np.nan
    here = correlogram.ravel()
    there = (turning @ here).reshape(len(ANGLES), -1)

    def within(*terms: Floats) -> list[Floats]:
        """Each of `terms` [..., lag], summed from the central peak to each outer radius."""
        return [(adding @ term.T).T[..., inner + 1 : outer + 1].cumsum(axis=-1) for term in terms]

    sums = within(np.ones(len(here)), here, there, here**2, there**2, here * there)
    r30, r60, r90, r120, r150 = _pearson(*sums)
    scores = np.minimum(r60, r120) - np.max([r30, r90, r150], axis=0)
    return float(np.fmax.reduce(np.convolve(scores, np.full(WINDOW, 1 / WINDOW), "valid")))
