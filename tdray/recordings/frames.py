"""Cleaning: which frames to trust, how long each lasts, and which spikes fall in it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from tdray.core.arrays import Bools, Complexes, Floats, Ints
from tdray.core.errors import InputError
from tdray.geometry.base import Geometry
from tdray.recordings.counting import Spans, count_spikes, spans_of
from tdray.recordings.imaging.traces import Traces
from tdray.recordings.recording import EmptyEpochError, Recording, cell_order
from tdray.recordings.settings import MapSettings
from tdray.recordings.units import check_positions, check_two_axes

FATES = ("kept", "slow", "lost", "outside", "frozen", "jump", "unimaged")
KEPT, SLOW, LOST, OUTSIDE, FROZEN, JUMP, UNIMAGED = range(len(FATES))
MIN_JUMP = 5.0  # cm: at high frame rates, mere jitter exceeds any speed limit
MAX_EXCURSION = 0.5  # s: a stretch this short, beside a jump, is a reflection and not the animal
MAX_COUNTS = 8_000_000_000  # frames x cells, at a byte each
MAX_RATES = 100_000_000  # bins x cells
MAX_SIGMA = 30  # bins

# Spikes are an array of the smallest unsigned type that holds them. Activity is `Traces`, which is
# indexed as an array is but never held whole, or else a float32 array.
Counts: TypeAlias = Any


@dataclass(frozen=True, eq=False)
class Frames:
    """Every frame of an epoch, with what became of it."""

    geometry: Geometry
    settings: MapSettings
    cells: tuple[str, ...]
    time: Floats  # [frame]
    position: Floats  # [frame, xy], for speeds: a belt's is unwrapped. Trust only the usable
    place: Floats  # [frame, axis]: where the geometry located it. Maps and chains rest on this
    duration: Floats  # [frame]: halfway to each neighbour, and never across a gap
    fate: Ints  # [frame]: an index into FATES
    linked: Bools  # [frame]: the animal really went from this frame to the next
    counts: Counts  # [frame, cell]: spikes, or activity x seconds
    tally: dict[str, float]  # columns of the `epochs` table: what was dropped, and why
    unit: str | None = None  # of imaged activity; None for spikes

    @property
    def imaged(self) -> bool:
        """Return whether the counts are real numbers, of any sign, offset and scale."""
        return self.unit is not None

    @property
    def kept(self) -> Bools:
        """Return [frame]: whether it is usable and fast enough for the rate maps."""
        return np.asarray(self.fate == KEPT)

    @property
    def usable(self) -> Bools:
        """Return [frame]: whether its position can be trusted."""
        return np.asarray(self.fate <= SLOW)

    def position_at(self, times: Floats) -> Floats:
        """Return [time, xy]: on the straight line between the usable frames on either side."""
        time, position = self.time[self.usable], self.position[self.usable]
        return np.column_stack([np.interp(times, time, axis) for axis in position.T])

    def place_at(self, times: Floats) -> Floats:
        """Return the place at each of `times`, between the usable frames on either side."""
        return self.geometry.places_at(times, self.time[self.usable], self.place[self.usable])

    def chosen(self, among: Bools, subset: Bools | Ints | slice | None) -> Ints:
        """Return the numbers of the frames in `subset` (all, if None) for which `among` holds."""
        numbers = np.arange(len(among))[slice(None) if subset is None else subset]
        return numbers[among[numbers]]


def clean(
    recording: Recording,
    geometry: Geometry,
    settings: MapSettings,
    cells: Sequence[str] | None = None,
) -> Frames:
    """Return the frames, judged and with their spikes or activity.

    Any of `cells` that has no spikes is silent. Imaged cells must all be in the recording.
    """
    cells = cell_order(recording.cells) if cells is None else tuple(cells)
    _check_size(recording, len(cells), geometry, settings)
    recording = _in_plane(recording, geometry)
    time, position = recording.time, geometry.unwrapped(recording.time, recording.position)
    spans = spans_of(time, settings.max_gap)
    duration = spans.end - spans.start
    fate, linked = _judge(recording, position, spans, geometry, settings)
    if settings.min_speed > 0:
        speed = _speed(time, position, linked, settings.speed_window)
        fate[(fate == KEPT) & ~(speed > settings.min_speed)] = SLOW
    activity = recording.activity
    if activity is not None:
        counts: Counts = Traces.of(activity, cells, spans, settings.max_gap, recording.name)
        fate[(fate <= SLOW) & ~counts.covered] = UNIMAGED
        linked &= counts.covered & np.roll(counts.covered, -1)

    frames_by_fate = np.bincount(fate, minlength=len(FATES))
    if not frames_by_fate[KEPT]:
        fates = ", ".join(f"{n:,} {f}" for f, n in zip(FATES, frames_by_fate, strict=True) if n)
        raise EmptyEpochError(
            f"{recording.name}: no frame is left for the maps ({fates}); "
            "check position_scale and maps.min_speed"
        )

    tally: dict[str, float] = {
        "duration": float(time[-1] - time[0] + spans.typical),
        "kept_time": float(duration[fate == KEPT].sum()),
        "gap_time": float((spans.start[1:] - spans.end[:-1])[spans.gap].sum()),
        "frames_repeated": recording.repeated_frames,
        "frames_outside_window": recording.frames_outside_window,
    }
    tally |= {f"frames_{name}": int(n) for name, n in zip(FATES, frames_by_fate, strict=True)}
    if activity is None:
        trains = [recording.spikes.get(cell, np.empty(0)) for cell in cells]
        counts, per_frame = count_spikes(trains, spans.start, spans.end)
        between_frames = sum(map(len, trains)) - int(per_frame.sum())
        tally["spikes_outside_window"] = recording.spikes_outside_window
        tally["spikes_untracked"] = between_frames + recording.spikes_without_time
        spikes_by_fate = np.bincount(fate, per_frame, UNIMAGED)
        tally |= {f"spikes_{name}": int(n) for name, n in zip(FATES, spikes_by_fate, strict=False)}
    else:
        tally |= counts.tally
    place = geometry.locate(time, recording.position, fate <= SLOW)
    judged = time, position, place, duration, fate, linked
    return Frames(
        geometry, settings, cells, *judged, counts, tally, activity.unit if activity else None
    )


def _in_plane(recording: Recording, geometry: Geometry) -> Recording:
    """Positions with x alone get y = 0, if the arena takes them."""
    if recording.position.shape[1] == 2:
        return recording
    if geometry.axes == 2:
        check_two_axes(recording)
    return replace(recording, position=np.pad(recording.position, ((0, 0), (0, 1))))


def _stretches(joined: Bools) -> tuple[Ints, Ints]:
    """[frame]: the first and the last frame of its run, given which frames join the next."""
    first = np.flatnonzero(np.r_[True, ~joined])
    length = np.diff(first, append=len(joined) + 1)
    return np.repeat(first, length), np.repeat(first + length - 1, length)


def _judge(
    recording: Recording,
    unwrapped: Floats,
    spans: Spans,
    geometry: Geometry,
    settings: MapSettings,
) -> tuple[Ints, Bools]:
    """Each frame's fate, speed apart, and whether it is linked to the next."""
    time, (x, y) = recording.time, recording.position.T
    step = np.sqrt(sum(np.diff(axis) ** 2 for axis in unwrapped.T))
    fate = np.zeros(len(time), np.int8)
    fate[geometry.outside(recording.position)] = OUTSIDE
    first, last = _stretches((step == 0) & ~spans.gap)
    fate[time[last] - time[first] > settings.max_frozen + 1e-4] = FROZEN
    fate[np.isnan(x) | np.isnan(y)] = LOST
    tracked = (fate == KEPT) | (fate == OUTSIDE)
    outside = int((fate == OUTSIDE).sum()) / max(1, int(tracked.sum()))
    if reason := geometry.misfit(time[tracked], recording.position[tracked], settings.max_outside):
        raise InputError(f"{recording.name}: {reason}")
    check_positions(recording, x[tracked], y[tracked], geometry, outside, settings.max_outside)

    joined = (fate[:-1] == KEPT) & (fate[1:] == KEPT) & ~spans.gap
    jump = joined & (step > np.maximum(settings.max_speed * np.diff(time), MIN_JUMP))
    jump |= joined & geometry.barred(recording.position)
    first, last = _stretches(joined & ~jump)
    beside_jump = np.r_[False, jump][first] | np.r_[jump, False][last]
    fate[beside_jump & (time[last] - time[first] < MAX_EXCURSION - 1e-4)] = JUMP
    return fate, np.r_[joined & ~jump & (fate[:-1] == KEPT), False]


