"""What a reader of positions, of spikes or of imaged activity is, and what each returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tdray.core.arrays import Floats
from tdray.core.errors import InputError
from tdray.core.inputs import Input
from tdray.recordings.readers.keys import Keys
from tdray.recordings.recording import Activity


class Timing(NamedTuple):
    """What a file says about when its rows were taken. Any part may be missing."""

    time: Floats | None = None  # [row], in the file's unit; NaN where a row has none
    dated: bool = False  # the times are dates, as seconds since 1970
    unit: str | None = None  # of the times, if the file states one, such as "ms"
    numbers: Floats | None = None  # [row]: the frames' numbers
    rate: float | None = None  # Hz
    zero: float | None = None  # the date of time 0, in seconds since 1970, if the file states it


class Positions(NamedTuple):
    """Frames as the file has them: in its order and in its units."""

    position: Floats  # [frame, xy], or [frame, 1] for x alone
    timing: Timing = Timing()
    place: Callable[[int], str] = lambda frame: f"frame {frame + 1}"  # for messages
    unit: str | None = None  # if the file states one
    convert: Callable[[Floats], Floats] | None = None  # to centimetres, by the file's own rule
    invalid: Floats | None = None  # [interval, 2], in seconds on the file's clock
    omits_frames: bool = False  # the file has no row for a frame without the animal


class Clock(NamedTuple):
    """When the positions' frames were taken, in the file's order."""

    seconds: Floats  # [frame], on the cells' clock
    timing: Timing  # as the file has them
    origin: float | None = None  # the date of time 0, in seconds since 1970, if they have dates
    samples: Timing | None = None  # from `activity_times`


class Spikes(NamedTuple):
    """Each cell's spikes, by its id."""

    trains: dict[str, Floats]  # in the file's unit; NaN for a spike without a time
    labels: Mapping[str, str] = {}
    by_frame: bool = False  # `trains` hold a frame's row once for each of its spikes
    unit: str | None = None  # if the file states one, such as "seconds" or "samples"
    rate: float | None = None  # Hz of the samples, if the file states it
    observed: Mapping[str, Floats] = {}  # [interval, 2], in seconds
    invalid: Floats | None = None  # [interval, 2], in seconds


class Imaged(NamedTuple):
    """Imaged cells, as `activity.imaged` returns them."""

    activity: Activity
    labels: Mapping[str, str]
    invalid: Floats | None = None  # [interval, 2], in seconds


class Reader(ABC):
    """One input in one format. Its methods raise InputError, naming the file."""

    def __init__(self, source: Input) -> None:
        self.source, self.name = source, source.name
        self.path = source.path or Path("memory.npz")

    @abstractmethod
    def recognises(self) -> bool:
        """Return whether the input is in this format, by its name or its first bytes."""

    def files(self) -> list[Path]:
        """Return the files that are read, and so hashed and submitted."""
        return Input.files(self.source)

    def digest(self) -> str | None:
        """Return a hash of all that can be read, if hashing `files` whole would be wasteful."""
        return None


class PositionReader(Reader):
    """A format that holds positions."""

    @abstractmethod
    def positions(self, keys: Keys) -> Positions:
        """Return the frames. The caller applies the keys of time, scale and window."""

    def holds_spikes(self) -> bool:
        """Return whether `spikes` may be left out."""
        return isinstance(self, SpikeReader)


class SpikeReader(Reader):
    """A format that holds spikes."""

    @abstractmethod
    def spikes(self, keys: Keys, clock: Clock) -> Spikes:
        """Return the spikes. The caller applies the keys of time, `window` and `cells`."""


class ActivityReader(Reader):
    """A format that holds imaged activity."""

    @abstractmethod
    def activity(self, keys: Keys, clock: Clock) -> Imaged:
        """Return what `activity.imaged` makes of the file's traces."""


@contextmanager
def whole(name: object, kind: str) -> Iterator[None]:
    """Turn whatever a library's parser trips over into an InputError that names the file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"{name}: not a whole {kind} file") from error


def only_file(folder: Path, pattern: str, name: str) -> Path:
    """Return the one file in a folder that matches a pattern."""
    found = matching_files(folder, pattern)
    if len(found) != 1:
        raise InputError(
            f"{name}: is a folder with {len(found)} files named {pattern}; name the file itself"
        )
    return found[0]


def matching_files(folder: Path, pattern: str) -> list[Path]:
    """Return the files in a folder that match a pattern in any case, hidden ones apart."""
    files = sorted(folder.iterdir()) if folder.is_dir() else []
    return [f for f in files if Path(f.name.lower()).match(pattern) and f.name[0] != "."]
