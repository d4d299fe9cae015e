"""Rough seconds of one core for learners, and so the cheapest exact form of their update.

These are formulas, so that no result depends on a timing.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tdray.core.arrays import Floats
from tdray.td.grid import TDSetting
from tdray.td.structure import Structure, UpdateForm

SUPPORT_BLOCK = 64  # states in one matrix product
MOST_WEIGHTS_BY_STATE = 2**14
VECTOR = 16  # numbers in the widest of a core


def whole_vectors(learners: int) -> int:
    """Return the length to which a row of learners is padded: 8 run faster than 5."""
    return learners if learners <= 2 else 4 if learners <= 4 else -(-learners // 8) * 8


def step_lanes(learners: int) -> int:
    """Return how long a row of a support's values is. Under 16 numbers are not vectorised."""
    return learners if learners <= 4 else -(-learners // VECTOR) * VECTOR


def whole_rows(width: int) -> int:
    """Return the length to which features that are read a state at a time are padded."""
    return width if width <= VECTOR // 2 else -(-width // VECTOR) * VECTOR


def by_state(learners: int, width: int, population: bool = False) -> bool:
    """Return whether a support is read a state at a time, and not by matrix products.

    Padding the features does not change the answer.
    """
    return population or learners * whole_rows(width) <= MOST_WEIGHTS_BY_STATE


def measuring_seconds(structure: Structure) -> float:
    """Return the time to measure one learner's error once."""
    return 1e-9 * (len(structure.power) + (0.03 if structure.dense else 1) * structure.entries.size)


class Choice(NamedTuple):
    """A form of the update, and its cost."""

    form: UpdateForm
    seconds: float  # of one core, roughly, for one update of all the learners


def shares_moments(points: Sequence[TDSetting]) -> bool:
    """Return whether one batch's moments serve all the learners at `points`."""
    rule = points[0].learning_rule
    return rule.linear_in_discount or (
        rule.linear and len({(point.discount, point.trace) for point in points}) == 1
    )


def choose(structure: Structure, visits: Floats, points: Sequence[TDSetting]) -> Choice:
    """Return the cheapest form that the rule allows, for learners at `points` that run in step.

    The constants are nanoseconds on a recent x86 core.
    """
    count, width = len(structure.power), structure.width
    steps, learners = points[0].steps, len(points)
    if points[0].online:
        return _online(structure, points)
    sums = steps * (3 + 0.6 * learners) * (points[0].trace is not None)
    scatter = steps * (1.5 + 0.45 * learners) + sums
    if structure.entries.ndim == 1:
        return Choice(UpdateForm.DIAGONAL, 1e-9 * (100 + scatter))
    if structure.columns is not None:
        return Choice(UpdateForm.SPARSE, 1e-9 * (100 + scatter * structure.columns.shape[1]))
    # Walks double back, so they meet about as many states as half as many independent draws.
    distinct = float(-np.expm1(-steps / 2 * visits).sum())
    products, call = 0.03 * learners, 700 * (learners > 1)  # a matrix product is slow to begin
    costs = {
        UpdateForm.STEPS: steps * (8 + width * (0.08 + products) + 0.15 * learners) + sums + call,
        UpdateForm.ALL_STATES: count * width * (0.08 + products) + 6 * steps + scatter + call,
    }
    if shares_moments(points):
        costs[UpdateForm.MOMENTS] = steps * width * (1 + 0.08 * width) + products * width**2 + 2500
    if by_state(learners, width):
        reading = (distinct + 4) * (whole_rows(width) * (0.03 + products) + learners)
    else:
        reading = (distinct + 32) * (width * (0.05 + products) + 50)
    in_one_pass = points[0].learning_rule.one_step
    crediting = steps * (8 + 0.03 * learners) if in_one_pass else 6 * steps + scatter + 1000
    once = 1e5 + count * width  # a further call lists the states, and the features are padded
    costs[UpdateForm.SUPPORT] = reading + crediting + once / points[0].updates
    form = min(costs, key=costs.__getitem__)
    return Choice(form, 1e-9 * (150 + 0.3 * learners * width + costs[form]))


def _online(structure: Structure, points: Sequence[TDSetting]) -> Choice:
    learners, traced = len(points), points[0].trace_decay > 0
    form, entries = UpdateForm.STEPS, structure.width  # of the weights, that a step changes
    if not structure.dense:
        form = UpdateForm.DIAGONAL if structure.columns is None else UpdateForm.SPARSE
        entries = entries if traced else structure.entries[0].size
    costs = {form: 30 + 0.1 * entries * learners + 200 * (form is UpdateForm.SPARSE)}
    if traced and not structure.dense:
        overlaps = 0.2 * structure.width * (form is UpdateForm.SPARSE)
        costs[UpdateForm.BLOCKS] = 150 + learners * (3 + 0.005 * structure.width) + overlaps
    form = min(costs, key=costs.__getitem__)
    return Choice(form, 1e-9 * points[0].steps * costs[form])
