"""Symmetric matrices as vectors of their upper triangles."""

from functools import lru_cache

import numpy as np

from tdray.core.arrays import Floats, Ints

MAX_ENTRIES = 2**26  # of any one array of second moments: 512 MB


class TooLargeError(Exception):
    """The second moments are past `MAX_ENTRIES`, which only the episodes themselves could show."""


@lru_cache(maxsize=8)
def pairs(size: int) -> tuple[Ints, Ints]:
    """Return the row and the column of each entry."""
    rows, columns = np.triu_indices(size)
    return rows, columns


@lru_cache(maxsize=8)
def places(size: int) -> Ints:
    """Return the entry that holds each [row, column]."""
    rows, columns = pairs(size)
    index = np.empty((size, size), np.intp)
    index[rows, columns] = index[columns, rows] = np.arange(len(rows))
    return index


def pack(matrices: Floats) -> Floats:
    """Return the upper triangle of the symmetric part of [..., n, n] matrices."""
    rows, columns = pairs(matrices.shape[-1])
    return np.asarray((matrices[..., rows, columns] + matrices[..., columns, rows]) / 2)


def pack_outer(left: Floats, right: Floats) -> Floats:
    """Return `pack` of the outer product of each row of `left` with that row of `right`."""
    rows, columns = pairs(left.shape[-1])
    return np.asarray((left[:, rows] * right[:, columns] + left[:, columns] * right[:, rows]) / 2)


def pack_weights(matrices: Floats) -> Floats:
    """Return symmetric W packed so that pack(X) @ pack_weights(W) is the sum of X * W."""
    rows, columns = pairs(matrices.shape[-1])
    return np.asarray(matrices[..., rows, columns] * np.where(rows == columns, 1.0, 2.0))


def pack_table(coefficients: Floats) -> Floats:
    """Return [packed ij, packed ab], from the coefficients [i, a, j, b] of W_ab in a noise_ij."""
    size = len(coefficients)
    table = np.empty((len(pairs(size)[0]), len(pairs(size + 1)[0])))
    for i, block in enumerate(coefficients):
        table[places(size)[i, i:]] = pack(block[:, i:].transpose(1, 0, 2))
    return table
