"""Learning rules: what each adds to the weights, and what may be assumed of it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal, TypeAlias

if TYPE_CHECKING:
    from jax import Array

RULES = {"td": "tdray.td.rules:TD0"}  # by the value of `td.rule`

Theorem: TypeAlias = Literal["floor", "mean", "noise", "gaussian"]
"""What the theory knows: the fixed point; the mean weights' path; their covariance; and that
covariance for Gaussian features."""


@dataclass(frozen=True)
class Rule:
    """A way to learn from a batch of episodes: w += rate / (B T) x the sum of credit_t psi(s_t).

    A subclass gives `credit`. It gets no shortcut and no prediction that it does not claim.
    """

    merges_repeats: ClassVar[bool] = False  # steps that stay in a state may be summed into one
    linear_in_discount: ClassVar[bool] = False  # so learners can share a batch's moments
    theorems: ClassVar[frozenset[Theorem]] = frozenset()

    def __str__(self) -> str:
        return type(self).__name__

    def credit(self, td_errors: "Array") -> "Array":
        """Return what each step's features are multiplied by, from the steps' TD errors.

        Both are [episode, step, learner]. After an episode's end the errors are 0.
        """
        raise NotImplementedError


class TD0(Rule):
    """One-step TD (eq. 1.15)."""

    merges_repeats = linear_in_discount = True
    theorems = frozenset({"floor", "mean", "noise", "gaussian"})

    def credit(self, td_errors: "Array") -> "Array":
        """Return the TD errors themselves."""
        return td_errors
