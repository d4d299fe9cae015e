"""One feature for each state."""

from typing import Literal

from scipy import sparse

from tdray.core.arrays import Sparse
from tdray.features.base import FeatureSettings, Sites


class Tabular(FeatureSettings):
    type: Literal["tabular"] = "tabular"

    def matrix(self, sites: Sites) -> Sparse:
        return sparse.eye_array(len(sites.bins), format="csr")
