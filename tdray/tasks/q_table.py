"""A user's policy: a table of action values, or of the actions' probabilities."""

import math
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from tdray.core.arrays import Floats
from tdray.core.errors import InputError
from tdray.core.inputs import Input

TableKind: TypeAlias = Literal["q_values", "probabilities"]

SUMS_TO_ONE = 1e-3  # within this, even half-precision probabilities are known for what they are
ROUNDED = 0.05  # and within this lie those that were typed with two decimals


class PolicyTable(NamedTuple):
    """A policy, as a number for each state and action."""

    entries: Floats  # [state, action]
    stochastic: bool  # they are probabilities; otherwise the largest is taken


def read_q_table(source: Input, shape: tuple[int, ...]) -> Floats:
    """Return a finite table of `shape`: bins, then actions. The bins may come as one axis."""
    table = source.array()
    if table.shape not in (shape, (math.prod(shape[:-1]), shape[-1])):
        raise InputError(
            f"{source.name}: the policy's table should have shape {shape}, the bins and then the "
            f"{shape[-1]} actions, not {table.shape}"
        )
    return np.reshape(table.toarray() if sparse.issparse(table) else table, shape)


def read_policy_table(source: Input, shape: tuple[int, ...], kind: TableKind | None) -> PolicyTable:
    """Return the table of `read_q_table`, as what `kind` or else its rows show it to be.

    A table that might be either is refused, since a guess would evaluate another policy.
    """
    table = read_q_table(source, shape).reshape(-1, shape[-1])
    totals, signed, empty = table.sum(axis=1), (table < 0).any(axis=1), ~table.any(axis=1)
    near = ~signed & (np.abs(totals - 1) <= ROUNDED)

    def described(row: int) -> str:
        place = [int(index) for index in np.unravel_index(row, shape[:-1])]
        fault = "has a negative entry" if table[row].min() < 0 else f"sums to {totals[row]:.6g}"
        return f"row {place} {fault}"

    if kind is None:
        one_hot = np.isin(table, (0, 1)).all() and totals.max() <= 1
        if one_hot or shape[-1] == 1 or 2 * near.sum() <= (~empty).sum():
            kind = "q_values"
        elif (unclear := signed | (np.abs(totals - 1) > SUMS_TO_ONE)).any():
            raise InputError(
                f"{source.name}: looks like probabilities, but {described(int(unclear.argmax()))}; "
                'set task.policy_table to "probabilities" or "q_values"'
            )
    if kind == "q_values":
        return PolicyTable(table, stochastic=False)
    if (wrong := ~(near | empty)).any():
        raise InputError(
            f"{source.name}: should hold probabilities, but {described(int(wrong.argmax()))}"
        )
    table[empty] = 1
    return PolicyTable(table / table.sum(axis=1, keepdims=True), stochastic=True)
