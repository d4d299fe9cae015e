"""Rough seconds of one core for the theory. They cut work and drive the progress bar."""

import math

from tdray.theory.noise import MAX_TABLE_FEATURES
from tdray.theory.parts import EXACT, EXACT_PLATEAU, FLOOR, MEAN, SMALL_RATE, SPECTRUM, Part, Sizes
from tdray.theory.strides import SINGLE_STEPS

PRODUCT = 3.5e-11  # one multiply-add of a dense matrix product
SPARSE = 4e-10  # and of a sparse one
PASS = 1e-9  # one number through NumPy
CALL = 1e-5  # a few NumPy calls
STRIDES_PER_E_FOLD = 50
SWEEPS_PER_STRIDE = 3
KRYLOV_STEPS = 35


def noise_seconds(sizes: Sizes, model: str) -> float:
    """Return the time to set up a model's noise, which all parts with that noise share."""
    size, episodes = sizes.features, sizes.episodes
    if model == "mean":
        return SPARSE * sizes.operations(MEAN)
    if sizes.slots and model == "exact":
        return 5 * SPARSE * sizes.operations(EXACT) + PRODUCT * (episodes or sizes.states) * size**4
    if model == "gaussian" and not episodes and size > MAX_TABLE_FEATURES:
        return 2 * SPARSE * sizes.operations(SMALL_RATE)
    if sizes.by_moves(model):
        return sizes.move_pairs * (10 * PASS + PRODUCT * (episodes or 4 * sizes.length))
    if model == "exact":
        return _episode_sums(sizes, size**2) + PRODUCT * (episodes or sizes.states) * size**4
    products = (0 if episodes else 2 * sizes.states) + min(size**2 / 2, 5000)
    return sizes.wick_terms * (SPARSE * 2 * size * episodes + PRODUCT * products * size**2)


def part_seconds(sizes: Sizes, part: Part, learners: int, updates: int) -> float:
    """Return the time of a part, given its noise. An exact plateau is that of one batch size."""
    size = sizes.features
    schur, lyapunov = 7e-10 * size**3, 5 * CALL + 5e-8 * size**2 + 1.2e-10 * size**3
    if part in (FLOOR, SPECTRUM):
        return 0.0 if part == FLOOR else 2 * schur
    if part == SMALL_RATE and sizes.slots:
        return schur + lyapunov + 5 * SPARSE * sizes.operations(part)
    if part == SMALL_RATE:
        return schur + lyapunov + _episode_sums(sizes, sizes.active if sizes.episodes else size)
    if part == EXACT_PLATEAU:
        return min(KRYLOV_STEPS, size**2) * (20 * CALL + _noise_step(sizes, "exact") + lyapunov)
    steps = min(updates, SINGLE_STEPS)
    strides = STRIDES_PER_E_FOLD * math.log(updates / steps)
    step = 2 * PRODUCT * size * sizes.active + 10 * PASS * size
    stride = CALL + 5e-7 * size + 2 * PASS * size * sizes.active + 10 * step
    if part != MEAN:
        step += _noise_step(sizes, part.noise)
        stride += SWEEPS_PER_STRIDE * (2 * step + lyapunov)
    shared = 3 * CALL * (steps + 10 * strides)
    return shared + learners * (20 * CALL + steps * step + strides * stride)


def _episode_sums(sizes: Sizes, columns: float) -> float:
    """Sums over an episode's steps, for this many numbers at a time."""
    return sizes.length * (2 * CALL + SPARSE * columns * (sizes.episodes / 2 or sizes.moves))


def _noise_step(sizes: Sizes, model: str) -> float:
    """One learner's second-order term."""
    size = sizes.features
    if sizes.by_moves(model):
        each = PASS + 2 * sizes.active * (SPARSE if sizes.sparse else PRODUCT)
        noise = 20 * CALL + sizes.move_pairs * each + 3 * PASS * sizes.moves * size
    elif size > MAX_TABLE_FEATURES:
        noise = (
            SPARSE
            * (sizes.wick_terms * size if sizes.episodes else 4 * sizes.length * sizes.states)
            * size
        )
    else:
        noise = PRODUCT * size**4 / 4
    return noise + (20 * PASS + 2 * PRODUCT * sizes.active) * size**2