def velocities(time: Floats, position: Floats, linked: Bools, window: float) -> list[Complexes]:
    """Return the velocities [frame], as x + iy, over the `window` seconds before and after.

    Neither reaches across a break in the path, and each is NaN where the frame is its last.
    """
    lag = max(1, int(window / np.median(np.diff(time)) + 0.01))
    first, last = _stretches(linked[:-1])
    frame, place = np.arange(len(time)), position[:, 0] + 1j * position[:, 1]
    with np.errstate(invalid="ignore", divide="ignore"):
        return [
            (place[other] - place) * (1 / (time[other] - time))
            for other in (np.maximum(frame - lag, first), np.minimum(frame + lag, last))
        ]


def _speed(time: Floats, position: Floats, linked: Bools, window: float) -> Floats:
    """The lower of the speeds before and after each frame; NaN for a lone frame.

    A centred window would pass the first moments of every rest, with their bursts, as running.
    """
    before, after = velocities(time, position, linked, window)
    return np.asarray(np.fmin(np.abs(before), np.abs(after)))


def _check_size(
    recording: Recording, cells: int, geometry: Geometry, settings: MapSettings
) -> None:
    frames, bins = len(recording.time), len(geometry.centres)
    if frames * cells > MAX_COUNTS:
        raise InputError(
            f"{recording.name}: {frames:,} frames of {cells:,} cells are more than "
            f"{MAX_COUNTS:,} counts; set `window` or `cells`"
        )
    if bins * cells > MAX_RATES:
        raise InputError(
            f"{recording.name}: {bins:,} bins of {cells:,} cells are more than {MAX_RATES:,} "
            "rates; raise arena.bin or set `cells`"
        )
    if settings.estimator == "triweight" and not geometry.euclidean:
        raise InputError('maps.estimator: "triweight" is for open fields without walls')
    if settings.sigma > MAX_SIGMA * (size := geometry.bin):
        raise InputError(
            f"maps.sigma: {settings.sigma:g} cm is more than {MAX_SIGMA} bins of {size:g} cm"
        )
