"""Cleaning: which frames to trust, how long each lasts, and which spikes fall in it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tdray.core.arrays import Bools, Complexes, Floats, Ints
from tdray.core.errors import InputError
from tdray.geometry.base import Geometry
from tdray.recordings.counting import count_spikes
from tdray.recordings.recording import EmptyEpochError, Recording, cell_order
from tdray.recordings.settings import MapSettings
from tdray.recordings.units import check_positions, check_two_axes

FATES = ("kept", "slow", "lost", "outside", "frozen", "jump")
KEPT, SLOW, LOST, OUTSIDE, FROZEN, JUMP = range(len(FATES))
MIN_JUMP = 5.0  # cm: at high frame rates, mere jitter exceeds any speed limit
MAX_EXCURSION = 0.5  # s: a stretch this short, beside a jump, is a reflection and not the animal
MAX_COUNTS = 8_000_000_000  # frames x cells, at a byte each
MAX_RATES = 100_000_000  # bins x cells
MAX_SIGMA = 30  # bins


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
    counts: Ints  # [frame, cell], in the smallest unsigned type that holds them
    tally: dict[str, float]  # columns of the `epochs` table: what was dropped, and why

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


class _Spans(NamedTuple):
    """The time that belongs to each frame."""

    start: Floats
    end: Floats
    gap: Bools  # [frame - 1]
    typical: float


def clean(
    recording: Recording,
    geometry: Geometry,
    settings: MapSettings,
    cells: Sequence[str] | None = None,
) -> Frames:
    """Return the frames, judged and with their spikes. Any of `cells` that it lacks is silent."""
    cells = cell_order(recording.spikes) if cells is None else tuple(cells)
    _check_size(recording, len(cells), geometry, settings)
    recording = _in_plane(recording, geometry)
    time, position = recording.time, geometry.unwrapped(recording.time, recording.position)
    spans = _spans(time, settings.max_gap)
    duration = spans.end - spans.start
    fate, linked = _judge(recording, position, spans, geometry, settings)
    if settings.min_speed > 0:
        speed = _speed(time, position, linked, settings.speed_window)
        fate[(fate == KEPT) & ~(speed > settings.min_speed)] = SLOW

    frames_by_fate = np.bincount(fate, minlength=len(FATES))
    if not frames_by_fate[KEPT]:
        fates = ", ".join(f"{n:,} {f}" for f, n in zip(FATES, frames_by_fate, strict=True) if n)
        raise EmptyEpochError(
            f"{recording.name}: no frame is left for the maps ({fates}); "
            "check position_scale and maps.min_speed"
        )

    trains = [recording.spikes.get(cell, np.empty(0)) for cell in cells]
    counts, per_frame = count_spikes(trains, spans.start, spans.end)
    between_frames = sum(map(len, trains)) - int(per_frame.sum())
    tally: dict[str, float] = {
        "duration": float(time[-1] - time[0] + spans.typical),
        "kept_time": float(duration[fate == KEPT].sum()),
        "gap_time": float((spans.start[1:] - spans.end[:-1])[spans.gap].sum()),
        "frames_repeated": recording.repeated_frames,
        "frames_outside_window": recording.frames_outside_window,
        "spikes_outside_window": recording.spikes_outside_window,
        "spikes_untracked": between_frames + recording.spikes_without_time,
    }
    spikes_by_fate = np.bincount(fate, per_frame, len(FATES))
    for name, frames, spikes in zip(FATES, frames_by_fate, spikes_by_fate, strict=True):
        tally |= {f"frames_{name}": int(frames), f"spikes_{name}": int(spikes)}
    place = geometry.locate(time, recording.position, fate <= SLOW)
    return Frames(
        geometry, settings, cells, time, position, place, duration, fate, linked, counts, tally
    )


def _spans(time: Floats, max_gap: float) -> _Spans:
    interval = np.diff(time)
    typical = float(np.median(interval))
    gap = interval > max(max_gap, 3 * typical) + 1e-4  # slack for the rounding of large clocks
    middle = time[:-1] + interval / 2
    start = np.r_[time[0] - typical / 2, np.where(gap, time[1:] - typical / 2, middle)]
    end = np.r_[np.where(gap, time[:-1] + typical / 2, middle), time[-1] + typical / 2]
    return _Spans(start, end, gap, typical)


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
    spans: _Spans,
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
