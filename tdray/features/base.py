"""What every feature family offers."""

from abc import abstractmethod

from tdray.core.arrays import Matrix
from tdray.core.errors import InputError
from tdray.core.settings import Settings
from tdray.tasks.states import States

MAX_ENTRIES = 500_000_000


class FeatureSettings(Settings):
    """A `[features]` section."""

    type: str
    name: str | None = None

    @property
    def label(self) -> str:
        """Return the `feature_set` of its rows."""
        return self.name or self.type

    @property
    def remark(self) -> str:
        """Return what the summary should say of the matrix that was last made, if anything."""
        return ""

    @abstractmethod
    def matrix(self, states: States) -> Matrix:
        """Return Psi, [state, feature], dense or sparse. Runs on the driver. Raises InputError."""

    def factor(self, states: States) -> Matrix:
        """Return the cheapest known matrix with the same Psi Psi^T, on which alone TD depends."""
        return self.matrix(states)


def check_size(states: int, features: int, name: str) -> None:
    """Refuse a feature matrix with more than MAX_ENTRIES."""
    if states * int(features) > MAX_ENTRIES:
        raise InputError(
            f"{name}: {states:,} states x {features:,} features is past the limit of "
            f"{MAX_ENTRIES:,} entries"
        )
