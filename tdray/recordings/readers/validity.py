"""Frames that a file marks as lost or unobserved, other than by leaving them empty."""

from collections.abc import Mapping

import numpy as np

from tdray.core.arrays import Bools, Floats
from tdray.core.errors import InputError

LOST_MARKERS = (-1, 1023)  # in both x and y; they outlive a conversion from Neurosuite
POSSIBLE_MARKERS = (0, -999, 999, -9999, 9999, 32767, -32768, 65535)
MIN_SHARED = 0.9  # of the frames in which any unit was observed, those in which all were


def without_lost_markers(position: Floats) -> Floats:
    """Return `position` [frame, axis], in order of time, with NaN in every axis of a lost frame."""
    position[~np.isfinite(position).all(axis=1)] = np.nan
    level = np.where(position[:, 0] == position[:, -1], position[:, 0], np.nan)
    alone = position.shape[1] == 1  # on a belt, x does leap to 0
    for marker in (*LOST_MARKERS, *POSSIBLE_MARKERS[alone:]):
        marked = level == marker
        certain = marker in LOST_MARKERS and not alone
        if marked.any() and (certain or _is_leapt_to(position, marked)):
            position[marked] = np.nan
    return position


def _is_leapt_to(position: Floats, marked: Bools) -> bool:
    """Whether the path mostly reaches and leaves the marked frames by steps unlike its others."""
    steps = np.abs(np.diff(position, axis=0)).sum(axis=1)
    edges = steps[marked[:-1] != marked[1:]]
    others = steps[~marked[:-1] & ~marked[1:] & (steps > 0)]
    edges = edges[~np.isnan(edges)]
    return bool(len(edges) and len(others) and np.median(edges) > 3 * np.percentile(others, 90))


def within(time: Floats, intervals: Floats) -> Bools:
    """Return whether each of some sorted times lies in one of the intervals [interval, 2]."""
    inside = np.zeros(len(time), bool)
    for start, end in intervals:
        inside[np.searchsorted(time, start) : np.searchsorted(time, end, "right")] = True
    return inside


def observed_frames(time: Floats, spans: Mapping[str, Floats], name: str) -> Bools:
    """Return the frames in which every cell was observed, given each cell's intervals."""
    by_all, by_any, shares = np.ones(len(time), bool), np.zeros(len(time), bool), {}
    for cell, intervals in spans.items():
        seen = within(time, intervals)
        by_all, by_any, shares[cell] = by_all & seen, by_any | seen, seen.mean()
    if by_all.sum() < MIN_SHARED * by_any.sum():
        cell = min(shares, key=shares.__getitem__)
        raise InputError(
            f"{name}: the units' obs_intervals differ, and unit {cell}'s hold only "
            f"{shares[cell]:.0%} of the frames; set `cells` and `window` to units and times "
            "that were observed together"
        )
    return by_all


def rises(values: Floats) -> bool:
    """Return whether the known values nearly always rise, as times do and no animal's x does."""
    steps = np.diff(values[np.isfinite(values)].astype(np.float64))
    return len(steps) > 0 and bool(np.mean(steps > 0) > 0.99)
