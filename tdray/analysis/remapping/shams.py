"""Sham reward sites: as often visited as the true ones, but away from them."""

import numpy as np

from tdray.core.arrays import Floats, Ints
from tdray.tasks.states import States

MATCH = np.log(1.25)
MIN_CHOICES = 10  # the closest matches serve where too few are within MATCH
SHAM_STREAM = 7


def sham_sites(
    states: States, visits: Floats, distance: float, seed: int, number: int
) -> Ints | None:
    """Return a state for each reward site, `distance` from all of those and from one another.

    None if there is no room for them.
    """
    random = np.random.default_rng([seed, SHAM_STREAM, number])
    # On a track two states share a site, and the first of them stands for both.
    first = np.r_[True, np.diff(states.coordinates, axis=0).any(axis=1)]
    visits = np.bincount(np.flatnonzero(first)[np.cumsum(first) - 1], visits, len(states)).astype(
        float
    )
    rewarded = np.flatnonzero(states.rewarded & first)
    sites: list[int] = []
    for reward in random.permutation(rewarded):
        taken = states.coordinates[[*rewarded, *sites]]
        clearance = states.in_arena.distance(states.coordinates, taken).min(axis=1)
        free = np.flatnonzero((clearance >= distance) & first)
        if not len(free):
            return None
        mismatch = np.abs(np.log(visits[free] / visits[reward]))
        limit = max(MATCH, np.sort(mismatch)[:MIN_CHOICES][-1])
        sites.append(int(random.choice(free[mismatch <= limit])))
    return np.array(sites)
