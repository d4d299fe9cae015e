"""Telling a path on a track from one in an open field, where a chain would have no direction."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from tdray.core.errors import InputError
from tdray.geometry.open_field import OpenField
from tdray.recordings.frames import Frames
from tdray.recordings.movement import Movement

SQUARE = 5.0  # cm
MAX_SQUARES = 200  # along a side; a larger arena gets larger squares
BEATEN = 0.9  # the share of the distance run that makes the beaten path
WIDE = 5  # squares: where the beaten path holds a block as wide, it is no corridor
MAX_WIDE, MIN_ALIGNMENT, MIN_PASSES = 0.1, 0.57, 4.0


def corridor_measures(frames: Frames) -> tuple[float, float, float, float]:
    """Return four measures of the squares in which the animal ran BEATEN of its distance.

    They are the share of those squares that lie in wide ground, how well the runs through each keep
    to one axis (from 0 to 1), the number of runs through the median one, and how open the rest is:
    the share of all the squares run through that lie in ground twice as wide.
    """
    field, movement = frames.geometry, Movement.of(frames)
    squares = field.rebinned(max(SQUARE, (field.high - field.low).max() / MAX_SQUARES))
    square, count = squares.bin_of(frames.place[frames.kept]), len(squares.centres)
    steps = movement.speed * frames.duration[frames.kept]
    run = np.bincount(square, steps, count)
    ranked = np.sort(run)
    beaten = run >= ranked[np.cumsum(ranked).searchsorted((1 - BEATEN) * run.sum())]
    wide = ndimage.binary_opening(beaten.reshape(squares.shape), np.ones((WIDE, WIDE)))
    axes = (np.bincount(square, steps * f(2 * movement.heading), count) for f in (np.cos, np.sin))
    alignment = np.hypot(*axes)[beaten].sum() / max(run[beaten].sum(), 1e-9)
    passed = ndimage.binary_closing(np.pad(run.reshape(squares.shape) > 0, 1))
    roomy = ndimage.binary_opening(passed, np.ones((2 * WIDE, 2 * WIDE))).sum() / passed.sum()
    return wide.sum() / beaten.sum(), alignment, float(np.median(run[beaten])) / squares.bin, roomy


def refuse_track(epochs: Sequence[Frames]) -> None:
    """Refuse an open field in which every epoch's path runs to and fro in narrow corridors."""
    if not isinstance(epochs[0].geometry, OpenField):
        return
    for wide, alignment, passes, roomy in map(corridor_measures, epochs):
        if max(wide, roomy) > MAX_WIDE or alignment < MIN_ALIGNMENT or passes < MIN_PASSES:
            return
    raise InputError(
        "the path keeps to narrow corridors, as on a track or in a maze, but the arena is an open "
        "field, whose chain would forget the direction of travel and step across gaps. In [arena] "
        'set shape = "track" with nodes = [[x, y], ...] at the ends, corners and junctions, and '
        "edges = [[0, 1], ...] between them, in place of x and y. If it really is an open field, "
        "set open = true"
    )
