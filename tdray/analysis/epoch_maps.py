"""One epoch's rate maps, as a job stores them and as `tdray.rate_maps` returns them."""

from typing import NamedTuple

import numpy as np

from tdray.core.arrays import Bools, Floats, Ints
from tdray.recordings.frames import Frames
from tdray.recordings.peaks import peak_states
from tdray.recordings.rate_maps import halves, reliability


class EpochMaps(NamedTuple):
    """The maps of an epoch's cells. Its states are the valid bins."""

    valid: Bools  # [bin]
    dwell: Floats  # [bin]: the seconds of running
    rates: Floats  # [state, cell], in Hz or the activity's unit; NaN where a cell lacks data
    well_sampled: Bools  # [state]
    peak_state: Ints  # [cell]
    peak_rate: Floats  # [cell]
    reliability: Floats  # [cell]: the correlation between the maps of the epoch's two halves


def epoch_maps(frames: Frames) -> EpochMaps:
    """Return the rate maps of an epoch's cleaned frames."""
    early, late = halves(frames)
    sums = early + late
    valid = sums.valid(frames)
    rates, well_sampled = sums.rates(valid), sums.well_sampled(valid)
    peaks = peak_states(frames, sums, np.flatnonzero(valid))
    highest = rates[peaks, np.arange(len(peaks))]
    return EpochMaps(
        valid, sums.dwell, rates, well_sampled, peaks, highest, reliability(frames, early, late)
    )
