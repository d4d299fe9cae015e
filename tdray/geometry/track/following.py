"""Following a path along a track: which edge each frame is on, and where the animal turned."""

from typing import NamedTuple

import numpy as np

from tdray.core.arrays import Floats, Ints, blocks
from tdray.geometry.track.edges import Edges

CANDIDATES = 6  # edges for each stretch of the path
# A leap of 1 m along the track costs as much as 2 s spent 32 cm from it, in cm^2 s.
LEAP_COST = 20.0
LEASH = 2  # bins


def edges_taken(edges: Edges, time: Floats, points: Floats) -> Ints:
    """Return the edge of each frame: the nearest, unless that needs a leap along the track.

    A head that leans toward the next arm of a maze then stays on its own. This is Viterbi's
    algorithm, over the stretches of frames that share their nearest edge.
    """
    count = len(edges.length)
    parts = list(blocks(len(time), 8 * count))
    nearest = np.concatenate([edges.nearest(points[part])[0] for part in parts])
    begins = np.r_[True, np.diff(nearest) != 0]
    first, stretch = np.flatnonzero(begins), np.cumsum(begins) - 1
    if len(first) == 1:
        return nearest

    strayed = np.zeros((len(first), count))
    for part in parts:
        squares = edges.projected(points[part, None], np.arange(count))[1]
        numbers, starts = np.unique(stretch[part], return_index=True)
        strayed[numbers] += np.add.reduceat(squares, starts)
    candidates = strayed.argsort(axis=1)[:, :CANDIDATES]
    costs = np.take_along_axis(strayed, candidates, 1) * np.median(np.diff(time))

    left, entered = candidates[:-1, :, None], candidates[1:, None]
    before, after = (points[at, None, None] for at in (first[1:] - 1, first[1:]))
    ways = edges.apart(
        left, edges.projected(before, left)[0], entered, edges.projected(after, entered)[0]
    )
    unseen = time[first[1:]] - time[first[1:] - 1]  # in a gap, the animal may really have gone far
    leaps = LEAP_COST * ways / (1 + unseen[:, None, None] ** 2)

    total, came_from = costs[0], []
    for leap, cost in zip(leaps, costs[1:], strict=True):
        options = total[:, None] + leap
        came_from.append(options.argmin(axis=0))
        total = options.min(axis=0) + cost
    chosen = [total.argmin()]
    for best in reversed(came_from):
        chosen.append(best[chosen[-1]])
    return np.asarray(candidates[np.arange(len(first)), chosen[::-1]][stretch])


class Routes(NamedTuple):
    """The shortest ways between a track's bins, taken without their directions."""

    steps: Ints  # [bin, goal]: the number of moves
    toward: Ints  # [bin, goal]: the next bin on the way


def advances(routes: Routes, bins: Ints) -> tuple[Ints, Ints]:
    """Return the frames at which a path reaches new ground, and the bin that it came from.

    The animal drags a marker on a leash, and advances when it moves the marker. To advance the
    other way it must first come back by twice the leash, so jitter and a swaying head turn nothing.
    """
    frames, behind, marker = [], [], int(bins[0])
    changes = np.flatnonzero(np.diff(bins)) + 1
    for frame, here in zip(changes.tolist(), bins[changes].tolist(), strict=True):
        if routes.steps[marker, here] > LEASH:
            frames.append(frame)
            behind.append(routes.toward[here, marker])
            while routes.steps[marker, here] > LEASH:
                marker = routes.toward[marker, here]
    return np.array(frames, np.intp), np.array(behind, np.intp)
