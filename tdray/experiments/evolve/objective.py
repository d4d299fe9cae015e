"""Scores, each a weighted mean of `summed_error` along the learning curve."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tdray.analysis.curves import area, last_tenth
from tdray.core.arrays import Floats, Ints
from tdray.experiments.evolve.search import Score
from tdray.tasks.base import Process

AREA_POINTS = 33
PLATEAU_POINTS = 10


class Objective(NamedTuple):
    """The updates at which a score reads a curve, and the weight of each."""

    updates: Ints  # [record], sorted
    weights: Floats  # [record], summing to 1

    def score(self, errors: Floats) -> Floats:
        """Return the scores of `errors` [..., record]: NaN for a learner that diverged."""
        scores = (np.asarray(errors, np.float64) * self.weights).sum(axis=-1)
        return np.where(np.isfinite(scores), scores, np.nan)


def phase_ends(process: Process, updates: int) -> list[int]:
    """Return the last update of each phase."""
    return [phase.end for phase in process.phases(updates)]


def objective(score: Score, *ends: int) -> Objective:
    """Return the objective of a score: its mean over the phases with these last updates.

    Random scores are in the end judged by the final error.
    """
    points, weights = [], []
    for begin, end in pairwise([0, *ends]):
        own = _one_phase(score, end - begin)
        # The update at which a phase ends is measured against that phase's values.
        points.append(begin + np.maximum(own.updates, begin > 0))
        weights.append(own.weights / len(ends))
    return Objective(np.concatenate(points), np.concatenate(weights))


def _one_phase(score: Score, updates: int) -> Objective:
    if score == "area":  # by trapezoids, the narrowest where the curve falls fastest
        points = np.unique(np.rint(updates * np.linspace(0, 1, AREA_POINTS) ** 2).astype(int))
        return Objective(points, area(np.eye(len(points)), points))
    span = updates - last_tenth(updates) if score == "plateau" else 0
    points = np.unique(updates - np.rint(np.linspace(0, span, PLATEAU_POINTS)).astype(int))
    return Objective(points, np.full(len(points), 1 / len(points)))
