"""Learning rules: what each adds to the weights, and what may be assumed of it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np

from tdray.core.arrays import Floats

if TYPE_CHECKING:
    from jax import Array

RULES = {"td": "tdray.td.rules:TD0"}  # by the value of `td.rule`

Theorem: TypeAlias = Literal["floor", "mean", "noise", "gaussian"]
"""What the theory knows: the fixed point; the mean weights' path; their covariance; and that
covariance for Gaussian features."""
EVERY_THEOREM = frozenset[Theorem]({"floor", "mean", "noise", "gaussian"})


class Trace(NamedTuple):
    """How far back a TD error reaches: the state k steps earlier gets decay^k of it."""

    decay: float
    span: int | None = None  # it gets nothing from k = span on; None for the whole episode

    def weights(self, length: int) -> Floats:
        """Return the share for each k that counts, in episodes of `length` steps."""
        weights = self.decay ** np.arange(min(length, self.span or length), dtype=float)
        return np.asarray(weights[weights > 1e-17])


class Rates(NamedTuple):
    """The numbers in which learners that run in step may differ. Each is [learner], or [1]."""

    step: "Array"  # the learning rate, over B T unless the rule is online
    decay: "Array | None"  # of the rate; None where no learner has any
    leak: "Array"  # 1 - discount, which keeps its digits where a discount near 1 would not
    trace: "Array | None" = None  # `Trace.decay`, for the rules that have one
    span: "Array | None" = None  # `Trace.span`, one number for all

    def at(self, done: "Array") -> "Rates":
        """Return the rates of the update that follows `done` others."""
        if self.decay is None:
            return self
        return self._replace(step=self.step * (done + 1).astype(self.step.dtype) ** -self.decay)


@dataclass(frozen=True)
class Rule:
    """A way to learn from a batch of episodes: w += rate / (B T) x the sum of credit_t psi(s_t).

    A subclass gives `credit`. It gets no shortcut and no prediction that it does not claim.
    """

    merges_repeats: ClassVar[bool] = False  # steps that stay in a state may be summed into one
    linear: ClassVar[bool] = False  # in the TD errors, so equal `Rates` can share a batch's moments
    linear_in_discount: ClassVar[bool] = False  # and so can any discounts
    online: ClassVar[bool] = False  # the weights change after every step, and `credit` is not used
    theorems: ClassVar[frozenset[Theorem]] = frozenset()

    def __str__(self) -> str:
        return type(self).__name__

    @property
    def one_step(self) -> bool:
        """Return whether the credit is the TD errors themselves, so a kernel need not ask."""
        return type(self) is TD0

    def credit(self, td_errors: "Array", rates: Rates) -> "Array":
        """Return what each step's features are multiplied by, from the steps' TD errors.

        Both are [episode, step, learner]. After an episode's end the errors are 0.
        """
        raise NotImplementedError

    def for_card(self) -> "Rule":
        """Return the same rule as a GPU had best compute it."""
        return self


class TD0(Rule):
    """One-step TD (eq. 1.15)."""

    merges_repeats = linear = linear_in_discount = True
    theorems = EVERY_THEOREM

    def credit(self, td_errors: "Array", rates: Rates) -> "Array":
        """Return the TD errors themselves."""
        return td_errors


@dataclass(frozen=True)
class MultiStep(Rule):
    """TD(lambda) or n-step TD by episode: the error of the lambda-return, or of the n-step one."""

    linear = True
    theorems = EVERY_THEOREM

    doubling: bool = False

    def for_card(self) -> Rule:
        return MultiStep(doubling=True)

    def credit(self, td_errors: "Array", rates: Rates) -> "Array":
        """Return each step's sum of the TD errors from there on, weighted as `Trace` says."""
        from tdray.td.returns import discounted_sums

        assert rates.trace is not None
        return discounted_sums(td_errors, rates.trace, rates.span, self.doubling)


class Online(Rule):
    """TD(0), TD(lambda) or n-step TD with an update after every step.

    As the rate goes to 0 an episode's updates add up to the update by episode, so the two have the
    same fixed point. Nothing else of that rule's theory carries over.
    """

    online = True
    theorems = frozenset({"floor"})

    def __str__(self) -> str:
        return "online updates"
