"""Guards against times and positions in another unit, which would give plausible, wrong maps."""

import math
from collections.abc import Mapping

import numpy as np

from tdray.core.arrays import Floats
from tdray.core.errors import InputError
from tdray.geometry.base import Geometry
from tdray.recordings.readers.keys import ReadOptions
from tdray.recordings.recording import EmptyEpochError, Recording

TICKS = {1e3: "milliseconds", 1e6: "microseconds", 1e9: "nanoseconds"}
SAMPLING_RATES = (20_000, 24_000, 25_000, 30_000, 32_000, 40_000, 48_000)
FRAME_RATES = (10, 15, 20, 24, 25, 30, 40, 50, 60)
USUAL_FRAME = 0.03  # s
MAX_SPAN_RATIO = 300  # a day's spikes may come with five minutes of positions
MIN_EXTENT = 0.04  # of the arena; positions in metres cover 0.01
MAX_SILENT_END = 0.05  # of the frames, before the first spike or after the last
MANY_SPIKES = 500
MAX_OVERSHOOT = 1.25  # of the arena: a path that is no wider is in centimetres, and the arena small
MAX_MISMATCH = 2.0  # s between the ends of a path and of activity that only a rate times
LEAST_IMAGED = 0.2  # of the frames


def _likely_unit(ratio: float, units: Mapping[float, str]) -> tuple[str, float]:
    """The unit nearest to `ratio` ticks a second, and its length in seconds."""
    ticks = min(units, key=lambda known: abs(math.log(ratio / known)))
    return units[ticks], 1 / ticks


def check_frame_times(name: str, time: Floats, scale: float) -> None:
    """Raise InputError if the frames are too far apart for their times to be seconds."""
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


def _spans(name: str, first: float, last: float, time: Floats, what: str = "spikes") -> str:
    return (
        f"{name}: the {what} run from {first:.10g} to {last:.10g} s and the positions from "
        f"{time[0]:.10g} to {time[-1]:.10g} s"
    )


def check_spike_times(name: str, spikes: Mapping[str, Floats], time: Floats, scale: float) -> None:
    """Raise InputError if the spikes cannot be in seconds on the clock of the frames' `time`."""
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
        raise InputError(_apart(spans, time))
    if ratio < 1 / MAX_SPAN_RATIO and sum(map(len, trains)) > 1000:
        raise InputError(f"{spans}; check spike_time_scale, which should give seconds")


def check_frame_rate(name: str, spikes: Mapping[str, Floats], time: Floats, rate: float) -> None:
    """Raise InputError if another usual `rate` would make the frames end with the spikes."""
    last = max((train.max() for train in spikes.values() if len(train)), default=time[-1])
    implied = rate * (time[-1] - time[0]) / max(last - time[0], 1e-9)
    many = sum(map(len, spikes.values())) >= MANY_SPIKES  # few may well stop early
    for usual in FRAME_RATES:
        differs = usual < rate * 0.97 or (usual > rate * 1.03 and many)
        if differs and 0.98 < implied / usual < 1.005:
            raise InputError(
                f"{name}: the spikes end at {last:.6g} s and the positions at {time[-1]:.6g} s. At "
                f"frame_rate = {usual:g} they would end together; if {rate:g} is right, set "
                f"window = [{time[0]:.10g}, {min(last, time[-1]) + 1 / rate:.10g}]"
            )


def _apart(spans: str, time: Floats) -> str:
    example = f", such as {-time[0]:.10g} if that is 0 at the first frame" if time[0] > 1 else ""
    return (
        f"{spans}; they should share one clock. Set time_offset to the seconds that take a frame's "
        f"time to the cells' clock{example}"
    )


