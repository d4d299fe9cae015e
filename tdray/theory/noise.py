"""The noise of one episode's update, as a linear map from <u u^T> to a covariance."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from tdray.arrays import Floats
from tdray.tasks.chain import ChainProcess
from tdray.theory.chain_moments import ChainMoments
from tdray.theory.dynamics import Dynamics
from tdray.theory.episode_moments import EpisodeMoments
from tdray.theory.moments import Moments
from tdray.theory.packing import pack_weights, pairs, places

MAX_TABLE_FEATURES = 100  # a table has N^4 / 4 entries
MAX_MOVES = 7000  # a covariance of moves has their number squared
MOVE_BLOCK = 128

Noise: TypeAlias = Callable[[Floats], Floats]
"""[learner, feature + 1, feature + 1] -> [learner, feature, feature]"""


def moments_of(dynamics: Dynamics) -> Moments:
    process = dynamics.process
    if isinstance(process, ChainProcess):
        return ChainMoments(dynamics, process.chain)
    return EpisodeMoments(dynamics, *process.reference())


def prefers_moves(features: int, moves: int) -> bool:
    """Whether the exact noise is better held by pairs of moves than by pairs of features."""
    return features > MAX_TABLE_FEATURES or 8 * moves < features**2


def _packed_noise(size: int, *factors: Floats) -> Noise:
    def noise(second_moments: Floats) -> Floats:
        packed = pack_weights(second_moments)
        for factor in factors:
            packed = packed @ factor
        return packed[:, places(size)]

    return noise


def _move_noise(moments: Moments) -> Noise:
    """The sum over moves e, f of Cov(e, f) (d_e^T W d_f) psi_e psi_f^T."""
    if (count := len(moments.moves.sources)) > 2 * MAX_MOVES:
        raise MemoryError(f"{count:,} distinct steps are too many for {moments.size} features")
    covariance = moments.move_covariance()
    psi = moments.features[moments.moves.sources]
    steps = moments.moves.differences(moments.features, moments.discount)
    blocks = []  # on and below the diagonal, which counts half
    for first in range(0, len(covariance), MOVE_BLOCK):
        block, rest = slice(first, first + MOVE_BLOCK), slice(first, None)
        weights = covariance[rest, block].copy()
        weights[:MOVE_BLOCK] /= 2
        blocks.append((block, steps[rest], weights, psi[rest].T))

    def one(second_moment: Floats) -> Floats:
        near = steps @ second_moment
        rows = [(out @ (weights * (far @ near[block].T))).T for block, far, weights, out in blocks]
        half = psi.T @ np.vstack(rows)
        return np.asarray(half + half.T)

    return lambda second_moments: np.array([one(moment) for moment in second_moments])


def exact_noise(dynamics: Dynamics) -> Noise:
    """Cov(G_ia, G_jb) W_ab, which holds for any features."""
    moments = moments_of(dynamics)
    if prefers_moves(dynamics.size, len(moments.moves.sources)):
        return _move_noise(moments)
    return _packed_noise(dynamics.size, moments.table().T)


def gaussian_noise(dynamics: Dynamics) -> Noise:
    """The one Wick pairing that survives in high dimension (Bordelon et al. 2023)."""
    size, terms = dynamics.size, moments_of(dynamics).wick_terms()
    if size > MAX_TABLE_FEATURES:
        left, right = map(np.vstack, zip(*terms, strict=True))
        return _packed_noise(size, right.T, left)
    table = np.zeros((len(pairs(size + 1)[0]), len(pairs(size)[0])))
    for left, right in terms:
        table += right.T @ left
    return _packed_noise(size, table)
