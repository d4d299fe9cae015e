"""A results folder as named files that are written whole. `s3.py` has the other kind."""

import fcntl
import os
import shutil
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from tdray.errors import InputError, WorkError

_LOCK = ".lock"
_STAGING = ".staging"  # beside `tables`, since DuckDB and polars read hidden files inside it


class Folder(ABC):
    """Names are relative, with forward slashes. A write is atomic and durable."""

    filesystem: Any = None  # a pyarrow.fs.FileSystem; None for the local disk

    @abstractmethod
    def location(self, name: str = "") -> str:
        """What to call the folder, or a file of it, before the user."""

    @abstractmethod
    def path(self, name: str) -> str:
        """The file's path within `filesystem`."""

    @abstractmethod
    def entries(self) -> list[str]:
        """The names at the top level; none if the folder does not exist."""

    @abstractmethod
    def files(self, under: str) -> dict[str, int]:
        """The size in bytes of each file at any depth below `under`."""

    @abstractmethod
    def read(self, name: str) -> bytes | None:
        """None if there is no such file."""

    @abstractmethod
    def write(self, name: str, data: bytes) -> None: ...

    @abstractmethod
    def delete(self, name: str) -> None:
        """A file that is already gone is no error."""

    @abstractmethod
    def lock(self) -> AbstractContextManager[None]:
        """Keep other drivers out, or raise InputError at once."""

    @abstractmethod
    def locked(self) -> bool:
        """Whether a live driver holds the lock."""

    @contextmanager
    def naming(self, verb: str, name: str, *kinds: type[Exception]) -> Iterator[None]:
        """Turn a fault of the storage into a WorkError that names the file."""
        faults: tuple[type[Exception], ...] = (OSError, *kinds)
        try:
            yield
        except faults as error:
            reason = getattr(error, "strerror", None) or error
            raise WorkError(f"cannot {verb} {self.location(name)}: {reason}") from error


class LocalFolder(Folder):
    def __init__(self, root: Path) -> None:
        self._root = root.expanduser().absolute()
        if self._root.is_file():
            raise InputError(f"{self._root} is a file; results are a folder")

    def location(self, name: str = "") -> str:
        return self.path(name)

    def path(self, name: str) -> str:
        return str(self._root / name)

    def entries(self) -> list[str]:
        with self.naming("list", ""):
            return os.listdir(self._root) if self._root.is_dir() else []

    def files(self, under: str) -> dict[str, int]:
        sizes = {}
        for parent, _, names in os.walk(self._root / under):
            prefix = Path(parent).relative_to(self._root).as_posix()
            for name in names:
                with suppress(FileNotFoundError):  # a driver has just removed it
                    sizes[f"{prefix}/{name}"] = os.stat(f"{parent}/{name}").st_size
        return sizes

    def read(self, name: str) -> bytes | None:
        with self.naming("read", name), suppress(FileNotFoundError, NotADirectoryError):
            return (self._root / name).read_bytes()
        return None

    def write(self, name: str, data: bytes) -> None:
        target, draft = self._root / name, self._root / _STAGING / uuid.uuid4().hex
        with self.naming("write", name):
            draft.parent.mkdir(parents=True, exist_ok=True)
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                with draft.open("wb") as stream:
                    stream.write(data)
                    stream.flush()
                    os.fsync(stream.fileno())
                draft.replace(target)
            finally:
                draft.unlink(missing_ok=True)
            _sync(target.parent)  # or a power cut could keep a commit and lose its members

    def delete(self, name: str) -> None:
        with self.naming("remove", name):
            (self._root / name).unlink(missing_ok=True)

    @contextmanager
    def lock(self) -> Iterator[None]:
        try:
            self._root.mkdir(parents=True, exist_ok=True)
            stream = (self._root / _LOCK).open("a")
        except OSError as error:
            raise InputError(f"cannot write results to {self._root}: {error.strerror}") from error
        with stream:
            if not self._take(stream, fcntl.LOCK_EX):
                time.sleep(0.1)  # `locked()` holds it for an instant
                if not self._take(stream, fcntl.LOCK_EX):
                    raise InputError(
                        f"another run is writing to {self._root}; "
                        "wait for it to end, or choose another --out"
                    )
            shutil.rmtree(self._root / _STAGING, ignore_errors=True)
            yield

    def locked(self) -> bool:
        with suppress(FileNotFoundError), (self._root / _LOCK).open() as stream:
            return not self._take(stream, fcntl.LOCK_SH)
        return False

    def _take(self, stream: Any, mode: int) -> bool:
        with self.naming("lock", _LOCK), suppress(BlockingIOError):
            fcntl.flock(stream, mode | fcntl.LOCK_NB)
            return True
        return False


def _sync(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
