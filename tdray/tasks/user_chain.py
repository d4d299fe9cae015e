"""A user's own Markov chain, dense or sparse."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from scipy import sparse

from tdray.core.arrays import Floats, Matrix
from tdray.core.errors import InputError
from tdray.core.inputs import Input, finite
from tdray.core.settings import suggest
from tdray.tasks.arena import Arena
from tdray.tasks.base import TaskSettings
from tdray.tasks.chain import Chain
from tdray.tasks.states import States

ARRAYS = ("transitions", "rewards", "start", "coordinates")
MAX_STATES = 4_000_000
SUM_TOLERANCE = 1e-5  # float32 rounding passes; probabilities typed as 0.33 do not
REWARD_RANGE = 1e-12, 1e12  # squared errors have to fit in float32


class UserChain(TaskSettings):
    """The `[task]` section of a Markov chain in a file."""

    type: Literal["chain"] = "chain"
    file: Input

    def build(self, arena: Arena | None) -> Chain:
        self._refuse(arena)
        return checked_chain(self.file.arrays(), self.file.name)


def checked_chain(given: Mapping[str, Any], name: str) -> Chain:
    """Return the chain of the `given` ARRAYS. Raises InputError, which calls them `name`."""
    for key in ARRAYS[:2]:
        if key not in given:
            raise InputError(f"{name}: no array named {key!r}; it holds {sorted(given)}")
    for key in given:
        if key not in ARRAYS:
            raise InputError(f"{name}: unknown array {key!r}; {suggest(key, ARRAYS)}")
    arrays = {key: finite(array, f"{name}: {key}") for key, array in given.items()}

    shape = arrays["transitions"].shape
    if len(shape) != 2 or shape[0] != shape[1] or not shape[0]:
        raise InputError(f"{name}: transitions should be states x states, not {shape}")
    count = shape[0]
    if count > MAX_STATES:
        raise InputError(f"{name}: {count:,} states; the limit is {MAX_STATES:,}")
    transitions = _probabilities(arrays["transitions"], f"{name}: transitions")
    rewards = _vector(arrays["rewards"], count, f"{name}: rewards")
    largest, (low, high) = np.abs(rewards).max(), REWARD_RANGE
    if largest and not low <= largest <= high:
        raise InputError(
            f"{name}: the largest of the rewards is {largest:g}; "
            f"use a unit that puts it between {low:g} and {high:g}"
        )
    start = _vector(arrays.get("start", np.full(count, 1 / count)), count, f"{name}: start")
    start = _probabilities(start[None], f"{name}: start").toarray()[0]
    return Chain(_states(arrays.get("coordinates"), count, name), transitions, rewards, start)


def _vector(array: Matrix, count: int, name: str) -> Floats:
    if array.shape not in ((count,), (count, 1), (1, count)):
        raise InputError(
            f"{name} should have one entry for each of {count} states, not {array.shape}"
        )
    return np.ravel(array.toarray() if sparse.issparse(array) else array)


def _probabilities(array: Matrix, name: str) -> Matrix:
    """Rows rescaled to sum to exactly 1, so that the sampler and the true value share one chain."""
    rows = sparse.csr_array(array)
    rows.sum_duplicates()
    if rows.nnz and rows.data.min() < 0:
        entries = rows.tocoo()
        first = int(np.argmax(entries.data < 0))
        place = [int(axis[first]) for axis in entries.coords][rows.shape[0] == 1 :]
        raise InputError(f"{name}: entry {place} is negative ({entries.data[first]:g})")
    sums = rows.sum(axis=1)
    wrong = np.flatnonzero(np.abs(sums - 1) > SUM_TOLERANCE)
    if len(wrong):
        which = f"row {wrong[0]} " if rows.shape[0] > 1 else ""
        transposed = rows.shape[0] > 1 and np.allclose(rows.sum(axis=0), 1)
        hint = "; its columns do, so it may need transposing" if transposed else ""
        raise InputError(f"{name}: {which}sums to {sums[wrong[0]]:.6g}, not 1{hint}")
    return sparse.csr_array(sparse.diags_array(1 / sums) @ rows)


def _states(coordinates: Matrix | None, count: int, name: str) -> States:
    numbered = States.numbered(count)
    if coordinates is None:
        return numbered
    if sparse.issparse(coordinates) or coordinates.shape not in ((count,), (count, 1), (count, 2)):
        raise InputError(f"{name}: coordinates should be {count} x 1 or 2, not {coordinates.shape}")
    places = coordinates.reshape(count, -1)
    return States(numbered.shape, numbered.bins, places, ("first", "second")[: places.shape[1]])
