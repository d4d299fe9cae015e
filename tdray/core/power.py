"""The power of features. Scaling it by c scales a TD learner's rate by c."""

from typing import Any

import numpy as np

from tdray.core.arrays import Floats, Matrix


def squared_lengths(features: Matrix) -> Any:
    """Return |psi|^2 [..., state] of dense, sparse or JAX `features` [..., state, feature]."""
    if isinstance(features, np.ndarray):
        return np.vecdot(features, features)  # with no temporary as large as they are
    return (features * features).sum(axis=-1)


def power(features: Matrix, visits: Floats | None = None) -> Any:
    """Return the mean of `squared_lengths` over the states, weighted by `visits` if given."""
    lengths = squared_lengths(features)
    return lengths.mean(axis=-1) if visits is None else (visits * lengths).sum(axis=-1)
