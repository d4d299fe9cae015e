"""Choose the cheapest exact form of TD from the features and the size of the job."""

from enum import Enum
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tdray.core.arrays import Floats, Matrix, triangle

SPARSE_SHARE = 1 / 16  # of a row, below which gathering its entries beats reading it whole
MOST_FILLED = 2**27  # entries, up to which sparse features may be made dense
ROUNDING = 1e-6  # what features saved as float32 keep of their orthogonality


class UpdateForm(Enum):
    DIAGONAL = "diagonal"  # Psi Psi^T is diagonal: tabular TD with a gain for each state
    SPARSE = "sparse"  # a few features for each state
    STEPS = "steps"  # a row of Psi for each step
    SUPPORT = "support"  # a row for each distinct state of the batch
    ALL_STATES = "all states"  # the whole of Psi: a large batch visits most of it anyway
    MOMENTS = "moments"  # the batch's N x N matrices, made once for many learners


class Structure(NamedTuple):
    """Features with the same Psi Psi^T as the user's. Rows are states."""

    entries: Floats  # [state]: the diagonal; [state, entry]: sparse rows; [state, feature]: dense
    columns: np.ndarray | None  # [state, entry], for sparse rows
    width: int  # weights for each learner
    power: Floats  # [state]: |psi|^2

    @property
    def dense(self) -> bool:
        return self.entries.ndim == 2 and self.columns is None

    @property
    def measure_seconds(self) -> float:
        """Roughly, to measure one learner's error once."""
        return 1e-9 * (len(self.power) + (0.03 if self.dense else 1) * self.entries.size)


def structure_of(features: Matrix, steps: float = 0) -> Structure:
    """`steps`, over all learners, says whether it pays to factorise more features than states."""
    count, width = features.shape
    if sparse.issparse(features):
        power = np.asarray(features.multiply(features).sum(axis=1)).ravel()
        longest = int(np.diff(sparse.csr_array(features).indptr).max())
    else:
        power = np.einsum("sn,sn->s", features, features)
        longest = int(np.count_nonzero(features, axis=1).max())
    if np.count_nonzero(power) <= width and _rows_are_orthogonal(features, power):
        return Structure(power, None, count, power)
    too_large = sparse.issparse(features) and count * width > MOST_FILLED
    if longest <= SPARSE_SHARE * width or too_large:
        rows = sparse.csr_array(features)
        used = np.arange(longest) < np.diff(rows.indptr)[:, None]
        entries, columns = np.zeros(used.shape), np.zeros(used.shape, np.int32)
        entries[used], columns[used] = rows.data, rows.indices
        return Structure(entries, columns, width, power)
    dense = features.toarray() if sparse.issparse(features) else features
    if steps * (width - count) > 4 * width * count**2:
        dense = np.ascontiguousarray(triangle(np.ones(width), dense.T).T)
    return Structure(dense, None, dense.shape[1], power)


def _rows_are_orthogonal(features: Matrix, power: Floats) -> bool:
    """Freivalds's test, on rows scaled to length 1: O(S N), where the product costs O(S^2 N)."""
    scale = np.divide(1, np.sqrt(power), out=np.zeros(len(power)), where=power > 0)[:, None]
    probes = np.random.default_rng(0).standard_normal((len(power), 4)) * (scale > 0)
    images = scale * (features @ (features.T @ (scale * probes)))
    return bool(np.abs(images - probes).max() < ROUNDING)


class Choice(NamedTuple):
    method: UpdateForm
    seconds: float  # of one core, roughly, for one update of all the learners


def choose(
    structure: Structure, visits: Floats, steps: int, learners: int, for_gpu: bool
) -> Choice:
    """The method for updates of `steps` steps. A formula, so that no result depends on a timing.

    The constants are nanoseconds on a recent x86 core. `for_gpu` is for a GPU, which wants fixed
    shapes and no sorting on the host.
    """
    count, width = len(structure.power), structure.width
    scatter = steps * (1.5 + 0.45 * learners)
    if structure.entries.ndim == 1:
        return Choice(UpdateForm.DIAGONAL, 1e-9 * (100 + scatter))
    if structure.columns is not None:
        return Choice(UpdateForm.SPARSE, 1e-9 * (100 + scatter * structure.columns.shape[1]))
    # Walks double back, so they meet about as many states as half as many independent draws.
    distinct = float(-np.expm1(-steps / 2 * visits).sum())
    products, call = 0.015 * learners, 3000 * (learners > 1)  # a matrix product is slow to begin
    costs = {
        UpdateForm.STEPS: steps * (width * (0.25 + products) + 0.3 * learners),
        UpdateForm.ALL_STATES: count * width * (0.15 + products) + scatter,
        UpdateForm.MOMENTS: steps * width * (1 + 0.08 * width) + products * width**2 + 1000,
    }
    if not for_gpu:
        sorting = 9 * steps
        reading = (distinct + 32) * (width * (0.3 + products) + call / 64)
        costs[UpdateForm.SUPPORT] = reading + scatter + sorting
    method = min(costs, key=costs.__getitem__)
    return Choice(method, 1e-9 * (100 + call + costs[method]))
