"""Skaggs's spatial information, and its test against circular shifts of a cell's activity."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import fft, sparse, special

from tdray.core.arrays import Floats, Ints, Sparse
from tdray.geometry.kernel import REACH
from tdray.recordings.frames import Frames

SLICE = 0.15  # s, at most: the running time is cut into equal slices, which are what is shifted
MOST_SQUARES = 400
READ_CELLS, SHIFT_ENTRIES = 128, 2**21  # taken at a time
TIE = 1e-4  # of the information: float32 rounding stays below it


def spatial_information(rates: Floats, occupancy: Floats) -> Floats:
    """Return [cell]: the bits per spike of `rates` [bin, cell], or NaN for a silent cell.

    That is the sum of p (r / m) log2(r / m), with p the share of the `occupancy` [bin] and m the
    mean rate (Skaggs et al. 1993). A bin whose rate is NaN is left out.
    """
    seconds = occupancy[:, None] * ~np.isnan(rates)
    rates = np.nan_to_num(rates)
    with np.errstate(invalid="ignore", divide="ignore"):
        shares = seconds / seconds.sum(axis=0)
        ratios = rates / (shares * rates).sum(axis=0)
    return np.asarray((shares * special.xlogy(ratios, ratios)).sum(axis=0) / math.log(2))


def shifted_information(activity: Floats, bins: Ints, shifts: int) -> Floats:
    """Return [shift, cell]: the bits per spike of `activity` [slice, cell], rolled round by each.

    `bins` [slice] are where the animal was. The shifts are evenly spaced from 0, so their number
    has to divide that of the slices.
    """
    return np.hstack(list(_informations(iter([activity]), bins, shifts)))


def _informations(activities: Iterator[Floats], bins: Ints, shifts: int) -> Iterator[Floats]:
    """Yield `shifted_information` for a few cells at a time.

    As [shift, slice within it], a bin's count is a sum of circular correlations along the first
    axis. So a Fourier transform and a matrix product at each frequency give all shifts at once.
    """
    _, bins, visits = np.unique(bins, return_inverse=True, return_counts=True)
    there = bins.reshape(shifts, 1, -1) == np.arange(len(visits))[:, None]
    path = fft.rfft(there.astype(np.float32), axis=0)  # [frequency, bin, slice]
    surprise = np.log2(visits.sum() / visits).astype(np.float32)
    width = max(1, SHIFT_ENTRIES // (shifts * len(visits)))
    for activity in activities:
        totals = activity.sum(axis=0, dtype=float)
        shares = (activity / np.where(totals > 0, totals, np.nan)).astype(np.float32)
        spectra = fft.rfft(shares.reshape(shifts, -1, len(totals)), axis=0).conj()
        for first in range(0, len(totals), width):
            # [shift, bin, cell]: the share of a cell's spikes that falls in the bin.
            found = fft.irfft(path @ spectra[..., first : first + width], shifts, axis=0)
            np.maximum(found, 1e-30, out=found)
            yield np.einsum("sbc,sbc->sc", found, np.log2(found)) + surprise @ found


class ShiftTest(NamedTuple):
    """How a cell's information stands among that of its shifts. NaN for a silent cell."""

    p_value: Floats  # [cell]: the share of the shifts, that of 0 among them, with at least as much
    z_score: Floats  # [cell]


def shift_test(frames: Frames, shifts: int) -> ShiftTest:
    """Return each cell's test of spatial tuning, by `shifts` circular shifts of the running time.

    A shift keeps the path, and the cell's bursts and slow changes. The maps are not smoothed, but
    have squares as wide as the kernel's reach. Imaged activity counts from its median upward.
    """
    weights, middles = slices(frames, shifts)
    cells = (slice(n, n + READ_CELLS) for n in range(0, len(frames.cells), READ_CELLS))
    activities = (weights @ frames.counts[:, some] for some in cells)
    if frames.imaged:
        activities = (_above_median(each) for each in activities)
    bits = np.hstack(list(_informations(activities, squares(frames, middles), shifts)))
    own, spread = bits[0], bits.std(axis=0, dtype=float)
    p_value = (bits >= own - TIE * np.abs(own)).mean(axis=0)
    z_score = (own - bits.mean(axis=0, dtype=float)) / np.where(spread > 0, spread, np.nan)
    return ShiftTest(np.where(np.isnan(own), np.nan, p_value), z_score)


def slices(frames: Frames, shifts: int) -> tuple[Sparse, Ints]:
    """Return each frame's share [slice, frame] in equal slices of the running time.

    With it comes the frame in the middle of each slice. Their number is a multiple of `shifts`.
    """
    kept = np.flatnonzero(frames.kept)
    ends = np.cumsum(frames.duration[kept])
    count = shifts * math.ceil(ends[-1] / shifts / SLICE)
    cuts = np.linspace(0, ends[-1], count + 1)
    edges = np.union1d(cuts, ends)
    frame, piece = kept[ends.searchsorted(edges[1:])], cuts[1:].searchsorted(edges[1:])
    shares = (np.diff(edges) / frames.duration[frame]).astype(np.float32)
    weights = sparse.csr_array((shares, (piece, frame)), shape=(count, len(frames.time)))
    return weights, kept[ends.searchsorted((cuts[:-1] + cuts[1:]) / 2)]


def squares(frames: Frames, chosen: Ints) -> Ints:
    """Return the square of each `chosen` frame. They grow until the path takes few enough."""
    size = max(frames.geometry.bin, REACH * frames.settings.sigma)
    while True:
        found = frames.geometry.rebinned(size).bin_of(frames.place[chosen])
        if len(np.unique(found)) <= MOST_SQUARES or size > frames.geometry.bin * len(found):
            return found
        size *= 1.2


def _above_median(activity: Floats) -> Floats:
    """What is not known counts as the median. A trace that only rounding moves counts as none."""
    traces = activity.T.copy()
    known = ~np.isnan(traces)
    medians = np.array(
        [[np.median(t[k]) if k.any() else 0] for t, k in zip(traces, known, strict=True)]
    )
    above = np.fmax(traces - medians, 0)
    return np.asarray((above * (above > 1e-5 * np.abs(medians))).T)
