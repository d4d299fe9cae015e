"""From what files say about time to seconds on one clock."""

import numpy as np

from tdray.core.arrays import Floats, Ints
from tdray.core.errors import InputError
from tdray.recordings.readers.base import Clock, Positions, Spikes, Timing
from tdray.recordings.readers.columns.base import Columns
from tdray.recordings.readers.keys import Keys
from tdray.recordings.readers.names import FRAME_RATES

SECONDS = {"ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0}
RATE_SLACK = 0.05  # between a stated rate and that of the times
DAY = 86_400
NEAR_DATE = 30 * DAY  # s: a time this near to the first frame's date is a date too
MAX_FRAMES = 50_000_000


def read_timing(table: Columns, keys: Keys, role: str) -> Timing:
    """Return the times in a file that holds nothing else of interest, such as `frame_times`."""
    time = table.find(role, keys, shared=True)
    if time is None and len(table.names) == 1:
        time = 0
    if time is None:
        raise keys.not_found.get(f"columns.{role}") or table.missing(role)
    frame = table.usual("frame", [column for column in table.beside(time) if column != time])
    return timing_of(table, time, frame)


def timing_of(table: Columns, time: int | None, frame: int | None) -> Timing:
    """Return whole columns of times and of frame numbers, either of which may be missing."""
    columns = [column for column in (time, frame) if column is not None]
    chunks = list(table.chunks(columns, keep_blank=True)) if columns else []
    times, numbers = (
        None if column is None else np.concatenate([[], *(table.times(c, column) for c in chunks)])
        for column in (time, frame)
    )
    unit = None if time is None else table.unit(time)
    return Timing(times, time in table.dated, unit, numbers, table.scalar(FRAME_RATES))


def time_scale(timing: Timing, keys: Keys, key: str, name: str) -> float:
    """Return the seconds in one unit of a file's times. A unit that it states needs the key."""
    if timing.dated:
        return 1.0
    if timing.unit in (*SECONDS, "samples") and not keys.is_set(key):
        value = f"= {SECONDS[timing.unit]:g}" if timing.unit in SECONDS else "to the seconds in one"
        raise InputError(f"{name}: says that its times are in {timing.unit}; set {key} {value}")
    return float(keys.use(key) or 1)


def seconds_of(timing: Timing, rows: int, keys: Keys, name: str, of: str) -> Floats | None:
    """Return the seconds of each row, by the file's own times or else at a stated rate.

    `of` is "frame" or "activity". None means that nothing says when the rows were taken.
    """
    key = f"{of}_rate"
    rate = keys.use(key)
    if timing.time is None:
        if not (rate := rate or timing.rate):
            return None
        numbers = np.arange(rows) if timing.numbers is None else timing.numbers
        return np.asarray(numbers / rate)
    scale_key = "time_scale" if of == "frame" else "activity_time_scale"
    seconds = timing.time * time_scale(timing, keys, scale_key, name)
    known = np.unique(seconds[~np.isnan(seconds)])
    if rate is not None and len(known) > 1:
        interval = np.median(np.diff(known))
        if abs(interval * rate - 1) > RATE_SLACK:
            raise InputError(
                f"{name}: its own times are {interval:g} s apart, against {key} = {rate:g}; "
                f"leave {key} out"
            )
    return seconds


def frame_clock(found: Positions, times: tuple[Timing, str] | None, keys: Keys, name: str) -> Clock:
    """Return when each frame was taken. `times` are those of `frame_times`, with its name."""
    timing, rows = found.timing, len(found.position)
    if rows > MAX_FRAMES:
        raise InputError(f"{name}: has more than {MAX_FRAMES:,} frames")
    if times is not None:
        timing, name = _looked_up(found, *times, name), times[1]
    seconds = seconds_of(timing, rows, keys, name, "frame")
    if seconds is None:
        raise keys.not_found.get("columns.time") or InputError(
            f"{name}: has no times; set frame_rate, in Hz, or name them with "
            'columns = { time = "NAME" }, or give them as frame_times'
        )
    origin = float(np.fmin.reduce(seconds, initial=np.inf)) if timing.dated else None
    seconds = since(origin, seconds)
    offset = keys.use("time_offset")
    return Clock(seconds + offset if offset else seconds, timing, origin)


def _looked_up(found: Positions, timing: Timing, source: str, name: str) -> Timing:
    """The time of each of the positions' rows, from a file with a row for each video frame."""
    assert timing.time is not None
    rows, numbers = len(found.position), found.timing.numbers
    successive = numbers is None or (np.diff(numbers) == 1).all()
    if successive and rows == len(timing.time):
        return timing._replace(numbers=numbers)
    listed = np.arange(len(timing.time)) if timing.numbers is None else timing.numbers
    if numbers is None or (successive and not found.omits_frames):
        raise InputError(f"{source}: has {len(listed):,} times for the {rows:,} frames of {name}")
    if (absent := ~np.isin(numbers, listed)).any():
        raise InputError(f"{source}: has no time for frame {numbers[absent][0]:.0f} of {name}")
    order = np.argsort(listed, kind="stable")
    chosen = order[np.searchsorted(listed[order], numbers)]
    return timing._replace(time=timing.time[chosen], numbers=numbers)


def since(origin: float | None, seconds: Floats) -> Floats:
    """Return dates as the seconds since `origin`. Other times count from it already."""
    if origin is None or not (np.abs(seconds - origin) < NEAR_DATE).any():
        return seconds
    return np.round(seconds - origin, 6)  # a float holds a date to a quarter of a microsecond


def spike_scale(found: Spikes, keys: Keys, name: str) -> float:
    """Return the seconds in one unit of the spike times."""
    if keys.peek("spike_time_scale") != 1 or found.unit == "seconds":
        return float(keys.use("spike_time_scale"))
    if rate := keys.use("sampling_rate") or found.rate:
        return float(1 / rate)
    if found.unit == "samples" and not keys.is_set("spike_time_scale"):
        raise InputError(f"{name}: its spike times are samples; set sampling_rate, in Hz")
    return time_scale(Timing(unit=found.unit), keys, "spike_time_scale", name)


def frame_order(found: Positions, time: Floats, name: str) -> Ints:
    """Return the frames that have a time in order of it, the first of any that share one."""
    timed = ~np.isnan(time)
    order = np.unique(time, return_index=True)[1]
    order = order[timed[order]]
    if len(order) < 2:
        raise InputError(f"{name}: has fewer than two frames")
    # Sorting is harmless, unless it interleaves two runs of a clock or hides a coarse one.
    repeated = timed.copy()
    repeated[order] = False
    twin = order[np.searchsorted(time[order], time[repeated])]
    clashes = np.abs(found.position[repeated] - found.position[twin]).max(axis=1) > 0
    if np.count_nonzero(clashes) > 0.01 * len(order):
        place = found.place(int(np.flatnonzero(repeated)[clashes][0]))
        raise InputError(
            f"{name}, {place}: an earlier frame has this time and another position, as for "
            f"{np.count_nonzero(clashes):,} frames in all; is the clock reset or rounded, or are "
            "there several animals, whose column `columns.individual` can name?"
        )
    backward = np.flatnonzero(np.diff(time) < 0)
    if len(wraps := np.flatnonzero(np.abs(np.diff(time) + DAY) < 60)):
        raise InputError(
            f"{name}, {found.place(int(wraps[0]) + 1)}: the time of day passes midnight; write "
            "dates, or the seconds since the start"
        )
    if len(backward):
        given, in_order = (_usual_step(p) for p in (found.position, found.position[order]))
        if in_order > 3 * given:
            raise InputError(
                f"{name}, {found.place(int(backward[0]) + 1)}: the clock goes back, and the rows "
                "in order of time are no path; are they of two recordings?"
            )
    return order


def _usual_step(position: Floats) -> float:
    steps = np.abs(np.diff(position, axis=0)).sum(axis=1)
    steps = steps[np.isfinite(steps)]
    return float(steps.mean()) if len(steps) else 0.0
