"""Expected learning curves of many feature sets on one chain, at a few milliseconds each.

The expected error is the error of the mean weights plus the weights' variance. The first part is
exact. The second is measured, by running TD on one pool of episodes that every feature set shares,
so that its sampling error largely cancels between two feature sets.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from tdray.analysis.curves import area
from tdray.core.arrays import Floats, Ints
from tdray.tasks.chain import ChainProcess, short_walks
from tdray.theory.dynamics import Dynamics
from tdray.theory.mean_update import Bellman

POOL = 128  # episodes
RUNS = 8  # learners that measure the variance
# The noise of many features is that of their strongest components: a quarter, within these limits.
MIN_COMPONENTS, MAX_COMPONENTS = 32, 64
COMPONENT_ROUNDS = 2
RECORDS = 33
STABLE_ROUNDS = 5
POOL_STREAM = 5


class Expected(NamedTuple):
    """Expected `value_error`, in two parts."""

    rates: Floats  # [feature set, rate]
    mean: Floats  # [feature set, rate, record]
    noise: Floats

    @property
    def total(self) -> Floats:
        """Return the sum of the two parts."""
        return self.mean + self.noise


class Forecaster:
    """Holds whatever depends on the chain alone. Feature sets are [set, state, feature]."""

    def __init__(self, process: ChainProcess, discount: float, updates: int, seed: int) -> None:
        self.process = process
        self.discount = discount
        self.target = process.true_value(discount)
        # Dense at first, where the curves bend.
        self.records = np.unique(np.ceil(np.linspace(0, 1, RECORDS) ** 2 * updates).astype(int))
        self._bellman = Bellman.of(process, discount)
        random = np.random.default_rng([seed, POOL_STREAM])
        starts = random.choice(len(self.target), POOL, p=process.chain.start)
        draws = random.random((process.episode_length, POOL))
        self._reduce(short_walks(process.chain.transitions, starts, draws))
        self._order = random.integers(POOL, size=updates)
        self._probes = random.standard_normal((len(self.target), MAX_COMPONENTS), np.float32)

    def _reduce(self, episodes: Ints) -> None:
        """Reduce each episode to its distinct states, and the TD errors summed at each."""
        size, steps = len(self.target), self.process.episode_length
        here, ahead = episodes[:, :-1], episodes[:, 1:]
        numbers = np.arange(POOL)[:, None]
        seen = np.zeros((POOL, size), bool)
        seen[numbers, here] = True
        width = seen.sum(axis=1).max()
        slots = ((seen.cumsum(axis=1) - 1)[numbers, here] + width * numbers).ravel()
        self._seen: Ints = np.zeros((POOL, width), np.intp)
        self._seen.flat[slots] = here.ravel()
        weights = np.repeat([self.discount / steps, -1 / steps], len(slots)).astype(np.float32)
        entries = np.tile(slots, 2), np.concatenate([ahead.ravel(), here.ravel()])
        self._differences = sparse.csr_array((weights, entries), shape=(POOL * width, size))
        rewards = np.bincount(slots, self.process.chain.rewards[here].ravel() / steps, POOL * width)
        self._rewards = rewards.reshape(POOL, 1, width).astype(np.float32)

    def area(self, curves: Floats) -> Floats:
        """Return the mean height of `curves` [..., record] over the updates."""
        return area(curves, self.records)

    def curves(self, features: Floats, fractions: Floats) -> Expected:
        """Return the curves at `fractions` of each feature set's own largest stable rate."""
        many = features.shape[2] > MIN_COMPONENTS
        few = np.stack([*map(self._strongest, features)]) if many else features
        update, gram = self._mean_update(few), self._gram(few)
        pool = self._pool_updates(few, update)
        rates = stable_rate(pool[:POOL, :, :-1], len(self._order))[:, None] * fractions
        path = self._mean_path(update, rates)
        strays = self._learn(pool, self._order, RUNS, rates) - path.astype(np.float32)
        noise = _squares(strays, gram.astype(np.float32)).mean(axis=0, dtype=float)
        if many:
            few = self._reached(features)
            gram, path = self._gram(few), self._mean_path(self._mean_update(few), rates)
        weighted = self.process.visits * self.target
        overlap = np.vecdot((weighted @ few)[:, None, None], path)
        return Expected(rates, _squares(path, gram) - 2 * overlap + weighted @ self.target, noise)

    def floors(self, features: Floats) -> Floats:
        """Return the error of TD's fixed point for each feature set, or NaN if it has none."""
        floors = [Dynamics(self.process, each, self.discount).floor_error for each in features]
        return np.array(floors, float)

    def _mean_update(self, features: Floats) -> Floats:
        """[set, feature + 1, feature]: an update adds rate * (w, 1) @ this to the weights w."""
        pairs = map(self._bellman.project, features.astype(float))
        return np.stack([np.vstack([-a.T, b]) for a, b in pairs])

    def _mean_path(self, update: Floats, rates: Floats) -> Floats:
        """[set, rate, record, feature]"""
        return np.asarray(self._learn(update[None], np.zeros_like(self._order), 1, rates)[0])

    def _learn(self, updates: Floats, order: Ints, runs: int, rates: Floats) -> Floats:
        """Weights [run, set, rate, record, feature]. Run r takes `updates[order[n] + r]`."""
        _, sets, _, count = updates.shape
        weights = np.zeros((runs, sets, rates.shape[1], count + 1), updates.dtype)
        weights[..., -1] = 1
        change = np.zeros_like(weights)
        scale = np.broadcast_to(rates[..., None], weights.shape).astype(updates.dtype)
        path = np.zeros((*weights.shape[:3], len(self.records), count), updates.dtype)
        for record, stretch in enumerate(np.split(order, self.records[1:-1]), 1):
            for first in stretch:
                np.matmul(weights, updates[first : first + runs], out=change[..., :-1])
                change *= scale
                weights += change
            path[:, :, :, record] = weights[..., :-1]
        return path

    def _gram(self, features: Floats) -> Floats:
        weighted = features * np.sqrt(self.process.visits)[:, None]
        return np.asarray(weighted.swapaxes(1, 2) @ weighted)

    def _strongest(self, features: Floats) -> Floats:
        """One set's leading principal components, by iteration from probes that know no cell."""
        count = max(MIN_COMPONENTS, features.shape[1] // 4)
        visits = self.process.visits.astype(np.float32)[:, None]
        components = self._probes[:, :count]
        for _ in range(COMPONENT_ROUNDS):
            overlaps = ((visits * components).T @ features).T
            components = features @ linalg.qr(overlaps, mode="economic", check_finite=False)[0]
        return components

    def _reached(self, features: Floats) -> Floats:
        """The few combinations of the features along which the mean weights move, at any rate.

        After n updates those weights are a polynomial in the mean update, applied to its first
        step. So they lie in its Krylov space, of which Arnoldi's iteration gives a basis.
        """
        degree = 4 + int(1.5 * np.sqrt(len(self._order)))  # which gives the errors to about 1e-6
        if 3 * degree > features.shape[2]:
            return features
        combined = np.zeros((len(features), degree, features.shape[1]), features.dtype)
        for one, values in zip(features, combined, strict=True):
            basis, errors = np.zeros((degree, one.shape[1])), self.process.flow.reward
            for number in range(degree):
                step = (errors.astype(one.dtype) @ one).astype(float)
                length = np.linalg.norm(step)
                for _ in range(2):  # once leaves rounding's worth of the earlier directions
                    step -= basis @ step @ basis
                if np.linalg.norm(step) <= 1e-6 * length:
                    break
                basis[number] = step / np.linalg.norm(step)
                values[number] = one @ basis[number].astype(one.dtype)
                errors = -(self._bellman.operator @ values[number])
        return np.ascontiguousarray(combined.swapaxes(1, 2))

    def _pool_updates(self, features: Floats, mean: Floats) -> Floats:
        """Each episode's own update, [episode, ...] as `mean` is. The first few come twice."""
        sets, _, count = features.shape
        updates = np.empty((POOL + RUNS, sets, count + 1, count), np.float32)
        for number, single in enumerate(features.astype(np.float32, copy=False)):
            seen = single.take(self._seen, axis=0)
            differences = (self._differences @ single).reshape(seen.shape)
            np.matmul(differences.swapaxes(1, 2), seen, out=updates[:POOL, number, :-1])
            np.matmul(self._rewards, seen, out=updates[:POOL, number, -1:])
        # The pool lends only its scatter: its mean is replaced by the exact one.
        updates[:POOL] += (mean - updates[:POOL].mean(axis=0)).astype(np.float32)
        updates[POOL:] = updates[:RUNS]
        return updates


def _squares(weights: Floats, gram: Floats) -> Floats:
    """w' gram w, for `weights` [..., set, rate, record, feature]."""
    flat = weights.reshape(*weights.shape[:-3], -1, weights.shape[-1])
    return np.asarray(np.vecdot(flat @ gram, flat).reshape(weights.shape[:-1]))


def stable_rate(slopes: Floats, updates: int) -> Floats:
    """Return each set's largest rate at which no gap in the weights grows e-fold in mean square.

    An episode takes a difference d to d + rate * d @ slope, with `slopes` [episode, set, ...]. The
    worst growth is convex in the rate, so solving for it along the worst direction, again and
    again, comes down on the answer from above.
    """
    side_by_side = np.concatenate(slopes, axis=2)
    square = (side_by_side @ side_by_side.swapaxes(1, 2)).astype(float) / len(slopes)
    mean = slopes.mean(axis=0, dtype=float)
    linear = mean + mean.swapaxes(1, 2)
    growth = square
    for _ in range(STABLE_ROUNDS):
        worst = np.linalg.eigh(growth).eigenvectors[..., -1:]
        a, b = (worst.swapaxes(1, 2) @ part @ worst for part in (square, linear))
        a = np.maximum(a, np.finfo(np.float32).tiny)  # silent features
        rate = (np.sqrt(b**2 + 4 * a / updates) - b) / (2 * a)
        growth = rate * square + linear
    return np.asarray(rate.ravel())
