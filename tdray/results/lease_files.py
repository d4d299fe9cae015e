"""A lease's record on a disk, as numbered files of which the highest counts.

Creating a file that does not exist yet is the one conditional write that every disk has.
"""

import math
import os
import time
from contextlib import suppress
from pathlib import Path

from tdray.results.lease import LeaseRecord, Slot

_RELEASED = b"released"  # the last file stays, so that no number is used twice


class LeaseFiles(Slot):
    """The numbered files of one directory."""

    faults: tuple[type[Exception], ...] = (OSError,)

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def read(self) -> LeaseRecord | None:
        while numbers := self._numbers():
            file = self._directory / str(max(numbers))
            with suppress(FileNotFoundError):  # its holder has just renewed it
                body, age = file.read_bytes(), time.time() - file.stat().st_mtime
                return LeaseRecord(body, file.name, math.inf if body == _RELEASED else age)
        return None

    def swap(self, version: str | None, body: bytes) -> bool:
        number = int(version or 0) + 1
        file = self._directory / str(number)
        self._directory.mkdir(exist_ok=True)
        try:
            with file.open("xb") as stream:
                stream.write(body)
        except FileExistsError:
            return False
        except OSError:
            with suppress(OSError):
                if not file.stat().st_size:  # left empty, it would pass for another driver's
                    file.unlink()
            raise
        numbers = self._numbers()
        for earlier in sorted(numbers)[:-1]:
            (self._directory / str(earlier)).unlink(missing_ok=True)
        return number == max(numbers, default=0)  # else it was free only because it is long past

    def clear(self, version: str) -> None:
        self.swap(version, _RELEASED)

    def _numbers(self) -> list[int]:
        with suppress(FileNotFoundError):
            return [int(name) for name in os.listdir(self._directory) if name.isdecimal()]
        return []
