"""The noise of one episode's update, as a linear map from <u u^T> to a covariance."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from tdray.core.arrays import Floats
from tdray.tasks.chain import ChainProcess
from tdray.theory.chain_moments import ChainMoments
from tdray.theory.dynamics import Dynamics
from tdray.theory.episode_moments import EpisodeMoments
from tdray.theory.moments import Moments
from tdray.theory.packing import MAX_ENTRIES, TooLargeError, pack_weights, pairs, places
from tdray.theory.span import dense, scale_rows

MODELS = ("mean", "gaussian", "exact")
MAX_TABLE_FEATURES = 100  # a table has N^4 / 4 entries

Noise: TypeAlias = Callable[[Floats], Floats]
"""[learner, feature + 1, feature + 1] -> [learner, feature, feature]

The weights in u are counted from `Dynamics.origin`.
"""


def moments_of(dynamics: Dynamics) -> Moments:
    """Return the moments: sums over a chain, or over any other task's reference episodes."""
    process = dynamics.process
    if isinstance(process, ChainProcess):
        return ChainMoments(dynamics, process.chain)
    return EpisodeMoments(dynamics, *process.reference())


def prefers_moves(features: int, move_pairs: int) -> bool:
    """Return whether the exact noise is better held by pairs of moves than by pairs of features."""
    return features > MAX_TABLE_FEATURES or 64 * move_pairs < features**4


def _packed_noise(size: int, *factors: Floats) -> Noise:
    def noise(second_moments: Floats) -> Floats:
        packed = pack_weights(second_moments)
        for factor in factors:
            packed = packed @ factor
        return packed[:, places(size)]

    return noise


def _move_noise(moments: Moments) -> Noise:
    if (count := len(moments.moves.sources)) * moments.partners > 2 * MAX_ENTRIES:
        raise TooLargeError(f"{count:,} distinct steps are too many for {moments.size} features")
    pairing = moments.move_pairs()
    psi = moments.features[moments.moves.sources]
    steps = moments.moves.differences(moments.features, moments.discount)
    blocks, first = [], 0
    for weights in pairing.weights:
        partners, moves = weights.shape
        later = pairing.features.T, pairing.differences
        if partners < moments.partners:
            later = pairing.features[-partners:].T, pairing.differences[-partners:]
        blocks.append((slice(first, first + moves), weights, *later))
        first += moves

    def one(second_moment: Floats) -> Floats:
        near = steps @ second_moment
        rows = dense(scale_rows(pairing.alone * (steps * near).sum(axis=1), psi))
        for block, weights, features, differences in blocks:
            rows[block] += (features @ (weights * (differences @ near[block].T))).T
        half = psi.T @ rows
        return np.asarray(half + half.T)

    return lambda second_moments: np.array([one(moment) for moment in second_moments])


def exact_noise(dynamics: Dynamics) -> Noise:
    """Return the noise Cov(G_ia, G_jb) W_ab, which holds for any features."""
    moments = moments_of(dynamics)
    if prefers_moves(dynamics.size, len(moments.moves.sources) * moments.partners):
        return _move_noise(moments)
    return _packed_noise(dynamics.size, moments.table().T)


def gaussian_noise(dynamics: Dynamics) -> Noise:
    """Return the noise of Gaussian features in high dimension (Bordelon et al. 2023)."""
    size, terms = dynamics.size, moments_of(dynamics).wick_terms()
    if size > MAX_TABLE_FEATURES:
        left, right = map(np.vstack, zip(*terms, strict=True))
        return _packed_noise(size, right.T, left)
    table = np.zeros((len(pairs(size + 1)[0]), len(pairs(size)[0])))
    for left, right in terms:
        table += right.T @ left
    return _packed_noise(size, table)


def noise_of(dynamics: Dynamics, model: str) -> Noise | None:
    """Return the noise of one of the MODELS. It is None in the mean model, or without features."""
    if model == "mean" or not dynamics.size:
        return None
    return exact_noise(dynamics) if model == "exact" else gaussian_noise(dynamics)
