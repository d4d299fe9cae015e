"""What the benchmarks share. Import it first: it keeps XLA and BLAS to one thread."""

import os
import time
from collections.abc import Callable

for _name in ("PJRT_NPROC", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
    os.environ.setdefault(_name, "1")

ARENA = {"x": [0, 150], "y": [0, 150], "bin": 3, "shape": "circle"}
GRIDWORLD = {
    "type": "gridworld",
    "rewards": [[46, 55], [100, 61], [73, 109]],
    "policy": "goal_seeking",
}


def timed(work: Callable[[], object], repeats: int = 3) -> float:
    """The least seconds of some runs, after one that compiles.

    On a CPU they are the process's own, so that a busy machine changes little.
    """
    import jax

    clock = time.process_time if jax.default_backend() == "cpu" else time.perf_counter
    seconds = []
    for _ in range(repeats + 1):
        start = clock()
        jax.block_until_ready(work())
        seconds.append(clock() - start)
    return min(seconds[1:])


def print_ratio(label: str, ours: float, theirs: float, unit: str, baseline: str) -> None:
    """Both are rates."""
    rates = f"tdray {ours:,.0f}, {baseline} {theirs:,.0f} {unit}"
    print(f"{label}: {rates}, {ours / theirs:,.2f}x", flush=True)
