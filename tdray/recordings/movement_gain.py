"""Each cell's tuning to the animal's movement, told apart from its tuning to place.

The model is rate = the epoch's map x gain(speed, acceleration, heading), with one gain for all
epochs. Each epoch has maps of its own, or the gain would absorb real remapping. The gain is learned
only from passes through the same small square of the same epoch, at other speeds and headings.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from tdray.core.arrays import Floats, Ints, Sparse
from tdray.recordings.frames import Frames
from tdray.recordings.imaging.fields import field_and_noise
from tdray.recordings.movement import Movement

SQUARE = 4.0  # cm: a field's rate changes little across it
SPEED_QUANTILES = (0.0, 0.08, 0.25, 0.5, 0.8, 1.0)  # the knots; tuning bends most at low speeds
SPEED_LIMITS = (0.005, 0.995)  # quantiles beyond which the gain stays level
LEAST_SPEED = 1.0  # cm/s
PRIOR_PRECISION = 4.0  # of each coefficient, so that a cell with few spikes keeps a gain near 1
ROUNDS = 6
MAX_STEP = 1.0  # of a coefficient in one round
CELLS_AT_ONCE = 64


class MovementGain:
    """The fitted gains of the cells of some epochs. Their mean over the kept time is 1."""

    def __init__(self, epochs: Sequence[Frames]) -> None:
        kept = [np.flatnonzero(frames.kept) for frames in epochs]
        terms = movement_terms(Movement(*np.hstack([Movement.of(frames) for frames in epochs])))
        duration = np.concatenate([f.duration[at] for f, at in zip(epochs, kept, strict=True)])
        fit = _Fit(terms, duration, _squares(epochs))
        cells = len(epochs[0].cells)
        self.coefficients = np.zeros((terms.shape[1] + 1, cells), np.float32)
        for first in range(0, cells, CELLS_AT_ONCE):
            some = slice(first, first + CELLS_AT_ONCE)
            if epochs[0].imaged:
                events = fit.weighted(epochs, some)
            else:
                events = np.concatenate([spike_events(f.counts[f.kept, some]) for f in epochs])
            self.coefficients[:, some] = fit.coefficients(events)

        self._terms = [np.zeros((len(f.time), terms.shape[1] + 1), np.float32) for f in epochs]
        parts = np.split(terms, np.cumsum([len(at) for at in kept])[:-1])
        for by_frame, at, part in zip(self._terms, kept, parts, strict=True):
            by_frame[at] = np.column_stack([part, np.ones(len(at))])

    def at(self, epoch: int, frames: Ints, cells: slice = slice(None)) -> Floats:
        """Return [frame, cell]: the gain in some kept `frames`, given by number, of an epoch."""
        return np.asarray(np.exp(self._terms[epoch][frames] @ self.coefficients[:, cells]))


def movement_terms(movement: Movement) -> Floats:
    """Return [frame, term]: the terms of which the log of the gain is a weighted sum."""
    speed = np.log(np.maximum(movement.speed, LEAST_SPEED))
    knots = np.quantile(speed, np.clip(SPEED_QUANTILES, *SPEED_LIMITS))
    pieces = speed[:, None].clip(knots[:-1], knots[1:]) - knots[:-1]
    angles = np.outer(movement.heading, [1, 2])
    change = movement.acceleration
    terms = np.column_stack([pieces, change, np.abs(change), np.cos(angles), np.sin(angles)])
    return np.asarray(terms - terms.mean(axis=0), np.float32)


def _squares(epochs: Sequence[Frames]) -> Ints:
    """[kept frame of any epoch]: a number for each square of each epoch."""
    squares = epochs[0].geometry.rebinned(SQUARE)
    count = len(squares.centres)
    names = [epoch * count + squares.bin_of(f.place[f.kept]) for epoch, f in enumerate(epochs)]
    return np.unique(np.concatenate(names), return_inverse=True)[1]


def spike_events(counts: Ints) -> Floats:
    """Return `counts` [frame, cell], each cell's scaled to sum to its frames with spikes.

    A burst is then one piece of evidence, and an epoch's overall gain changes nothing.
    """
    events = counts.astype(np.float32)
    total = events.sum(axis=0, dtype=float)
    events *= np.count_nonzero(counts, axis=0) / np.where(total > 0, total, 1)
    return events


class _Fit:
    """Poisson regression with a free rate for each square, by Newton's method."""

    def __init__(self, terms: Floats, duration: Floats, square: Ints) -> None:
        self._terms, self._square = terms, square
        self._duration = duration.astype(np.float32)
        frames = np.arange(len(square))
        self._sum: Sparse = sparse.csr_array((np.ones(len(square), np.float32), (square, frames)))
        # Only what varies within a square tells the gain from the map.
        means = self._sum @ (terms * duration[:, None]) / (self._sum @ duration)[:, None]
        within = (terms - means[square]).astype(np.float32)
        self._pairs = np.triu_indices(terms.shape[1])
        self._products = within[:, self._pairs[0]] * within[:, self._pairs[1]]

    def weighted(self, epochs: Sequence[Frames], cells: slice) -> Floats:
        """Return [frame, cell]: imaged activity, weighted so that it can stand for `spike_events`.

        Its noise does not vanish with the rate. With each square weighted by its rate over its
        variance, Poisson's equations become the quasi-likelihood's, which allow negative values.
        """
        fitted = (field_and_noise(frames, cells) for frames in epochs)
        weights = np.concatenate(
            [field / (field + offset).clip(1e-100) / size for field, offset, size in fitted]
        )
        weights = self._sum @ weights / self._sum.sum(axis=1)[:, None]
        counts = np.concatenate([f.counts[f.kept, cells] for f in epochs])
        weights *= self._sum @ counts > 0
        return np.asarray(counts * weights.astype(np.float32)[self._square])

    def coefficients(self, events: Floats) -> Floats:
        """[term + 1, cell], from `events` [frame, cell]. The last row brings the mean gain to 1."""
        count, cells = self._terms.shape[1], events.shape[1]
        observed, by_square = events.T @ self._terms, self._sum @ events
        weights, curvature = np.zeros((cells, count)), np.zeros((cells, count, count))
        for number in range(ROUNDS):
            expected = self._exposure(weights)
            expected *= (by_square / (self._sum @ expected))[self._square]
            if number < 3:  # it has settled by then, and is most of a round's cost
                rows, columns = self._pairs
                curvature[:, rows, columns] = expected.T @ self._products
                curvature[:, columns, rows] = curvature[:, rows, columns]
                curvature += PRIOR_PRECISION * np.eye(count)
            slope = observed - expected.T @ self._terms - PRIOR_PRECISION * weights
            step = np.linalg.solve(curvature, slope[..., None])[..., 0]
            weights += step / np.maximum(1, np.abs(step).max(axis=1, keepdims=True) / MAX_STEP)
        mean = self._exposure(weights).sum(axis=0, dtype=float) / self._duration.sum(dtype=float)
        return np.vstack([weights.T, -np.log(mean)])

    def _exposure(self, weights: Floats) -> Floats:
        exposure = self._terms @ weights.T.astype(np.float32)
        np.exp(exposure, out=exposure)
        exposure *= self._duration[:, None]
        return np.asarray(exposure)
