"""One feature for each state."""

from typing import Literal

from scipy import sparse

from tdray.core.arrays import Sparse
from tdray.features.base import FeatureSettings
from tdray.tasks.states import States


class Tabular(FeatureSettings):
    """The `[features]` section of a lookup table."""

    type: Literal["tabular"] = "tabular"

    def matrix(self, states: States) -> Sparse:
        return sparse.eye_array(len(states), format="csr")
