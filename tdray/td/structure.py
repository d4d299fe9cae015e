"""The structure of a feature matrix, and the exact forms of the update that it allows."""

from enum import Enum
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tdray.core.arrays import Floats, Ints, Matrix, triangle
from tdray.core.power import squared_lengths

SPARSE_SHARE = 1 / 16  # of a row, below which gathering its entries beats reading it whole
MOST_FILLED = 2**27  # entries, up to which sparse features may be made dense
ROUNDING = 1e-6  # what features saved as float32 keep of their orthogonality


class UpdateForm(Enum):
    """A way to compute an update. All give the same weights."""

    DIAGONAL = "diagonal"  # Psi Psi^T is diagonal: tabular TD with a gain for each state
    SPARSE = "sparse"  # a few features for each state
    STEPS = "steps"  # a row of Psi for each step
    SUPPORT = "support"  # a row for each distinct state of the batch
    ALL_STATES = "all states"  # the whole of Psi: a large batch visits most of it anyway
    MOMENTS = "moments"  # the batch's N x N matrices, made once for many learners
    BLOCKS = "blocks"  # online TD(lambda) on a large table or sparse rows, 32 steps at a time


class Structure(NamedTuple):
    """Features with the same Psi Psi^T as the user's. Rows are states."""

    entries: Floats  # [state]: the diagonal; [state, entry]: sparse rows; [state, feature]: dense
    columns: np.ndarray | None  # [state, entry], for sparse rows
    width: int  # weights for each learner
    power: Floats  # [state]: |psi|^2

    @property
    def dense(self) -> bool:
        """Return whether `entries` is a whole matrix."""
        return self.entries.ndim == 2 and self.columns is None


def structure_of(features: Matrix, steps: float = 0) -> Structure:
    """Return the structure of `features`, in fewer columns if so many `steps` repay that."""
    (count, width), power = features.shape, squared_lengths(features)
    if sparse.issparse(features):
        longest = int(np.diff(sparse.csr_array(features).indptr).max())
    else:
        longest = int(np.count_nonzero(features, axis=1).max())
    if np.count_nonzero(power) <= width and _rows_are_orthogonal(features, power):
        return Structure(power, None, count, power)
    too_large = sparse.issparse(features) and count * width > MOST_FILLED
    if longest <= SPARSE_SHARE * width or too_large:
        return Structure(*padded_rows(features), width, power)
    dense = features.toarray() if sparse.issparse(features) else features
    if steps * (width - count) > 4 * width * count**2:
        dense = np.ascontiguousarray(triangle(np.ones(width), dense.T).T)
    return Structure(dense, None, dense.shape[1], power)


def padded_rows(matrix: Matrix) -> tuple[Floats, Ints]:
    """Return each row's non-zero entries and their columns, [row, entry], padded with zeros."""
    rows = sparse.csr_array(matrix)
    lengths = np.diff(rows.indptr)
    used = np.arange(lengths.max()) < lengths[:, None]
    entries, columns = np.zeros(used.shape), np.zeros(used.shape, np.int32)
    entries[used], columns[used] = rows.data, rows.indices
    return entries, columns


def _rows_are_orthogonal(features: Matrix, power: Floats) -> bool:
    """Freivalds's test, on rows scaled to length 1: O(S N), where the product costs O(S^2 N)."""
    scale = np.divide(1, np.sqrt(power), out=np.zeros(len(power)), where=power > 0)[:, None]
    probes = np.random.default_rng(0).standard_normal((len(power), 4)) * (scale > 0)
    images = scale * (features @ (features.T @ (scale * probes)))
    return bool(np.abs(images - probes).max() < ROUNDING)
