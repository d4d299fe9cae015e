"""The animal's behaviour as a Markov chain over bins, which moves to a neighbour at each step."""

import math

import numpy as np
from scipy import sparse

from tdray.core.arrays import Bools, Floats, Ints, Sparse
from tdray.geometry import kernel
from tdray.geometry.open_field import MOVES, OpenField
from tdray.recordings.frames import Frames
from tdray.tasks.gridworld import walk
from tdray.tasks.states import States

UNSEEN_MOVE = 0.02  # of the mean weight of a move: what any move gets, so that none is impossible
BALANCING_ROUNDS = 200
TURNING = 30.0  # cm: how much further a state may be, for facing the right way


def move_weights(frames: Frames, subset: Bools | None = None) -> Floats:
    """Return [bin, move]: the evidence in the steps that start in `subset`. It adds up."""
    if frames.settings.estimator == "triweight":
        return _triweight(frames, subset)
    return frames.geometry.smooth_moves(crossings(frames, subset), frames.settings.chain_sigma)


def crossings(frames: Frames, subset: Bools | None = None) -> Floats:
    """Return [bin, move]: how often the animal left each bin for each neighbour."""
    subset = np.ones_like(frames.linked) if subset is None else subset
    return frames.geometry.count_moves(frames.place, frames.linked, frames.kept, subset)


def leaps_of(frames: Frames, subset: Bools | None = None) -> Ints:
    """Return [(from, to), leap]: the bins of each return to a track's start, and the like."""
    subset = np.ones_like(frames.linked) if subset is None else subset
    return frames.geometry.leaps(frames.place, frames.linked, subset)


def _triweight(frames: Frames, subset: Bools | None) -> Floats:
    """Eq. 2.8 summed over all usable steps. P(s) of eq. 2.7 cancels when rows are normalised."""
    field, sigma = frames.geometry, frames.settings.chain_sigma
    assert isinstance(field, OpenField)  # as `clean` has checked
    steps = frames.chosen(frames.linked, subset)
    start, end = (field.in_bins(frames.place[at]) for at in (steps, steps + 1))
    reach = kernel.REACH * sigma
    weights = np.zeros((*field.shape, len(MOVES)))
    # A step's midpoint is within reach / sqrt(2) of a move's, which is half a bin from its bin.
    nearby = kernel.tiles((start + end) / 2, field.shape, reach / math.sqrt(2) + 0.5, side=2)
    for samples, window in nearby:
        # The squared distance is a sum over the two axes, each with three kinds of move.
        across, up = (
            (
                (places - start[samples, axis]) ** 2
                + (places + np.array([-1, 0, 1])[:, None, None] - end[samples, axis]) ** 2
            )
            / reach**2
            for axis, places in enumerate(np.r_[side][:, None] for side in window)
        )
        for move, (x, y) in enumerate(MOVES + 1):
            closeness = (1 - across[x])[:, None] - up[y]
            weights[(*window, move)] += kernel.triweight(closeness).sum(axis=-1)
    return kernel.peak(sigma, 4) * weights.reshape(-1, len(MOVES))


def move_chances(weights: Floats, states: States) -> Floats:
    """Return [state, move]: `weights` [bin, move] as chances of the moves between states.

    A state without evidence goes by the geometry's prior; one without neighbours has a row of 0.
    """
    possible, prior = states.neighbours() >= 0, states.in_arena.move_prior(states.bins)
    evidence = weights[states.bins] * possible
    evidence = np.where(evidence.any(axis=1, keepdims=True), evidence, possible * prior)
    total = evidence.sum(axis=1, keepdims=True)
    return np.asarray(evidence / np.where(total > 0, total, 1))


def behaviour_chain(weights: Floats, states: States, leaps: Ints | None = None) -> Sparse:
    """Return the transition matrix. Only a state without any neighbour or leap stays put."""
    chances, barred = move_chances(weights, states), states.neighbours() < 0
    stuck: Bools = chances.sum(axis=1) == 0
    chain = walk(states, np.where(stuck[:, None], barred, chances))
    if leaps is None or not leaps.size:
        return chain
    made = _leap_counts(leaps, states, stuck)
    others = (weights[states.bins] * ~barred).sum(axis=1)
    others = np.where(made.sum(axis=1) > 0, others, 1)
    total = others + made.sum(axis=1)
    return sparse.csr_array(
        sparse.diags_array(1 / total) @ (sparse.diags_array(others) @ chain + made)
    )


def recorded_chain(frames: Frames, states: States) -> Sparse:
    """Return the `behaviour_chain` of a whole epoch."""
    return behaviour_chain(move_weights(frames), states, leaps_of(frames))


def _leap_counts(leaps: Ints, states: States, stuck: Bools) -> Sparse:
    """[state, state]. A leap joins the states nearest to its ends, if it can in their directions.

    A state that is `stuck` without one of its own takes them all.
    """
    geometry, bins = states.in_arena, leaps.ravel()
    assert geometry.directions is not None
    ruler, points = geometry.ruler(states.bins), geometry.centres[bins]
    ways = np.minimum(ruler.to(points, geometry.directions[bins]), ruler.to(points) + TURNING)
    source, target = ways.argmin(axis=0).reshape(2, -1)
    lacking = np.setdiff1d(np.flatnonzero(stuck), source)
    ends = np.r_[source, lacking.repeat(len(target))], np.tile(target, 1 + len(lacking))
    counts = np.r_[np.ones(len(source)), np.full(len(lacking) * len(target), 1 / len(target))]
    return sparse.csr_array((counts, ends), shape=(len(states),) * 2)


def balanced_chain(weights: Floats, states: States, leaps: Ints | None = None) -> Sparse:
    """Return `behaviour_chain`, adjusted to go where the animal went, and as often.

    A path leaves each bin as often as it enters it. A chain from little data does not: it has
    traps, where it lingers a hundred times too long. Sinkhorn's scaling evens out the flows.
    """
    prior, weights = states.in_arena.move_prior(states.bins), weights.copy()
    own = weights[states.bins] * ((prior > 0) | (states.neighbours() >= 0))
    weights[states.bins] = own = own + UNSEEN_MOVE * (own[prior > 0].mean() or 1) * prior
    passes = own.sum(axis=1)
    if leaps is not None and leaps.size:
        passes += _leap_counts(leaps, states, np.zeros(len(states), bool)).sum(axis=1)
    flows = sparse.coo_array(behaviour_chain(weights, states, leaps))
    for ends in (flows.row, flows.col) * BALANCING_ROUNDS:
        flows.data *= passes[ends] / np.bincount(ends, flows.data)[ends]
    flows.data /= np.bincount(flows.row, flows.data)[flows.row]
    return sparse.csr_array(flows)
