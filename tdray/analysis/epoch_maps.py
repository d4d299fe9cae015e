"""One epoch's rate maps, as a job stores them and as `tdray.rate_maps` returns them."""

from typing import NamedTuple

from tdray.core.arrays import Bools, Floats
from tdray.recordings.frames import Frames
from tdray.recordings.rate_maps import correlation, halves


class EpochMaps(NamedTuple):
    """The maps of an epoch's cells. Its states are the valid bins."""

    valid: Bools  # [bin]
    dwell: Floats  # [bin]: the seconds of running
    rates: Floats  # [state, cell], in Hz
    well_sampled: Bools  # [state]: where a peak may lie
    peak_rate: Floats  # [cell]
    reliability: Floats  # [cell]: the correlation between the maps of the epoch's two halves


def epoch_maps(frames: Frames) -> EpochMaps:
    """Return the rate maps of an epoch's cleaned frames."""
    early, late = halves(frames)
    sums = early + late
    valid, both = sums.valid(frames), early.valid(frames) & late.valid(frames)
    rates, well_sampled = sums.rates(valid), sums.well_sampled(valid)
    reliability = correlation(early.rates(both), late.rates(both))
    peaks = rates[well_sampled].max(axis=0)
    return EpochMaps(valid, sums.dwell, rates, well_sampled, peaks, reliability)
