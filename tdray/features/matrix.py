"""A user's own states x features matrix."""

from typing import Literal

from scipy import sparse

from tdray.core.arrays import Matrix
from tdray.core.errors import InputError
from tdray.core.inputs import Input
from tdray.features.base import FeatureSettings, Sites, check_size

MAX_ENTRY = 1e12  # their squares have to fit in float32


class UserMatrix(FeatureSettings):
    type: Literal["matrix"] = "matrix"
    file: Input

    def matrix(self, sites: Sites) -> Matrix:
        features, states, name = self.file.array(), len(sites.bins), self.file.name
        if features.shape == (states,):
            features = features.reshape(states, 1)
        if features.ndim != 2 or features.shape[0] != states or not features.shape[1]:
            hint = "; it may need transposing" if features.shape[1:] == (states,) else ""
            raise InputError(
                f"{name}: should be states x features, with a row for each of the task's "
                f"{states} states, not {features.shape}{hint}"
            )
        rows = features.indptr if sparse.issparse(features) else None
        check_size(states, features.shape[1] if rows is None else max(rows[1:] - rows[:-1]), name)
        if max(features.max(), -features.min()) > MAX_ENTRY:
            raise InputError(f"{name}: entries go beyond {MAX_ENTRY:g}; use a larger unit")
        return features
