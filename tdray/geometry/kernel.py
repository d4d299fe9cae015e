"""The triweight kernel (eq. 2.6 and 2.8), evaluated exactly between samples and nearby bins."""

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from tdray.core.arrays import Floats, Ints

REACH = 3  # sigmas
BLOCK_ENTRIES = 200_000  # a block of weights stays in the cache

Window = tuple[slice, slice]
Block = tuple[Ints, Window, Floats]


def peak(sigma: float, dimensions: int) -> float:
    """Return the kernel's value at distance 0, such that it integrates to 1.

    In four dimensions the constant is 20 / pi^2; the 30 / pi of eq. 2.8 integrates to 3 pi / 2.
    """
    return {2: 4 / math.pi, 4: 20 / math.pi**2}[dimensions] / (REACH * sigma) ** dimensions


def triweight(closeness: Floats) -> Floats:
    """Return the kernel over its peak, from 1 - distance^2 / reach^2. Overwrites its argument."""
    closeness.clip(0, 1, out=closeness)
    closeness *= closeness * closeness
    return closeness


def tiles(
    points: Floats, lattice: tuple[int, ...], reach: float, side: int
) -> Iterator[tuple[Ints, Window]]:
    """Yield the `points` (in bins) of each square of `side` bins, and the bins within `reach`."""
    corner = np.maximum(points, 0).astype(np.int64) // side
    rows = lattice[1] // side + 1
    number = corner[:, 0] * rows + corner[:, 1]
    # NumPy sorts 16-bit keys by radix, in linear time.
    order = np.argsort(number.astype(np.min_scalar_type(number.max(initial=0))), kind="stable")
    sizes = np.bincount(number)
    before, after = math.ceil(reach) - 1, side + math.ceil(reach)
    most = max(32, BLOCK_ENTRIES // (before + after) ** 2)
    start = 0
    for tile, size in zip(np.flatnonzero(sizes).tolist(), sizes[sizes > 0].tolist(), strict=True):
        x, y = tile // rows * side, tile % rows * side
        window = (
            slice(max(0, x - before), min(lattice[0], x + after)),
            slice(max(0, y - before), min(lattice[1], y + after)),
        )
        for first in range(start, start + size, most):
            yield order[first : min(first + most, start + size)], window
        start += size


@lru_cache(maxsize=4)
def _bin_terms(lattice: tuple[int, ...], reach: float) -> Floats:
    """[column, row, 4]: times a sample's (x, y, 1, x^2 + y^2), they give 1 - distance^2."""
    x, y = np.indices(lattice) / reach
    return np.stack([2 * x, 2 * y, 1 - x * x - y * y, -np.ones(lattice)], axis=-1)


def blocks(points: Floats, lattice: tuple[int, ...], reach: float) -> Iterator[Block]:
    """Yield some `points` (in bins), a window of the lattice, and the kernel [bin, point].

    Dense blocks turn smoothing into matrix products, several times faster than sparse ones.
    Distances are always double, so that even the least weight is right to single precision.
    """
    x, y = points.T / reach
    sample_terms = np.column_stack([x, y, np.ones(len(x)), x * x + y * y])
    bin_terms = _bin_terms(lattice, reach)
    for samples, window in tiles(points, lattice, reach, side=max(4, math.ceil(reach))):
        closeness = bin_terms[window].reshape(-1, 4) @ sample_terms.take(samples, axis=0).T
        yield samples, window, triweight(closeness.astype(np.float32))
