"""A results folder as named files that are written whole. `s3.py` has the other kind."""

import errno
import os
import posixpath
import shutil
import stat
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from tdray.core.errors import InputError, WorkError
from tdray.results.lease import Lease
from tdray.results.lease_files import LeaseFiles

_LOCK = ".lock"
_LEASES = ".leases"
_STAGING = ".staging"  # beside `tables`, since DuckDB and polars read hidden files inside it
# How a disk says that it has no such operation, unlike one that fails at it.
_UNSUPPORTED = (errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOLCK)
_NO_FOLDER_SYNC = (*_UNSUPPORTED, errno.EACCES, errno.EPERM, errno.EBADF, errno.EISDIR)


class Stamp(NamedTuple):
    """What changes when a file is written."""

    bytes: int
    nanoseconds: int


class Folder(ABC):
    """Where a run's files lie. Names are relative, with forward slashes.

    A write is atomic and durable. A fault of the storage raises WorkError, and never passes for an
    absent file.
    """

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
    def files(self, under: str) -> dict[str, Stamp]:
        """Each file at any depth below `under`."""

    @abstractmethod
    def read(self, name: str) -> bytes | None:
        """A file's contents; None if there is no such file."""

    @abstractmethod
    def write(self, name: str, data: bytes) -> None:
        """Write a whole file, or leave it as it was."""

    @abstractmethod
    def delete(self, name: str) -> None:
        """Remove a file. One that is already gone is no error."""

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
    """A results folder on a disk."""

    def __init__(self, root: Path) -> None:
        self._root = root.expanduser().absolute()
        self._lease: Lease | None = None
        if os.path.isfile(self._root):
            raise InputError(f"{self._root} is a file; results are a folder")

    def location(self, name: str = "") -> str:
        return self.path(name)

    def path(self, name: str) -> str:
        return str(self._root / name)

    def entries(self) -> list[str]:
        with self.naming("list", ""), suppress(FileNotFoundError, NotADirectoryError):
            return os.listdir(self._root)
        return []

    def files(self, under: str) -> dict[str, Stamp]:
        entries: list[str] = []
        stamps: dict[str, Stamp] = {}
        with self.naming("list", under):  # not os.walk, to which a failed listing is an empty one
            with suppress(FileNotFoundError, NotADirectoryError):
                entries = os.listdir(self._root / under)
            for name in (posixpath.join(under, entry) for entry in entries):
                with suppress(FileNotFoundError):  # a driver has just removed it
                    found = os.stat(f"{self._root}/{name}")
                    if stat.S_ISDIR(found.st_mode):
                        stamps |= self.files(name)
                    else:
                        stamps[name] = Stamp(found.st_size, found.st_mtime_ns)
        return stamps

    def read(self, name: str) -> bytes | None:
        with self.naming("read", name), suppress(FileNotFoundError, NotADirectoryError):
            return (self._root / name).read_bytes()
        return None

    def write(self, name: str, data: bytes) -> None:
        target, draft = self._root / name, self._root / _STAGING / uuid.uuid4().hex
        with self._changing("write", name):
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
        with self._changing("remove", name):
            (self._root / name).unlink(missing_ok=True)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """By `flock`, which ends with its process. A disk that has none gets a lease instead."""
        with ExitStack() as held:
            try:
                self._root.mkdir(parents=True, exist_ok=True)
                stream = held.enter_context((self._root / _LOCK).open("a"))
            except OSError as error:
                kind = WorkError if error.errno in (errno.ENOSPC, errno.EDQUOT) else InputError
                raise kind(f"cannot write results to {self._root}: {error.strerror}") from error
            with self.naming("lock", ""):
                if (taken := _flock(stream, exclusive=True)) is False:
                    time.sleep(0.1)  # `locked()` holds it for an instant
                    taken = _flock(stream, exclusive=True)
                if taken is None:
                    self._lease = held.enter_context(self._new_lease())
                    held.callback(setattr, self, "_lease", None)
                elif not taken or self._new_lease().is_held():
                    raise InputError(
                        f"another run is writing to {self._root}; "
                        "wait for it to end, or choose another --out"
                    )
            shutil.rmtree(self._root / _STAGING, ignore_errors=True)
            yield

    def locked(self) -> bool:
        with self.naming("read", _LOCK):
            with suppress(FileNotFoundError), (self._root / _LOCK).open() as stream:
                if _flock(stream, exclusive=False) is False:
                    return True
            return self._new_lease().is_held()

    @contextmanager
    def _changing(self, verb: str, name: str) -> Iterator[None]:
        with self.naming(verb, name):
            if self._lease is not None:
                self._lease.confirm()
            yield

    def _new_lease(self) -> Lease:
        return Lease(LeaseFiles(self._root / _LEASES), self.location())


def _flock(stream: Any, exclusive: bool) -> bool | None:
    """Whether the lock was taken; None if this disk or this system has no `flock`."""
    try:
        import fcntl  # Windows has none

        fcntl.flock(stream, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
    except ImportError:
        return None
    except BlockingIOError:
        return False
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
        return None
    return True


def _sync(directory: Path) -> None:
    """Where it is refused, a part that a power cut loses is found missing, and computed anew."""
    try:
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in _NO_FOLDER_SYNC:
            raise


class DamagedPart(InputError):
    """A Parquet part is not as it was written."""

    def __init__(self, folder: Folder, name: str) -> None:
        self.fault = f"{folder.location(name)} is truncated, damaged or missing"
        super().__init__(f"{self.fault}; run the job again to compute its rows anew")
