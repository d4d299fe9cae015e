"""What every feature family offers."""

from abc import abstractmethod
from typing import Protocol

from tdray.core.arrays import Floats, Ints, Matrix
from tdray.core.errors import InputError
from tdray.core.settings import Settings

MAX_ENTRIES = 500_000_000


class Sites(Protocol):
    """What features may know of a task's states: some or all bins of a regular lattice."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def bins(self) -> Ints: ...
    @property
    def coordinates(self) -> Floats: ...


class FeatureSettings(Settings):
    """A `[features]` section."""

    type: str
    name: str | None = None

    @property
    def label(self) -> str:
        """The `feature_set` of its rows."""
        return self.name or self.type

    @abstractmethod
    def matrix(self, sites: Sites) -> Matrix:
        """Psi, [state, feature], dense or sparse. Runs on the driver. Raises InputError."""

    def factor(self, sites: Sites) -> Matrix:
        """The cheapest known matrix with the same Psi Psi^T, which is all that TD depends on."""
        return self.matrix(sites)


def check_size(states: int, features: int, name: str) -> None:
    if states * int(features) > MAX_ENTRIES:
        raise InputError(
            f"{name}: {states:,} states x {features:,} features is past the limit of "
            f"{MAX_ENTRIES:,} entries"
        )
