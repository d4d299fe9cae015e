"""Number the observations of a Gymnasium environment."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from tdray.core.arrays import Floats, Ints
from tdray.core.errors import InputError
from tdray.tasks.states import States

MAX_AXES = 8
MAX_STATES = 1_000_000
UNBOUNDED = 1e30  # some environments write the largest float32 for infinity


@dataclass(frozen=True, eq=False)
class Binning:
    """Equal bins over a box. What falls outside counts in the nearest bin."""

    low: Floats
    high: Floats
    shape: tuple[int, ...]

    def states_of(self, observations: Floats) -> Ints:
        """The state of each of `observations` [observation, axis]."""
        places = ((observations - self.low) * (self.shape / (self.high - self.low))).astype(int)
        return np.asarray(np.ravel_multi_index(tuple(places.T), self.shape, mode="clip"))

    def numberer(self) -> Callable[[Any], int]:
        """`states_of` for one observation, where NumPy's overhead would outweigh a step."""
        scales = self.shape / (self.high - self.low)
        axes = list(zip(self.low.tolist(), scales.tolist(), self.shape, strict=True))

        def state_of(observation: Any) -> int:
            if not isinstance(observation, tuple):
                observation = np.asarray(observation).ravel().tolist()
            state = 0
            for value, (low, scale, bins) in zip(observation, axes, strict=True):
                place = int((value - low) * scale)
                state = state * bins + (0 if place < 0 else place if place < bins else bins - 1)
            return state

        return state_of


def _each(given: Any, key: str, count: int) -> list[Any]:
    """One value for all axes, or one for each."""
    if len(given) not in (1, count):
        raise InputError(f"task.{key} should have 1 or {count} entries, not {len(given)}")
    return list(given) * (count // len(given))


def _counts(space: spaces.Space[Any]) -> tuple[list[int], list[int]] | None:
    """The first value and the number of values on each axis of a discrete space."""
    if isinstance(space, spaces.Discrete):
        return [int(space.start)], [int(space.n)]
    if isinstance(space, spaces.MultiDiscrete):
        return space.start.ravel().tolist(), space.nvec.ravel().tolist()
    if isinstance(space, spaces.Tuple):
        parts = [part for part in space if isinstance(part, spaces.Discrete)]
        if len(parts) == len(space):
            return [int(part.start) for part in parts], [int(part.n) for part in parts]
    return None


def _check_size(shape: Sequence[int]) -> None:
    if math.prod(shape) > MAX_STATES:
        raise InputError(
            f"{' x '.join(map(str, shape))} bins are more than the limit of {MAX_STATES:,} states"
        )


def bin_space(
    space: spaces.Space[Any],
    bins: list[int] | None,
    low: list[float] | None,
    high: list[float] | None,
) -> Binning:
    """The bins of an observation space. An InputError lacks the environment's name."""
    if counts := _counts(space):
        if low or high or (bins and not isinstance(space, spaces.Discrete)):
            raise InputError("its observations are discrete: leave out task.bins, low and high")
        _check_size(counts[1])
        edges = np.array(counts[0]) - 0.5
        return Binning(edges, edges + counts[1], tuple(counts[1]))
    if not isinstance(space, spaces.Box):
        raise InputError(f"its observations are {space}, which is neither discrete nor a box")
    count = math.prod(space.shape)
    if count > MAX_AXES:
        raise InputError(
            f"its observations have {count:,} numbers; at most {MAX_AXES} can be binned"
        )
    if bins is None:
        raise InputError(
            f"its observations are continuous: set task.bins, to one count or a list of {count}"
        )
    shape = tuple(_each(bins, "bins", count))
    _check_size(shape)
    lows = np.array(_each(low or space.low.ravel(), "low", count), float)
    highs = np.array(_each(high or space.high.ravel(), "high", count), float)
    for axis, (bottom, top) in enumerate(zip(lows, highs, strict=True)):
        if max(-bottom, top) > UNBOUNDED:
            raise InputError(
                f"observation {axis} has no bounds: set task.low and high, {count} numbers each"
            )
        if bottom >= top:
            raise InputError(f"observation {axis}: task.low {bottom:g} is not below high {top:g}")
    return Binning(lows, highs, shape)


def lay_out(env: Any, binning: Binning, bins: list[int] | None, names: list[str] | None) -> States:
    """The states. One discrete observation may be laid out on the lattice that it encodes."""
    low, high, shape = binning.low, binning.high, binning.shape
    default = [f"observation {axis}" for axis in range(len(shape))]
    if isinstance(env.observation_space, spaces.Discrete):
        inner = env.unwrapped
        grid = (inner.nrow, inner.ncol) if hasattr(inner, "nrow") and hasattr(inner, "ncol") else ()
        default = ["observation"]
        if bins:
            if math.prod(bins) != shape[0] or len(bins) > MAX_AXES:
                raise InputError(
                    f"it has {shape[0]} discrete observations: leave out task.bins, or give at "
                    f"most {MAX_AXES} counts whose product is {shape[0]}"
                )
            shape, default = tuple(bins), [f"axis {axis}" for axis in range(len(bins))]
        elif grid and math.prod(grid) == shape[0]:
            shape, default = grid, ["row", "column"]
        if len(shape) > 1:
            low, high = np.full(len(shape), -0.5), np.array(shape) - 0.5
    if names is not None and len(names) != len(shape):
        raise InputError(f"task.axes should have {len(shape)} names, not {len(names)}")
    return States.boxed(low, high, shape, tuple(names or default))
