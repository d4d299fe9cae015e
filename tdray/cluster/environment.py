"""Environment variables that are changed for a while and then put back."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from threadpoolctl import threadpool_limits

# Sums that are split over threads round differently, and each core has its own worker anyway.
_BLAS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
ONE_THREAD = dict.fromkeys(("PJRT_NPROC", *_BLAS), "1")


@contextmanager
def environment(changes: Mapping[str, str | None]) -> Iterator[None]:
    """Set these variables for a while. None removes a variable."""
    before = {name: os.environ.get(name) for name in changes}
    _apply(changes)
    try:
        yield
    finally:
        _apply(before)


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep XLA and BLAS to one thread for a while, so that no number depends on the cores.

    The variables reach libraries that are yet to load, and threadpoolctl those that have.
    """
    with environment(ONE_THREAD), threadpool_limits(1):
        yield


def _apply(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
