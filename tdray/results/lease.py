"""One driver to an S3 folder: an object that its holder keeps rewriting by conditional puts."""

import json
import os
import socket
import threading
import time
import uuid
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

from botocore.exceptions import BotoCoreError, ClientError

from tdray.errors import InputError, WorkError

LEASE_SECONDS = 20.0  # how long a driver that was killed on another machine keeps others out
_RENEWALS = 5  # within that time
_LOST_RACE = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")


class _Holder(NamedTuple):
    token: str
    etag: str
    seconds_left: float


class Lease:
    def __init__(self, client: Any, target: dict[str, str], location: str) -> None:
        self._client, self._target, self._location = client, target, location
        self._token = uuid.uuid4().hex
        self._renewed = 0.0
        self._renewing = threading.Lock()
        self._released = threading.Event()

    def is_held(self) -> bool:
        holder = self._holder()
        return holder is not None and holder.seconds_left > 0

    def take(self) -> None:
        holder = self._holder()
        if (holder is not None and holder.seconds_left > 0) or not self._put(holder):
            raise InputError(
                f"another run is writing to {self._location}; wait for it to end, or choose "
                f"another --out. If it was killed, its hold lapses within {LEASE_SECONDS:.0f} s"
            )
        threading.Thread(target=self._keep, name="tdray-lease", daemon=True).start()

    def confirm(self) -> None:
        """Before any change: a driver that was paused for long may have been replaced."""
        # The wall clock, since the monotonic one stops while a laptop sleeps.
        if abs(time.time() - self._renewed) > LEASE_SECONDS / 2:
            self._renew()

    def release(self) -> None:
        self._released.set()
        with self._renewing, suppress(BotoCoreError, ClientError):  # it lapses by itself
            holder = self._holder()
            if holder is not None and holder.token == self._token:
                self._client.delete_object(**self._target)

    def _keep(self) -> None:
        while not self._released.wait(LEASE_SECONDS / _RENEWALS):
            with suppress(BotoCoreError, ClientError, WorkError):  # `confirm` reports these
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
        condition = {"IfNoneMatch": "*"} if seen is None else {"IfMatch": seen.etag}
        try:
            self._client.put_object(**self._target, **condition, Body=json.dumps(body).encode())
        except ClientError as error:
            if error.response["Error"]["Code"] not in _LOST_RACE:
                raise
            # A put whose answer was lost is sent again, and then loses the race to itself.
            winner = self._holder()
            if winner is None or winner.token != self._token:
                return False
        self._renewed = now
        return True

    def _holder(self) -> _Holder | None:
        try:
            answer = self._client.get_object(**self._target)
        except self._client.exceptions.NoSuchKey:
            return None
        body = json.loads(answer["Body"].read())
        # Both times are the server's, so the drivers' clocks need not agree.
        now = parsedate_to_datetime(answer["ResponseMetadata"]["HTTPHeaders"]["date"])
        seconds_left = LEASE_SECONDS - (now - answer["LastModified"]).total_seconds()
        if body["machine"] == _machine() and not _is_running(body["pid"]):
            seconds_left = 0
        return _Holder(body["token"], answer["ETag"], seconds_left)


def _machine() -> str:
    """Within which a process id means something. Containers can share a host name."""
    namespace = "/proc/self/ns/pid"
    return f"{socket.gethostname()} {os.readlink(namespace) if os.path.exists(namespace) else ''}"


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True
