"""The animal's behaviour as a Markov chain over bins: eight neighbours, no self-transitions."""

import math

import numpy as np
from scipy import ndimage, sparse

from tdray.core.arrays import Bools, Floats, Ints, Sparse
from tdray.recordings import kernel
from tdray.recordings.frames import Frames
from tdray.tasks.gridworld import EIGHT_MOVES, walk
from tdray.tasks.states import States

Subset = Bools | Ints | slice | None

UNSEEN_MOVE = 0.02  # of the mean weight of a move: what any move gets, so that none is impossible
BALANCING_ROUNDS = 200


def move_weights(frames: Frames, subset: Subset = None) -> Floats:
    """[bin, move of EIGHT_MOVES]: the evidence in the steps that start in `subset`. It adds up."""
    if frames.settings.estimator == "triweight":
        return _triweight(frames, subset)
    reach = kernel.REACH * frames.settings.chain_sigma
    offsets = np.arange(1 - math.ceil(reach), math.ceil(reach)) / reach
    stencil = kernel.triweight(1 - offsets[:, None] ** 2 - offsets**2)
    counts = crossings(frames, subset).reshape(*frames.arena.lattice, len(EIGHT_MOVES))
    smoothed = ndimage.correlate(counts, stencil[..., None], mode="constant")
    return np.asarray(smoothed.reshape(-1, len(EIGHT_MOVES)))


def crossings(frames: Frames, subset: Subset = None) -> Floats:
    """[bin, move]: how often the running animal left each bin for each neighbour.

    At rest, jitter across a border would count as moves. A step longer than a bin is followed
    in a straight line through the bins between.
    """
    arena, kept = frames.arena, frames.kept
    steps = frames.chosen(frames.linked & kept & np.roll(kept, -1), subset)
    start, end = (kernel.in_bins(frames.position[at], arena) for at in (steps, steps + 1))
    pieces = np.abs(end - start).max(axis=1).astype(np.int64) + 1
    step = np.repeat(np.arange(len(steps)), pieces)
    piece = np.arange(len(step)) - np.repeat(np.cumsum(pieces) - pieces, pieces)

    def place(done: Ints) -> Ints:
        share = (done / pieces[step])[:, None]
        point = (1 - share) * start[step] + share * end[step]
        return np.asarray(np.minimum(point + 0.5, np.array(arena.lattice) - 1), np.int64)

    here = place(piece)
    move = np.clip(place(piece + 1) - here, -1, 1) + 1
    entry = ((here[:, 0] * arena.lattice[1] + here[:, 1]) * 3 + move[:, 0]) * 3 + move[:, 1]
    counts = np.bincount(entry, minlength=9 * math.prod(arena.lattice)).reshape(-1, 3, 3)
    return counts[:, EIGHT_MOVES[:, 0] + 1, EIGHT_MOVES[:, 1] + 1].astype(np.float64)


def _triweight(frames: Frames, subset: Subset) -> Floats:
    """Eq. 2.8 summed over all usable steps. P(s) of eq. 2.7 cancels when rows are normalised."""
    arena, sigma = frames.arena, frames.settings.chain_sigma
    steps = frames.chosen(frames.linked, subset)
    start, end = (kernel.in_bins(frames.position[at], arena) for at in (steps, steps + 1))
    reach = kernel.REACH * sigma
    weights = np.zeros((*arena.lattice, len(EIGHT_MOVES)))
    # A step's midpoint is within reach / sqrt(2) of a move's, which is half a bin from its bin.
    nearby = kernel.tiles((start + end) / 2, arena.lattice, reach / math.sqrt(2) + 0.5, side=2)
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
        for move, (x, y) in enumerate(EIGHT_MOVES + 1):
            closeness = (1 - across[x])[:, None] - up[y]
            weights[(*window, move)] += kernel.triweight(closeness).sum(axis=-1)
    return kernel.peak(sigma, 4) * weights.reshape(-1, len(EIGHT_MOVES))


def move_chances(weights: Floats, states: States) -> Floats:
    """[state, move]: `weights` [bin, move] over the moves that stay on the states, summing to 1.

    A state without evidence takes those moves evenly; one without neighbours has a row of 0.
    """
    present = np.zeros(states.shape, bool)
    present.flat[states.bins] = True
    ahead = np.column_stack(np.unravel_index(states.bins, states.shape))[:, None] + EIGHT_MOVES + 1
    possible = np.pad(present, 1)[ahead[..., 0], ahead[..., 1]]
    evidence = weights[states.bins] * possible
    evidence = np.where(evidence.any(axis=1, keepdims=True), evidence, possible)
    total = evidence.sum(axis=1, keepdims=True)
    return np.asarray(evidence / np.where(total > 0, total, 1))


def behaviour_chain(weights: Floats, states: States) -> Sparse:
    """The transition matrix. Only a state without any neighbour stays put."""
    chances = move_chances(weights, states)
    return walk(states, EIGHT_MOVES, np.where(chances.any(axis=1, keepdims=True), chances, 1))


def balanced_chain(weights: Floats, states: States) -> Sparse:
    """The transition matrix of `behaviour_chain`, adjusted to go where the animal went as often.

    A path leaves each bin as often as it enters it. A chain from little data does not: it has
    traps, where it lingers a hundred times too long. Sinkhorn's scaling evens out the flows.
    """
    weights = weights + UNSEEN_MOVE * (weights[states.bins].mean() or 1)
    passes = weights[states.bins].sum(axis=1)
    flows = sparse.coo_array(behaviour_chain(weights, states))
    for ends in (flows.row, flows.col) * BALANCING_ROUNDS:
        flows.data *= (passes / np.bincount(ends, flows.data, len(passes)))[ends]
    flows.data /= np.bincount(flows.row, flows.data)[flows.row]
    return sparse.csr_array(flows)
