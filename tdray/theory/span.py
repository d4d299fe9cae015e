"""The fewest features that learn exactly as the given ones do."""

from collections.abc import Iterator

import numpy as np
from scipy import linalg, sparse

from tdray.core.arrays import Floats, Matrix, Sparse, blocks

# A direction this much weaker than the strongest feature needs over 1e12 updates to be learned.
NEGLIGIBLE_POWER = 1e-12
MAX_DENSE = 3000  # sparse features beyond this number never enter a dense square matrix


def dense(matrix: Matrix) -> Floats:
    """Return a dense or sparse matrix as an array."""
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)


def scale_rows(weights: Floats, matrix: Matrix) -> Matrix:
    """Return diag(weights) @ matrix, which stays sparse if it was."""
    if sparse.issparse(matrix):
        return sparse.csr_array(sparse.diags_array(weights) @ matrix)
    return weights[:, None] * matrix


def weighted_gram(weights: Floats, features: Matrix) -> Matrix:
    """Return Psi^T diag(weights) Psi."""
    if sparse.issparse(features):
        return features.T @ scale_rows(weights, features)
    total = np.zeros((features.shape[1],) * 2)
    for rows in row_blocks(features):
        total += features[rows].T @ scale_rows(weights[rows], features[rows])
    return total


def row_blocks(features: Floats) -> Iterator[slice]:
    """Return blocks of states, each long enough to repay a feature x feature product."""
    return blocks(len(features), features.shape[1], least=1024)


def disjoint(features: Sparse) -> bool:
    """Return whether no state has two features, as in a table."""
    return bool(np.diff(features.indptr).max() <= 1)


def sparse_if_tabular(features: Matrix) -> Matrix:
    """Return features as CSR if they are sparse or a table, and otherwise as an array."""
    if sparse.issparse(features) or np.count_nonzero(features, axis=1).max() <= 1:
        return sparse.csr_array(features)
    return np.asarray(features)


def _factor(gram: Floats, tolerance: float) -> Floats:
    """L with L L^T = gram, and as many columns as its rank."""
    lower, pivots, rank, _ = linalg.lapack.dpstrf(gram, tolerance * gram.diagonal().max(), lower=1)
    return np.asarray(np.tril(lower)[np.argsort(pivots), :rank])


def learnable_features(features: Matrix, occupancy: Floats) -> Matrix:
    """Return Psi Q, for an orthonormal basis Q of the span of the visited states' features.

    Weights start at 0 and never leave that span, so silent cells, twins and any excess of
    features over states drop out. Features that are independent already come back as they are.
    """
    features = sparse_if_tabular(features).astype(np.float64, copy=False)
    if sparse.issparse(features):
        power = occupancy @ (features * features)
    else:
        power = np.einsum("s,sn,sn->n", occupancy, features, features)
    active = power > NEGLIGIBLE_POWER * power.max()
    if not active.any():
        return np.zeros((features.shape[0], 0))
    if sparse.issparse(features):  # dense ones lose theirs below, in a single copy
        features = features[:, np.flatnonzero(active)]
        if disjoint(features) or min(features.shape) > MAX_DENSE:
            return features
    if features.shape[1] > features.shape[0]:  # value space is the smaller
        features = _factor(dense(features @ features.T), np.finfo(float).eps * features.shape[0])
    span = _factor(dense(weighted_gram(occupancy, features)), NEGLIGIBLE_POWER)
    if span.shape[1] == features.shape[1]:
        return features
    return features @ linalg.qr(span, mode="economic")[0]
