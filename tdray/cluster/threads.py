"""One thread for XLA and BLAS, so that numbers do not depend on the cores of a machine."""

from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import threadpool_limits

from tdray.cluster.environment import environment

# Sums that are split over threads round differently, and each core has its own worker anyway.
ONE_THREAD = dict.fromkeys(
    (
        "PJRT_NPROC",
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "MKL_NUM_THREADS",
        "VECLIB_MAXIMUM_THREADS",
    ),
    "1",
)


@contextmanager
def one_thread() -> Iterator[None]:
    """The variables reach libraries that are yet to load, and threadpoolctl those that have."""
    with environment(ONE_THREAD), threadpool_limits(1):
        yield
