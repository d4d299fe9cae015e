"""A user's own states x features matrix."""

from typing import Literal

from scipy import sparse

from tdray.core.arrays import Matrix
from tdray.core.errors import InputError
from tdray.core.inputs import Input
from tdray.features.base import FeatureSettings, check_size
from tdray.tasks.states import States

MAX_ENTRY = 1e12  # their squares have to fit in float32


class UserMatrix(FeatureSettings):
    """The `[features]` section of a matrix in a file."""

    type: Literal["matrix"] = "matrix"
    file: Input

    def matrix(self, states: States) -> Matrix:
        features, count, name = self.file.array(), len(states), self.file.name
        if features.shape == (count,):
            features = features.reshape(count, 1)
        if features.ndim != 2 or features.shape[0] != count or not features.shape[1]:
            hint = "; it may need transposing" if features.shape[1:] == (count,) else ""
            raise InputError(
                f"{name}: should be states x features, with a row for each of the task's "
                f"{count} states, not {features.shape}{hint}"
            )
        rows = features.indptr if sparse.issparse(features) else None
        check_size(count, features.shape[1] if rows is None else max(rows[1:] - rows[:-1]), name)
        if max(features.max(), -features.min()) > MAX_ENTRY:
            raise InputError(f"{name}: entries go beyond {MAX_ENTRY:g}; use a larger unit")
        return features
