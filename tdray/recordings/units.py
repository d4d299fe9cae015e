"""Guards against times and positions in another unit, which would give plausible, wrong maps."""

import math
from collections.abc import Mapping

import numpy as np

from tdray.core.arrays import Floats
from tdray.core.errors import InputError
from tdray.geometry.base import Geometry
from tdray.recordings.recording import EmptyEpochError

TICKS = {1e3: "milliseconds", 1e6: "microseconds", 1e9: "nanoseconds"}
SAMPLING_RATES = (20_000, 24_000, 25_000, 30_000, 32_000, 40_000, 48_000)
USUAL_FRAME = 0.03  # s
MAX_SPAN_RATIO = 300  # a day's spikes may come with five minutes of positions
MIN_EXTENT = 0.04  # of the arena; positions in metres cover 0.01
MAX_SILENT_END = 0.05  # of the frames, before the first spike or after the last
MANY_SPIKES = 500


def _likely_unit(ratio: float, units: Mapping[float, str]) -> tuple[str, float]:
    """The unit nearest to `ratio` ticks a second, and its length in seconds."""
    ticks = min(units, key=lambda known: abs(math.log(ratio / known)))
    return units[ticks], 1 / ticks


def check_frame_times(name: str, time: Floats, scale: float) -> None:
    interval = float(np.median(np.diff(time)))
    if interval == 1:
        raise InputError(
            f"{name}: the times go up by 1, like frame numbers; set time_scale to the seconds "
            "in one frame"
        )
    if interval > 1:
        unit, seconds = _likely_unit(interval / scale / USUAL_FRAME, TICKS)
        raise InputError(
            f"{name}: frames are {interval:g} s apart, so the times look like {unit}; "
            f"set time_scale = {seconds:g} (and spike_time_scale, if the spikes' are too)"
        )


def _spans(name: str, first: float, last: float, time: Floats) -> str:
    return (
        f"{name}: the spikes run from {first:.10g} to {last:.10g} s and the positions from "
        f"{time[0]:.10g} to {time[-1]:.10g} s"
    )


def check_spike_times(name: str, spikes: Mapping[str, Floats], time: Floats, scale: float) -> None:
    trains = [train for train in spikes.values() if len(train)]
    if not trains:
        return
    first, last = min(t.min() for t in trains), max(t.max() for t in trains)
    spans = _spans(name, first, last, time)
    ratio = (last - first) / (time[-1] - time[0])
    if ratio > MAX_SPAN_RATIO:
        samples = {float(rate): f"samples at {rate:,} Hz" for rate in SAMPLING_RATES}
        unit, seconds = _likely_unit(ratio / scale, TICKS | samples)
        raise InputError(
            f"{spans}, so the spike times look like {unit}; set spike_time_scale = {seconds:.12g}"
        )
    if ratio > 1.5 and not any((train % 1).any() for train in trains):
        raise InputError(
            f"{spans}, and the spike times are whole numbers, like frame numbers; set "
            "spike_time_scale to the seconds in one frame"
        )
    if last < time[0] or first > time[-1]:
        raise InputError(f"{spans}; they should share one clock (see spike_time_scale)")
    if ratio < 1 / MAX_SPAN_RATIO and sum(map(len, trains)) > 1000:
        raise InputError(f"{spans}; check spike_time_scale, which should give seconds")


def check_spikes_cover(name: str, spikes: Mapping[str, Floats], time: Floats) -> None:
    """Frames from before or after the spikes were recorded would count as silence.

    One cell may fall silent. Several do not at once, for far longer than they ever did.
    """
    trains = [train for train in spikes.values() if len(train)]
    if len(trains) < 3 or sum(map(len, trains)) < MANY_SPIKES:
        return
    first, last = min(t.min() for t in trains), max(t.max() for t in trains)
    silent = max(np.searchsorted(time, first), len(time) - np.searchsorted(time, last))
    if silent <= MAX_SILENT_END * len(time):
        return
    firing = np.zeros(len(time) + 1, bool)
    for train in trains:
        firing[np.searchsorted(time, train)] = True
    if silent > 20 * np.diff(np.flatnonzero(firing)).max(initial=1):
        start, end = max(first, time[0]), min(last, time[-1])
        spans = _spans(name, first, last, time)
        if start >= end:
            raise EmptyEpochError(f"{spans}; check `window`")
        raise InputError(
            f"{spans}; is the file cut short, or on another clock? If the cells were recorded "
            f"for that part only, set window = [{start:.12g}, {end:.12g}]"
        )


def check_positions(
    name: str, x: Floats, y: Floats, arena: Geometry, outside: float, max_outside: float
) -> None:
    """`x` and `y` are the tracked frames, of which the share `outside` is off the arena."""
    if not len(x):
        return
    stride = len(x) // 2000 + 1
    low, high = np.percentile([x[::stride], y[::stride]], [1, 99], axis=1)
    extent = float(((high - low) / (arena.high - arena.low)).max())
    spans = (
        f"x spans {low[0]:.4g} to {high[0]:.4g} and y {low[1]:.4g} to {high[1]:.4g} in an arena of "
        f"x = [{arena.low[0]:g}, {arena.high[0]:g}], y = [{arena.low[1]:g}, {arena.high[1]:g}] cm"
    )
    if 0 < extent < MIN_EXTENT:
        raise InputError(
            f"{name}: {spans}, so the positions look like metres; set position_scale = 100"
        )
    if outside <= max_outside:
        return
    if extent > 1:
        unit = "millimetres or pixels" if 7 < extent < 11 else "pixels"
        advice = (
            f"the positions look like {unit}; set position_scale to the centimetres in one unit "
            f"(multiplying by {1 / extent:.2g} would fit)"
        )
    else:
        advice = "move the [arena] or set position_offset"
    raise InputError(
        f"{name}: {outside:.0%} of the frames lie outside the arena: {spans}, so {advice}. "
        "If the animal really left the arena, raise maps.max_outside"
    )
