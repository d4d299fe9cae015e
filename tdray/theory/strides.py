"""Millions of steps of a linear recursion, in a few hundred strides.

Once a solution is smooth in the step number n, a polynomial through its last few values and one
unknown value describes it. Asking that this polynomial obey the recursion at the stride's last
step fixes the unknown. That is Gear's backward differentiation, with a difference for the
derivative. Order and stride follow an estimate of the error.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import numpy as np

from tdray.core.arrays import Floats, Ints

SINGLE_STEPS = 1000  # these are always taken one by one
SHORTEST_STRIDE = 16
TOLERANCE = 1e-6  # of one stride
MAX_ORDER = 5
MAX_GROWTH = 1.25  # high orders are unstable on strides that grow faster


class Recursion(Protocol):
    """Independent recursions side by side. States are [recursion, entry]."""

    def change(self, step: int, state: Floats) -> Floats:
        """Return x_(step + 1) - x_step."""

    def settle(self, step: int, shift: float, target: Floats, guess: Floats) -> Floats | None:
        """Return x with shift x - change(step, x) = target, or None if a larger shift is needed."""

    def relative_size(self, state: Floats) -> Callable[[Floats], float]:
        """Return a function for the largest relative size of a deviation from this state."""

    def retire(self, state: Floats) -> Ints:
        """Stop the recursions that have diverged, and return those newly stopped."""

    def observe(self, state: Floats) -> Floats:
        """Return what is to be recorded of a state."""


def _lagrange(nodes: Sequence[int], at: int) -> Floats:
    """The weight of each node's value in the polynomial's value `at`."""
    places = np.array(nodes, float)
    gaps = places[:, None] - places
    ratios = np.divide(at - places, gaps, out=np.ones(gaps.shape), where=gaps != 0)
    return np.asarray(ratios.prod(axis=1))


def _blend(weights: Floats, states: Sequence[Floats]) -> Floats:
    total = weights[0] * states[0]
    for weight, state in zip(weights[1:], states[1:], strict=True):
        total += weight * state
    return np.asarray(total)


class _Walk:
    def __init__(self, recursion: Recursion, start: Floats, record: Ints) -> None:
        self.recursion = recursion
        self.nodes, self.states = [0], [start]  # newest first
        self.wanted = deque(int(step) for step in record)
        self.observed: list[Floats] = []
        for _ in self._due(0):
            self._observe(start)
        self.order, self.stride = MAX_ORDER, 0.0

    def _observe(self, state: Floats) -> None:
        self.observed.append(self.recursion.observe(state))
        if not self.wanted:
            self.last = state.copy()

    def _due(self, reached: int) -> Iterator[int]:
        while self.wanted and self.wanted[0] <= reached:
            yield self.wanted.popleft()

    def _polynomial(self, order: int, at: int) -> Floats:
        return _blend(_lagrange(self.nodes[: order + 1], at), self.states[: order + 1])

    def _errors(self, node: int, state: Floats) -> dict[int, float]:
        """For each order, over the tolerance: how far its polynomial misses the new state."""
        size = self.recursion.relative_size(state)
        orders = range(max(self.order - 1, 1), min(self.order + 1, MAX_ORDER) + 1)
        return {
            order: size(state - self._polynomial(order, node)) / (order + 1) / TOLERANCE
            for order in orders
        }

    def _plan(self, taken: int, errors: dict[int, float]) -> None:
        gains = {order: (error + 1e-12) ** (-1 / (order + 1)) for order, error in errors.items()}
        self.order = max(gains, key=lambda order: gains[order])
        self.stride = taken * min(0.8 * gains[self.order], MAX_GROWTH)

    def _accept(self, node: int, state: Floats) -> None:
        self.nodes = [node, *self.nodes[:MAX_ORDER]]
        self.states = [state, *self.states[:MAX_ORDER]]

    def _retire(self) -> None:
        stopped = self.recursion.retire(self.states[0])
        for state in self.states:
            state[stopped] = 0

    def step(self) -> None:
        state, first = self.states[0].copy(), self.nodes[0]
        node = min(first + SHORTEST_STRIDE, self.wanted[-1])
        for step in range(first, node):
            state += self.recursion.change(step, state)
            for _ in self._due(step + 1):
                self._observe(state)
        if node >= SINGLE_STEPS:
            self._plan(SHORTEST_STRIDE, self._errors(node, state))
        self._accept(node, state)
        self._retire()

    def leap(self) -> None:
        order, taken = self.order, int(self.stride)
        node = self.nodes[0] + taken
        new, *old = _lagrange([node, *self.nodes[:order]], node - 1)
        known = _blend(np.array(old), self.states[:order])
        guess = self._polynomial(order, node - 1)
        before = self.recursion.settle(node - 1, (1 - new) / new, known / new, guess)
        if before is None:
            self.stride /= 2
            return
        state = (before - known) / new
        errors = self._errors(node, state)
        if not errors[order] <= 1:
            self.stride /= 2
            return
        self._plan(taken, errors)
        self._accept(node, state)
        for at in self._due(node):
            self._observe(self._polynomial(order, at))
        self._retire()


def follow(recursion: Recursion, start: Floats, record: Ints) -> tuple[Floats, Floats]:
    """Return `observe` [record, ...] at the sorted steps in `record`, and the last state."""
    walk = _Walk(recursion, start, record)
    while walk.wanted:
        if walk.stride >= SHORTEST_STRIDE:
            walk.leap()
        else:
            walk.step()
    return np.array(walk.observed), walk.last
