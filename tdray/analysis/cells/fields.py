"""Firing fields: the connected parts of a map that stand well above its floor."""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from tdray.analysis.cells.settings import MeasureSettings
from tdray.core.arrays import Bools, Floats, Ints, Sparse, blocks
from tdray.geometry.base import FAR, Geometry
from tdray.recordings.rate_maps import floors

CANDIDATES = 64  # of a field's bins, for its centre where the ways are not straight


class Fields(NamedTuple):
    """Fields in order of their cell, and within one cell the highest first."""

    cell: Ints  # [field]: the column of the maps
    centre: Floats  # [field, xy]
    bin: Ints  # [field]: its bin nearest to the centre, which on a track gives its direction
    size: Floats  # [field]: in cm^2, or on a track in cm
    peak_rate: Floats  # [field]: over its well-sampled bins
    cut_off: Bools  # [field]: it reaches the end of a track, or of the part that was run


def find_fields(
    geometry: Geometry, bins: Ints, rates: Floats, well_sampled: Bools, settings: MeasureSettings
) -> Fields:
    """Return the fields of the maps `rates` [bin of `bins`, cell].

    A field is a connected set of bins above the threshold, with a `well_sampled` one among them.
    It never reaches through a wall, or from one direction of a track to the other.
    """
    width, dimensions = settings.field_width, geometry.dimensions
    least_size = width if dimensions == 1 else math.pi * width**2 / 4
    links = sparse.csr_array(geometry.adjacency[bins][:, bins])
    at_end = (np.diff(links.indptr) < 3) & (dimensions == 1)  # a bin is linked to itself too
    floor = floors(rates, well_sampled)
    peak = np.fmax.reduce(rates[well_sampled], axis=0, initial=-np.inf)
    threshold = floor + settings.field_threshold * (peak - floor)
    rows = []
    for some in blocks(rates.shape[1], 8 * len(bins)):
        above = (rates[:, some] > threshold[some]).T
        cell, state = np.nonzero(above)
        label = _components(links, above)
        order = np.argsort(label, kind="stable")
        for members in np.split(order, np.flatnonzero(np.diff(label[order])) + 1):
            own, size = state[members], len(members) * geometry.bin**dimensions
            if size >= least_size and well_sampled[own].any():
                number = some.start + cell[members[0]]
                heights = rates[own, number]
                # One burst in a bin that the animal barely touched may not drag the centre.
                weights = np.minimum(heights, peak[number]) - threshold[number]
                centre = _centre(geometry, bins[own], weights)
                highest = heights[well_sampled[own]].max()
                rows.append((number, *centre, size, at_end[own].any(), highest))
    rows.sort(key=lambda row: (row[0], -row[-1]))
    number, x, y, nearest, sizes, cut, peaks = np.array(rows, float).reshape(-1, 7).T
    centres = np.column_stack([x, y])
    return Fields(number.astype(int), centres, nearest.astype(int), sizes, peaks, cut > 0)


def _components(links: Sparse, above: Bools) -> Ints:
    """The connected part to which each true entry of `above` [cell, state] belongs."""
    cell, state = np.nonzero(above)
    node = np.cumsum(above).reshape(above.shape) - 1
    source, target = links[state].tocoo().coords
    both = above[cell[source], target]
    edges = source[both], node[cell[source[both]], target[both]]
    graph = sparse.coo_array((np.ones(both.sum(), bool), edges), shape=(len(cell),) * 2)
    return np.asarray(connected_components(graph, directed=False)[1])


def _centre(geometry: Geometry, bins: Ints, weights: Floats) -> tuple[float, float, int]:
    """The point with the least weighted squared distance to the `bins`, and the nearest of them.

    That is the centre of mass, unless the field bends round a corner or a belt's seam.
    """
    points = geometry.centres[bins]
    centre = weights @ points / weights.sum()
    if geometry.euclidean:
        return centre[0], centre[1], bins[np.square(points - centre).sum(axis=1).argmin()]
    candidates = np.vstack([geometry.snapped(centre[None]), points[:: len(bins) // CANDIDATES + 1]])
    ways = geometry.distance(candidates, points)
    best = (np.minimum(ways, FAR) ** 2 @ weights).argmin()
    return candidates[best, 0], candidates[best, 1], bins[ways[best].argmin()]


def reward_distances(geometry: Geometry, points: Floats, rewards: Floats) -> Floats:
    """Return the way from each of `points` to the nearest of `rewards`, or NaN if there is none."""
    if not (len(points) and len(rewards)):
        return np.full(len(points), np.nan)
    return np.asarray(geometry.distance(points, rewards).min(axis=1))