def check_activity_times(name: str, samples: Floats, time: Floats) -> None:
    """Raise InputError if imaging at `samples` cannot be on the clock of the frames' `time`."""
    if len(time) < 2:
        return
    if len(samples) < 2:
        raise EmptyEpochError(
            f"{name}: has fewer than two samples, in the `window` if there is one"
        )
    spans = _spans(name, samples[0], samples[-1], time, "samples")
    if (interval := float(np.median(np.diff(samples)))) >= 1:
        unit, seconds = _likely_unit(interval / USUAL_FRAME, {USUAL_FRAME**-1: "frames"} | TICKS)
        if samples[-1] - samples[0] > 2 * (time[-1] - time[0]):
            value = f"= {seconds:g}" if unit != "frames" else "to the seconds in one"
            raise InputError(
                f"{spans}, so their times look like {unit}; set activity_time_scale {value}"
            )
    if samples[-1] < time[0] or samples[0] > time[-1]:
        raise InputError(_apart(spans, time))
    if np.mean((samples[0] <= time) & (time <= samples[-1])) < LEAST_IMAGED:
        start, end = max(samples[0], time[0]), min(samples[-1], time[-1])
        raise InputError(
            f"{spans}; check activity_time_scale and time_offset. If the cells were imaged for "
            f"that part only, set window = [{start:.12g}, {end:.12g}]"
        )


def check_activity_rate(name: str, samples: Floats, time: Floats, options: ReadOptions) -> None:
    """Raise InputError unless `samples` that only a rate times end with the frames' `time`.

    Nothing else shows a rate that is 1% off, or dropped samples, and either turns maps into noise.
    Both arrays are whole, without regard to `window`.
    """
    if min(len(samples), len(time)) < 2 or options.activity_start is not None:
        return
    slack, end = max(MAX_MISMATCH, 2 * (samples[1] - samples[0])), min(samples[-1], time[-1])
    apart = [samples[-1] - time[-1]]
    apart += [np.ptp(samples) - np.ptp(time)] * (options.time_offset is not None)
    # A window may say that one stopped early, though not at just what two planes would give.
    shorter, longer = sorted([np.ptp(samples), np.ptp(time)])
    if options.window and abs(longer / max(2, round(longer / shorter)) - shorter) > slack:
        apart.append(max(last for _, last in options.window) - end)
    if np.abs(apart).min() <= slack:
        return
    spans = _spans(name, samples[0], samples[-1], time, "samples")
    if abs(np.ptp(samples) - np.ptp(time)) <= slack:
        raise InputError(f"{spans}; if they began together, set activity_start = {time[0]:.12g}")
    raise InputError(
        f"{spans}. At {(len(samples) - 1) / np.ptp(time):.5g} Hz they would last as long. Is "
        "activity_rate exact, and that of one plane after any binning? If samples were dropped, "
        "give activity_times. If the rate is right and one of them only stopped early, set "
        "activity_start to the first sample's time, such as 0"
    )


def check_spikes_cover(name: str, spikes: Mapping[str, Floats], time: Floats) -> None:
    """Raise InputError if frames lie before or after the time in which spikes were recorded.

    They would count as silence. One cell may fall silent. Several do not at once, for far longer
    than they ever did.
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
            f"{spans}; are the spikes cut short, or on another clock (see time_offset)? If the "
            "cells were recorded for that part only, "
            f"set window = [{start:.12g}, {end:.12g}]"
        )


def check_two_axes(recording: Recording) -> None:
    """Raise InputError if the positions have x alone."""
    if recording.position.shape[1] < 2:
        raise InputError(
            f"{recording.name}: has x alone, and the arena needs y too; set columns = "
            '{ x = "NAME", y = "NAME" }, or use a track with a `length`'
        )


def check_positions(
    recording: Recording, x: Floats, y: Floats, arena: Geometry, outside: float, max_outside: float
) -> None:
    """Raise InputError if the path does not fit the arena, with the likely reason.

    `x` and `y` are the tracked frames, of which the share `outside` is off the arena.
    """
    name, stated = recording.name, recording.stated_unit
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
    if stated == "m" and extent > 20:
        advice = (
            "it is not in metres, as the file declares; if its numbers are centimetres, set "
            "position_scale = 0.01, and otherwise to the metres in one of them"
        )
    elif extent > MAX_OVERSHOOT:
        unit = "millimetres or pixels" if 7 < extent < 11 else "pixels"
        advice = (
            f"the positions look like {unit}; set position_scale to the centimetres in one unit "
            f"(multiplying by {1 / extent:.2g} would fit)"
        )
    elif extent > 1:
        advice = (
            "the path is a little wider than the arena; widen the [arena], or check position_scale"
        )
    else:
        advice = "move the [arena] or set position_offset"
    raise InputError(
        f"{name}: {outside:.0%} of the frames lie outside the arena: {spans}, so {advice}. "
        "If the animal really left the arena, raise maps.max_outside"
    )
