"""A toy geometry: a square whose opposite edges are joined."""

import numpy as np
from pydantic import PositiveFloat

from tdray.geometry.open_field import MOVES, OpenField


class Torus(OpenField):
    euclidean = False

    def __init__(self, side: PositiveFloat, bin):
        super().__init__((0, side), (0, side), bin)

    def neighbours(self, bins):
        column, row = np.unravel_index(bins[:, None], self.shape)
        return np.ravel_multi_index((column + MOVES[:, 0], row + MOVES[:, 1]), self.shape, "wrap")

    def distance(self, points, others):
        offsets = np.abs(points[..., None, :] - others)
        return np.linalg.norm(np.minimum(offsets, self.high - self.low - offsets), axis=-1)

    def smooth(self, places, values, width, sigma):
        closeness = 1 - (self.distance(self.centres, places) / (3 * sigma)) ** 2
        return closeness.clip(0) ** 3 @ values(np.arange(len(places)))
