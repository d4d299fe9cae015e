"""The track that the keys of `[arena]` declare."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from tdray.geometry.track.edges import checked_ends
from tdray.geometry.track.graph import Track
from tdray.geometry.track.line import Line


def track(
    bin: float,
    length: float | None = None,
    nodes: Sequence[tuple[float, float]] | None = None,
    edges: Sequence[tuple[int, int]] | None = None,
    loop: bool = False,
    margin: float = 20.0,
    turn: float = 15.0,
) -> Track:
    """Return the track of a `length`, or through `nodes`: in their order, if without `edges`."""
    if length is not None and nodes is None and edges is None:
        ends = np.array([[0, 0 if loop else 1]])
        return Line(np.array([[[0, 0], [length, 0]]], float), ends, bin, margin, turn)
    if length is not None or nodes is None or len(nodes) < 2:
        raise ValueError(
            "a track needs either `length`, for positions with x alone, or at least two `nodes`"
        )
    if edges is None:
        edges = list(pairwise([*range(len(nodes)), *[0] * loop]))
    elif loop:
        raise ValueError("with `edges`, close a loop by an edge, and leave out `loop`")
    ends = checked_ends(points := np.array(nodes, float), edges)
    return Track(points[ends], ends, bin, margin, turn)
