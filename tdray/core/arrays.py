"""The kinds of array that the packages hand to one another, and ways through large ones."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Complexes: TypeAlias = NDArray[np.complexfloating[Any, Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Sparse: TypeAlias = Any  # scipy.sparse.csr_array, which ships without types
Matrix: TypeAlias = Any  # Floats or Sparse

BLOCK_ENTRIES = 2**21  # of a dense matrix at a time, so that no temporary is as large as it


def blocks(count: int, width: int, least: int = 1) -> Iterator[slice]:
    """Slices that cut `count` rows of `width` entries into blocks of at least `least` rows."""
    rows = max(least, BLOCK_ENTRIES // max(1, width), 1)
    return (slice(first, first + rows) for first in range(0, count, rows))


def triangle(weights: Floats, *columns: Floats) -> Floats:
    """The R of a QR decomposition of `columns` side by side, with rows scaled by sqrt(`weights`).

    A rotation keeps lengths, so |R x|^2 is the weighted sum of the squares of those rows times x.
    """
    width = sum(part[:1].size for part in columns)
    result: Floats = np.zeros((0, width))
    for rows in blocks(len(weights), width, least=2 * width):
        block = np.sqrt(weights[rows, None]) * np.column_stack([part[rows] for part in columns])
        result = np.asarray(np.linalg.qr(np.vstack([result, block]), mode="r"))
    return result
