"""A user's own Markov chain, dense or sparse."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from scipy import sparse

from tdray.core.arrays import Bools, Floats, Matrix, Sparse
from tdray.core.errors import InputError
from tdray.core.inputs import Input, finite
from tdray.core.settings import suggest
from tdray.tasks.arena import Arena
from tdray.tasks.base import TaskSettings
from tdray.tasks.chain import Chain
from tdray.tasks.states import States

ARRAYS = ("transitions", "rewards", "start", "coordinates", "terminal", "reward_sd")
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
    states = _states(arrays.get("coordinates"), count, name)
    terminal = _vector(arrays.get("terminal", np.zeros(count)), count, f"{name}: terminal")
    if not np.isin(terminal, (0, 1)).all():
        raise InputError(f"{name}: terminal should be true or false for each state")
    # Whatever a terminal state's row says, it leads nowhere else.
    stopped = sparse.diags_array(1 - terminal) @ sparse.csr_array(arrays["transitions"])
    transitions = _probabilities(stopped + sparse.diags_array(terminal), f"{name}: transitions")
    transitions.eliminate_zeros()
    transitions.sort_indices()
    sources, targets = transitions.tocoo().coords

    on_moves = count > 1 and arrays["rewards"].shape == shape
    paid = _by_move(arrays["rewards"], transitions, f"{name}: rewards")
    if not on_moves and len(lost := sources[(terminal[sources] > 0) & (paid != 0)]):
        raise InputError(
            f"{name}: state {lost[0]} is terminal, so no step leaves it and its reward would never "
            "be paid; for a reward on arriving, give rewards as states x states"
        )
    paid *= 1 - terminal[sources]
    ends = np.bincount(sources, (sources != targets) | (paid != 0), count) == 0
    noise = arrays.get("reward_sd", np.zeros(count))
    noise = _by_move(
        np.full(count, noise) if noise.ndim == 0 else noise, transitions, f"{name}: reward_sd"
    )
    if noise.min() < 0:
        raise InputError(f"{name}: reward_sd should not be negative, as {noise.min():g} is")
    noise *= ~ends[sources]
    largest, (low, high) = max(np.abs(paid).max(), noise.max()), REWARD_RANGE
    if largest and not low <= largest <= high:
        raise InputError(
            f"{name}: the largest of the rewards is {largest:g}; "
            f"use a unit that puts it between {low:g} and {high:g}"
        )
    expected = paid[transitions.indptr[:-1]]
    return Chain(
        states,
        transitions,
        np.bincount(sources, transitions.data * paid, count).astype(float)
        if on_moves
        else expected,
        _start(arrays.get("start"), ends, name),
        ends if ends.any() else None,
        paid if on_moves else None,
        noise if noise.any() else None,
    )


def _start(given: Matrix | None, terminal: Bools, name: str) -> Floats:
    if terminal.all():
        raise InputError(f"{name}: every state is terminal, or absorbing without a reward")
    start = ~terminal / (~terminal).sum() if given is None else given
    start = _vector(start, len(terminal), f"{name}: start")
    chances: Floats = _probabilities(start[None], f"{name}: start").toarray()[0]
    if not chances[~terminal].any():
        raise InputError(f"{name}: start: every episode would start in a terminal state")
    return chances


def _by_move(array: Matrix, transitions: Sparse, name: str) -> Floats:
    """A number for each state, or for each pair of states, as one for each move."""
    (count, _), (sources, targets) = transitions.shape, transitions.tocoo().coords
    if array.shape == (count, count):
        return np.array(array[sources, targets], float).ravel()
    return np.asarray(_vector(array, count, name, ", or for each pair")[sources])


def _vector(array: Matrix, count: int, name: str, also: str = "") -> Floats:
    if array.shape not in ((count,), (count, 1), (1, count)):
        raise InputError(
            f"{name} should have one entry for each of {count} states{also}, not {array.shape}"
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
