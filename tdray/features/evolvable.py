"""What a feature family offers so that a search can move its parameters."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tdray.core.arrays import Floats, Ints
from tdray.core.errors import InputError
from tdray.features.base import FeatureSettings
from tdray.tasks.states import States


class Parameter(NamedTuple):
    """A group of parameters. The other members broadcast against `value`."""

    value: Floats
    spread: Floats | float  # the scale on which a search starts to vary it
    low: Floats | float
    high: Floats | float


class Parametric(NamedTuple):
    """Features with parameters: `formula(layout, values by name)` is Psi, [state, feature].

    The formula takes NumPy or JAX arrays, and can be differentiated in the values.
    """

    formula: Callable[[Any, Mapping[str, Any]], Any]
    layout: Any  # arrays, in tuples, that never evolve
    parameters: Mapping[str, Parameter]
    features: int
    owners: Ints | None = None  # [field]: its feature. None for features without fields
    digest: str | None = None  # of a formula that the settings do not determine

    @property
    def values(self) -> dict[str, Floats]:
        """Return each group's first values."""
        return {name: parameter.value for name, parameter in self.parameters.items()}


class Evolvable(FeatureSettings):
    """A `[features]` section that `kind = "evolve"` accepts."""

    @abstractmethod
    def parametric(self, states: States, seed: int | None = None) -> Parametric:
        """Return the features from which a seed's evolution starts, or without one a sweep's."""

    def matrix(self, states: States) -> Floats:
        if len(self.variants()) > 1:
            raise InputError("features: one matrix needs one value of each key, and not a list")
        return self._matrix_of(self.parametric(states), len(states))

    def _matrix_of(self, parametric: Parametric, states: int) -> Floats:
        return np.asarray(parametric.formula(parametric.layout, parametric.values), np.float64)
