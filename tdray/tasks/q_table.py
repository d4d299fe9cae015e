"""A user's table of action values."""

import math

import numpy as np
from scipy import sparse

from tdray.arrays import Floats
from tdray.errors import InputError
from tdray.inputs import Input


def read_q_table(source: Input, shape: tuple[int, ...]) -> Floats:
    """A finite table of `shape`: the bins, then the actions. Its bins may come as one flat axis."""
    table = source.array()
    if table.shape not in (shape, (math.prod(shape[:-1]), shape[-1])):
        raise InputError(
            f"{source.name}: the Q table should have shape {shape}, the bins and then the "
            f"{shape[-1]} actions, not {table.shape}"
        )
    return np.reshape(table.toarray() if sparse.issparse(table) else table, shape)
