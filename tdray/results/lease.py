"""One driver to a folder that has no `flock`: a record that its holder keeps rewriting."""

import json
import os
import socket
import threading
import time
import uuid
from contextlib import suppress
from typing import NamedTuple, Protocol, Self

from tdray.core.errors import InputError, WorkError

LEASE_SECONDS = 20.0  # how long a driver that was killed on another machine keeps others out
_RENEWALS = 5  # within that time


class LeaseRecord(NamedTuple):
    """A lease as it is stored."""

    body: bytes
    version: str
    age: float  # seconds


class Slot(Protocol):
    """Where the record is kept."""

    faults: tuple[type[Exception], ...]  # what its storage raises

    def read(self) -> LeaseRecord | None:
        """The record; None if there is none."""

    def swap(self, version: str | None, body: bytes) -> bool:
        """Whether `body` was written, which it is only if the record still has that version."""

    def clear(self, version: str) -> None:
        """Give up the record of that version."""


class _Holder(NamedTuple):
    token: str | None
    version: str
    seconds_left: float


class Lease:
    """A hold on a folder, which lapses unless a thread of its holder renews it."""

    def __init__(self, slot: Slot, location: str) -> None:
        self._slot, self._location = slot, location
        self._token = uuid.uuid4().hex
        self._renewed = 0.0
        self._renewing = threading.Lock()
        self._released = threading.Event()

    def __enter__(self) -> Self:
        self.take()
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def is_held(self) -> bool:
        """Whether any driver holds the lease now."""
        holder = self._holder()
        return holder is not None and holder.seconds_left > 0

    def take(self) -> None:
        """Take the lease, or raise InputError at once."""
        holder = self._holder()
        if (holder is not None and holder.seconds_left > 0) or not self._put(holder):
            raise InputError(
                f"another run is writing to {self._location}; wait for it to end, or choose "
                f"another --out. If it was killed, its hold lapses within {LEASE_SECONDS:.0f} s"
            )
        threading.Thread(target=self._keep, name="tdray-lease", daemon=True).start()

    def confirm(self) -> None:
        """Raise WorkError if another driver has taken over, as it may have after a long pause."""
        # The wall clock, since the monotonic one stops while a laptop sleeps.
        if abs(time.time() - self._renewed) > LEASE_SECONDS / 2:
            self._renew()

    def release(self) -> None:
        """Give the lease up, if it is still ours."""
        self._released.set()
        with self._renewing, suppress(*self._slot.faults):  # it lapses by itself
            holder = self._holder()
            if holder is not None and holder.token == self._token:
                self._slot.clear(holder.version)

    def _keep(self) -> None:
        while not self._released.wait(LEASE_SECONDS / _RENEWALS):
            with suppress(*self._slot.faults, WorkError):  # `confirm` reports these
                self._renew()

    def _renew(self) -> None:
        with self._renewing:
            if self._released.is_set():
                return
            holder = self._holder()
            if holder is None or holder.token != self._token or not self._put(holder):
                self._renewed = 0.0
                raise WorkError(f"another run has taken over {self._location}")

    def _put(self, seen: _Holder | None) -> bool:
        """Write the lease unless it has changed since it was `seen`."""
        now = time.time()
        body = {"token": self._token, "machine": _machine(), "pid": os.getpid(), "time": now}
        if not self._slot.swap(seen.version if seen else None, json.dumps(body).encode()):
            # A put whose answer was lost is sent again, and then loses the race to itself.
            winner = self._holder()
            if winner is None or winner.token != self._token:
                return False
        self._renewed = now
        return True

    def _holder(self) -> _Holder | None:
        if (record := self._slot.read()) is None:
            return None
        token, seconds_left = None, LEASE_SECONDS - record.age
        with suppress(ValueError, KeyError, TypeError):  # half written or damaged: its age decides
            body = json.loads(record.body)
            token = body["token"]
            if body["machine"] == _machine() and not _is_running(body["pid"]):
                seconds_left = 0
        return _Holder(token, record.version, seconds_left)


def _machine() -> str:
    """Within which a process id means something. Containers can share a host name."""
    namespace = "/proc/self/ns/pid"
    return f"{socket.gethostname()} {os.readlink(namespace) if os.path.exists(namespace) else ''}"


def _is_running(pid: int) -> bool:
    import psutil  # on Windows os.kill(pid, 0) would interrupt the process

    return bool(psutil.pid_exists(pid))
