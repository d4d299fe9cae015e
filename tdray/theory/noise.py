"""The noise of one episode's update, as a linear map from <u u^T> to a covariance."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from tdray.core.arrays import Floats
from tdray.tasks.chain import ChainProcess
from tdray.theory import gaussian, multi_step
from tdray.theory.chain_moments import ChainMoments
from tdray.theory.dynamics import Dynamics
from tdray.theory.episode_moments import EpisodeMoments
from tdray.theory.moments import Moments
from tdray.theory.packing import (
    MAX_ENTRIES,
    TooLargeError,
    pack,
    pack_table,
    pack_weights,
    pairs,
    places,
)
from tdray.theory.span import dense, scale_rows

MODELS = ("mean", "gaussian", "exact")
MAX_TABLE_FEATURES = 100  # a table has N^4 / 4 entries
FEW_FEATURES = 40

Noise: TypeAlias = Callable[[Floats], Floats]
"""[learner, feature + 1, feature + 1] -> [learner, feature, feature]

The weights in u are counted from `Dynamics.origin`.
"""


def moments_of(dynamics: Dynamics) -> Moments:
    """Return TD(0)'s moments: sums over a chain, or over any other task's reference episodes."""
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


def _for_each(one: Callable[[Floats], Floats]) -> Noise:
    return lambda second_moments: np.array([one(moment) for moment in second_moments])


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
        return np.asarray(half + half.T + second_moment[-1, -1] * pairing.reward_noise)

    return _for_each(one)


def update_covariance(dynamics: Dynamics, weights: Floats) -> Floats:
    """Return the covariance of an episode's update at fixed weights, counted from the origin."""
    if dynamics.trace is None:
        return moments_of(dynamics).update_covariance(weights)
    values = dynamics.origin_values + dynamics.features @ weights
    nothing = np.zeros((len(values), 0))
    return multi_step.covariance(dynamics, dynamics.trace, values, nothing)[:, 0, :, 0]


def exact_noise(dynamics: Dynamics) -> Noise:
    """Return the noise Cov(G_ia, G_jb) W_ab, which holds for any features."""
    if dynamics.trace is not None:
        psi = dense(dynamics.features)
        table = multi_step.covariance(dynamics, dynamics.trace, dynamics.origin_values, psi)
        return _packed_noise(dynamics.size, pack_table(table).T)
    moments = moments_of(dynamics)
    if prefers_moves(dynamics.size, len(moments.moves.sources) * moments.partners):
        return _move_noise(moments)
    return _packed_noise(dynamics.size, moments.table().T)


def gaussian_noise(dynamics: Dynamics) -> Noise:
    """Return the noise of Gaussian features in high dimension (Bordelon et al. 2023)."""
    size, trace, process = dynamics.size, dynamics.trace, dynamics.process
    if isinstance(process, ChainProcess) and (trace is not None or size > MAX_TABLE_FEATURES):
        one = gaussian.on_chain(ChainMoments(dynamics, process.chain), trace)
        if size > FEW_FEATURES:
            return _for_each(one)
        # A row for each entry of W costs less than the updates of one curve.
        units = (
            np.where(places(size + 1) == entry, 1.0, 0.0)
            for entry in range(len(pairs(size + 1)[0]))
        )
        return _packed_noise(size, np.array([pack(one(unit / unit.sum())) for unit in units]))
    if trace is not None:
        return _packed_noise(size, pack_table(gaussian.on_episodes(dynamics, trace)).T)
    terms = moments_of(dynamics).wick_terms()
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
