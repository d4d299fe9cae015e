"""Sparse linear systems, from chains of any connectivity."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra, reverse_cuthill_mckee
from scipy.sparse.linalg import bicgstab, splu

from tdray.core.arrays import Bools, Floats, Sparse

ALWAYS_DIRECT = 500  # unknowns
RIDGE = 1e-14  # lets LU cope with dependent rows; refinement undoes its bias
REFINEMENTS = 3
ROUND = 5000  # iterations at most, between two looks at the true residual
SOLVED = 1e-4  # of the target, the most that a residual may be
EXACT, NEARLY_EXACT = 2e-16, 1e-13  # residuals, beside the terms that they are the sum of


def solve_sparse(matrix: Sparse, target: Floats) -> Floats:
    """Return x with `matrix` x = `target`, to rounding. Where there are many, one of them.

    LU suits a chain in a plane, but fills in for a well-mixed one, and iteration the reverse. So
    iteration gets about as long as LU would take, by a count of operations and not by a clock.
    """
    matrix = sparse.csr_array(matrix)
    sizes = abs(matrix).sum(axis=1)
    scale = 1 / np.where(sizes > 0, sizes, 1)
    matrix, target = sparse.csr_array(sparse.diags_array(scale) @ matrix), scale * target
    if len(target) > ALWAYS_DIRECT and (solution := _iterate(matrix, target)) is not None:
        return solution
    factors = splu(sparse.csc_array(matrix + RIDGE * sparse.eye_array(len(target))))
    solution = np.zeros(len(target))
    for _ in range(REFINEMENTS):
        solution += factors.solve(target - matrix @ solution)
    return solution


def _iterate(matrix: Sparse, target: Floats) -> Floats | None:
    """The solution by BiCGSTAB, or None if LU is likely to be quicker."""
    magnitudes = abs(matrix)
    factoring = 20 * float(_bandwidth(magnitudes)) ** 3  # the band cuts the graph in two
    left = int(factoring / (10 * matrix.nnz + 50 * len(target) + 2e5))  # iterations
    solution, last = np.zeros(len(target)), np.inf

    def count(_: Floats) -> None:
        nonlocal left
        left -= 1

    while left > 0 and np.isfinite(solution).all():
        residual = target - matrix @ solution
        missed = float(np.linalg.norm(residual))
        terms = np.linalg.norm(magnitudes @ np.abs(solution) + np.abs(target))
        if missed <= (NEARLY_EXACT if missed > last / 2 else EXACT) * terms:
            # A solution that has run off along a null direction would pass that test too.
            return solution if missed <= SOLVED * np.linalg.norm(target) else None
        with np.errstate(all="ignore"):  # a breakdown is mended by the next round, or by LU
            step, _ = bicgstab(
                matrix, residual / missed, rtol=1e-8, maxiter=min(left, ROUND), callback=count
            )
            solution, last, left = solution + missed * step, missed, left - 1
    return None


def _bandwidth(magnitudes: Sparse) -> int:
    links = sparse.csr_array(magnitudes + magnitudes.T)
    place = np.argsort(reverse_cuthill_mckee(links, symmetric_mode=True))
    rows, columns = links.tocoo().coords
    return int(np.abs(place[rows] - place[columns]).max(initial=0))


def reachable(links: Sparse, sources: Bools) -> Bools:
    """Return [node]: whether a path along the non-zero `links` leads to it from a source."""
    found = dijkstra(links != 0, indices=np.flatnonzero(sources), min_only=True, unweighted=True)
    return np.asarray(np.isfinite(found))
