"""The animal's behaviour as a Markov chain over bins, which moves to a neighbour at each step."""

import math

import numpy as np
from scipy import sparse

from tdray.core.arrays import Bools, Floats, Sparse
from tdray.geometry import kernel
from tdray.geometry.open_field import MOVES, OpenField
from tdray.recordings.frames import Frames
from tdray.tasks.gridworld import walk
from tdray.tasks.states import States

UNSEEN_MOVE = 0.02  # of the mean weight of a move: what any move gets, so that none is impossible
BALANCING_ROUNDS = 200


def move_weights(frames: Frames, subset: Bools | None = None) -> Floats:
    """Return [bin, move]: the evidence in the steps that start in `subset`. It adds up."""
    if frames.settings.estimator == "triweight":
        return _triweight(frames, subset)
    return frames.geometry.smooth_moves(crossings(frames, subset), frames.settings.chain_sigma)


def crossings(frames: Frames, subset: Bools | None = None) -> Floats:
    """Return [bin, move]: how often the animal left each bin for each neighbour."""
    subset = np.ones_like(frames.linked) if subset is None else subset
    return frames.geometry.count_moves(frames.place, frames.linked, frames.kept, subset)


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


def behaviour_chain(weights: Floats, states: States) -> Sparse:
    """Return the transition matrix. Only a state without any neighbour stays put."""
    chances = move_chances(weights, states)
    barred = 1.0 * (states.neighbours() < 0)
    return walk(states, np.where(chances.any(axis=1, keepdims=True), chances, barred))


def balanced_chain(weights: Floats, states: States) -> Sparse:
    """Return `behaviour_chain`, adjusted to go where the animal went, and as often.

    A path leaves each bin as often as it enters it. A chain from little data does not: it has
    traps, where it lingers a hundred times too long. Sinkhorn's scaling evens out the flows.
    """
    prior, weights = states.in_arena.move_prior(states.bins), weights.copy()
    own = weights[states.bins] * ((prior > 0) | (states.neighbours() >= 0))
    weights[states.bins] = own = own + UNSEEN_MOVE * (own[prior > 0].mean() or 1) * prior
    passes = own.sum(axis=1)
    flows = sparse.coo_array(behaviour_chain(weights, states))
    for ends in (flows.row, flows.col) * BALANCING_ROUNDS:
        flows.data *= (passes / np.bincount(ends, flows.data, len(passes)))[ends]
    flows.data /= np.bincount(flows.row, flows.data)[flows.row]
    return sparse.csr_array(flows)
