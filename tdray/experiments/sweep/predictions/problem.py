"""What a sweep hands to the theory."""

from typing import NamedTuple

from tdray.core.arrays import Matrix
from tdray.tasks.base import Process
from tdray.td.grid import TDSetting


class Problem(NamedTuple):
    """One feature set on the task at one episode length."""

    feature_set: str
    identity: str  # a fingerprint of the task and the features
    process: Process
    features: Matrix  # any matrix with the right Psi Psi^T
    points: list[TDSetting]
    seeds: int
