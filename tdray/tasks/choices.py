"""Rows of probabilities as tables that turn a random 32-bit word into an outcome."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from tdray.core.arrays import Matrix


class Choices(NamedTuple):
    """Tables in which a word gives the outcome of a row's last entry whose threshold it reaches."""

    first: Any  # [row]: its first entry
    last: Any  # [row]
    threshold: Any  # [entry]
    outcome: Any  # [entry]
    strides: Any  # the steps of a bisection over the longest row


def choices_of(probabilities: Matrix) -> Choices:
    """Return the tables that draw from each row of `probabilities`."""
    rows = sparse.csr_array(probabilities, copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    lengths = np.diff(rows.indptr)
    # Whole numbers add up exactly, however many rows come before; an overflow cancels.
    shares = np.round(rows.data * 2.0**52).astype(np.uint64)
    before = np.cumsum(shares) - shares
    before -= np.repeat(before[rows.indptr[:-1]], lengths)
    threshold = np.minimum((before + 2**19) >> 20, 2**32 - 1).astype(np.uint32)
    strides = 2 ** np.arange(max(1, int(lengths.max() - 1).bit_length()), dtype=np.int32)[::-1]
    bounds = rows.indptr.astype(np.int32)
    tables = bounds[:-1], bounds[1:] - 1, threshold, rows.indices.astype(np.int32)
    first, last, threshold, outcome = map(rounded_up, tables)
    return Choices(first, last, threshold, outcome, strides)


def rounded_up(table: np.ndarray) -> np.ndarray:
    """Return `table` padded to a power of two, so that similar chains share a compiled sampler."""
    return np.pad(table, (0, (1 << (len(table) - 1).bit_length()) - len(table)))
