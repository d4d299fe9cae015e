"""The parameters that evolve, as one vector, and the feature matrix of such a vector."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from tdray.core.arrays import Floats
from tdray.core.errors import InputError
from tdray.core.power import power
from tdray.core.settings import suggest
from tdray.experiments.evolve.search import Search
from tdray.features.evolvable import Parameter, Parametric
from tdray.search.base import Box


def _split(vector: Any, like: Mapping[str, Any]) -> dict[str, Any]:
    """[..., parameter] as groups. JAX hands dictionaries back sorted, so that is their order."""
    groups, first = {}, 0
    for name in sorted(like):
        shape = np.shape(like[name])
        part = vector[..., first : first + math.prod(shape)]
        groups[name], first = part.reshape(vector.shape[:-1] + shape), first + math.prod(shape)
    return groups


def _matrix(
    formula: Callable[[Mapping[str, Any]], Any],
    fixed: Mapping[str, Any],
    moving: Mapping[str, Any],
    match: tuple[Any, Any] | None,
    vector: Any,
) -> Any:
    matrix = formula({**fixed, **_split(vector, moving)})
    if match is None:
        return matrix
    visits, target = match
    return matrix * (target / power(matrix, visits)) ** 0.5


@dataclass(frozen=True, eq=False)
class Space:
    """A feature set's parameters, with those that evolve laid out as one vector."""

    parametric: Parametric
    moving: Mapping[str, Parameter]  # in the order of the vector
    match_power: bool

    @classmethod
    def of(cls, parametric: Parametric, search: Search) -> Self:
        """Return the space that `search` asks for. Raises InputError."""
        names = sorted(
            search.evolve or (parametric.parameters if parametric.owners is None else ["centres"])
        )
        for name in names:
            if name not in parametric.parameters:
                raise InputError(
                    f"search.evolve: there are no {name!r}; {suggest(name, parametric.parameters)}"
                )
        for key, given in (("spread", search.spread), ("bounds", search.bounds)):
            for name in sorted(given.keys() - names):
                raise InputError(f"search.{key}: {name!r} does not evolve; {suggest(name, names)}")
        moving = {}
        for name in names:
            value, spread, low, high = parametric.parameters[name]
            low, high = search.bounds.get(name, (low, high))
            if np.any(value < low) or np.any(value > high):
                raise InputError(
                    f"search.bounds.{name}: should hold the first values, "
                    f"which run from {value.min():g} to {value.max():g}"
                )
            moving[name] = Parameter(value, search.spread.get(name, spread), low, high)
        match = names != ["centres"] if search.match_power is None else search.match_power
        return cls(parametric, moving, match)

    @cached_property
    def box(self) -> Box:
        """The first vector, with its spreads and bounds."""
        groups = [np.broadcast_arrays(*group) for group in self.moving.values()]
        return Box(*np.concatenate([np.reshape(group, (4, -1)) for group in groups], axis=1))

    @property
    def _starts(self) -> dict[str, Floats]:
        return {name: group.value for name, group in self.moving.items()}

    def values(self, vector: Floats) -> dict[str, Floats]:
        """Return every group by name. Those that evolve keep the leading axes of `vector`."""
        return self.parametric.values | _split(vector, self._starts)

    def mean_spread(self, spread: Floats) -> float:
        """Return the mean over the centres, or over all parameters if no centres evolve."""
        return float(np.mean(_split(spread, self._starts).get("centres", spread)))

    def function(self, visits: Floats) -> Any:
        """Return vector -> Psi, as a pytree, so that all seeds and widths share compiled code."""
        import jax

        bind: Any = jax.tree_util.Partial
        fixed = {name: v for name, v in self.parametric.values.items() if name not in self.moving}
        parts = bind(self.parametric.formula, self.parametric.layout), fixed, self._starts
        function = bind(_matrix, *parts, None)
        if self.match_power:
            target = power(evaluate(function, self.box.start), visits)
            function = bind(_matrix, *parts, (visits, target))
        return jax.device_put(function)


def _call(function: Any, vector: Any) -> Any:
    return function(vector)


def evaluate(function: Any, vector: Floats) -> Floats:
    """Return the matrix of one vector, as a search's candidates get it: in float32."""
    import jax

    return np.asarray(jax.jit(_call)(function, vector))
