"""The one type that every reader and the simulator give."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from tdray.core.arrays import Floats
from tdray.core.errors import InputError


class EmptyEpochError(InputError):
    """The files are sound, but hold no cell or no ground. A comparison skips such a recording."""


@dataclass(frozen=True, eq=False)
class Activity:
    """Real numbers for each cell at each imaging frame, such as deconvolved calcium events."""

    time: Floats  # [sample]: seconds on the positions' clock, strictly increasing
    values: Floats  # [sample, cell]: float32, NaN where missing
    cells: tuple[str, ...]
    unit: str = "a.u."
    unchosen: tuple[str, ...] = ()  # the file's other cells, which the key `cells` left out


@dataclass(frozen=True, eq=False)
class Recording:
    """One epoch of positions and spikes, in seconds and centimetres."""

    name: str  # what messages call it
    time: Floats  # [frame], strictly increasing
    position: Floats  # [frame, xy], or [frame, 1] for x alone; NaN where tracking was lost
    spikes: Mapping[str, Floats]  # spike times by cell id
    repeated_frames: int = 0  # left out by the reader, as are the next three
    frames_outside_window: int = 0
    spikes_outside_window: int = 0
    spikes_without_time: int = 0
    activity: Activity | None = None  # in place of spikes
    labels: Mapping[str, str] = field(default_factory=dict)  # by cell id: "good", "noise", ...
    stated_unit: str | None = None  # the positions' unit, if the file states one that was applied

    @property
    def cells(self) -> tuple[str, ...]:
        """Return the ids of its cells, in the order of the files."""
        return self.activity.cells if self.activity else tuple(self.spikes)


def cell_order(cells: Iterable[str]) -> tuple[str, ...]:
    """Return the distinct ids in the order a person would list them: T2C9 before T2C10."""

    def key(cell: str) -> tuple[str, str]:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), cell), cell

    return tuple(sorted(set(cells), key=key))
