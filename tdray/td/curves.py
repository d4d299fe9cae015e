"""What learners leave behind, with everything after a divergence blanked."""

from typing import NamedTuple, Self

import numpy as np

from tdray.core.arrays import Floats, Ints

DIVERGENCE = 1e6  # times the mean squared return


class Curves(NamedTuple):
    """Learners' errors and last values. There may be an axis of seeds before that of learners."""

    value_error: Floats  # [learner, measurement]; NaN once diverged
    summed_error: Floats
    values: Floats  # [learner, state], after the last update
    diverged_at: Ints  # [learner]: the first measured update past the limit, or -1

    @classmethod
    def of(cls, errors: Floats, measured: Ints, values: Floats, scale: Floats | float) -> Self:
        """Return the curves of `errors` [2, learner, measurement], after the updates `measured`."""
        diverged_at = first_divergence(errors[0], measured, scale)
        if (diverged := diverged_at[..., None] >= 0).any():
            errors = np.where(diverged & (measured >= diverged_at[..., None]), np.nan, errors)
            values = np.where(diverged, np.nan, values)
        return cls(errors[0], errors[1], values, diverged_at)


def first_divergence(errors: Floats, measured: Ints, scale: Floats | float) -> Ints:
    """Return the first update at which `errors` [learner, measurement] dwarf `scale`, or -1."""
    past = ~(errors <= DIVERGENCE * np.where(scale > 0, scale, 1)[..., None])
    return np.where(past.any(axis=-1), measured[past.argmax(axis=-1)], -1)
