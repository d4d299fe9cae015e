"""An agent's random numbers: hashes of its seed, the trial and the step, in NumPy or JAX.

So no generator has a state to checkpoint. JAX's own Gaussians would cost five times the learning.
"""

from typing import Any

import numpy as np

from tdray.core.arrays import Ints

_GOLDEN = np.uint32(0x9E3779B9)  # 2^32 over the golden ratio


def key_of(seed: int) -> Ints:
    """Return the two 32-bit words from which all of a seed's numbers come."""
    return np.asarray(np.random.SeedSequence(seed).generate_state(2), np.uint32)


def _mixed(word: Any) -> Any:
    """A bijection of 32-bit words in which each bit of the input flips half of the output's."""
    word = (word ^ (word >> 16)) * np.uint32(0x21F0AAAD)
    word = (word ^ (word >> 15)) * np.uint32(0x735A2D97)
    return word ^ (word >> 15)


def word_at(key: Any, trial: Any, step: Any) -> Any:
    """Return the random word of a step. Steps count from 1, and step 0 draws the start."""
    of_trial = _mixed(key[0] + trial.astype(np.uint32))
    return _mixed(_mixed(of_trial + step.astype(np.uint32)) ^ key[1])


def _fraction(bits: Any, count: int) -> Any:
    return (bits.astype(np.int32).astype(np.float32) + 0.5) * 2.0**-count


def uniform(word: Any) -> Any:
    """Return a number between 0 and 1, and never either."""
    return _fraction(word >> 9, 23)


def gaussians(word: Any, numbers: Any) -> Any:
    """Return a standard Gaussian for each of the distinct `numbers`, by Box and Muller's method."""
    xp = numbers.__array_namespace__()
    words = _mixed(word + (numbers + 1) * _GOLDEN)
    radius = xp.sqrt(-2 * xp.log(_fraction(words >> 10, 22)))
    angle = np.pi * (_fraction(words & 1023, 10) - 0.5)
    square = angle * angle  # the sine's series is good to 4e-6, and unlike `sin` it vectorises
    series = 1 - square * (1 / 6 - square * (1 / 120 - square * (1 / 5040 - square * (1 / 362880))))
    return radius * angle * series
