"""Loops of tiny steps on a CPU."""

from collections.abc import Callable
from typing import Any

import jax
from jax import Array
from jax.experimental.xla_metadata import set_xla_metadata


def as_one_kernel(loop: Callable[..., Array]) -> Callable[..., Array]:
    """Return `loop` marked to be compiled whole, where XLA would call its operations one by one.

    XLA gives this mark itself to loops that touch under a kilobyte. The loop must be of elementwise
    operations, slices and small sums: it can hold no scatter and no call of a library.
    """

    def marked(*arguments: Any) -> Array:
        with set_xla_metadata(xla_cpu_small_call="true", inlineable="false"):
            result: Array = jax.jit(loop)(*arguments)
        return result

    return marked if jax.default_backend() == "cpu" else loop
