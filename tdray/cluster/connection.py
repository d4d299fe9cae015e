"""Which Ray a run uses: the caller's own, a cluster that it names or runs in, or a private one."""

import os
import re
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from urllib.parse import urlsplit

from tdray.cluster import internals
from tdray.cluster.credentials import TOKEN_ADVICE
from tdray.cluster.environment import environment
from tdray.cluster.private import private_ray
from tdray.cluster.versions import check_ray
from tdray.cluster.work import Note, Request
from tdray.core.errors import InputError

CONNECT_SECONDS = 10


def check_address(address: str, request: Request) -> None:
    """Raise InputError unless `address` is one at which a Ray head may answer."""
    if request.workers == 0:
        raise InputError("--workers 0 runs without Ray, so it cannot go with --address")
    if "://" in address:
        raise InputError(
            "--address of `run` is HOST:PORT of the head (often port 6379), or auto, on a machine "
            "of the cluster; from outside, use `tdray submit --address http://HEAD:8265`"
        )
    if address != "auto":
        _check_reachable(address)


def _check_reachable(address: str) -> None:
    """Raise InputError if nothing listens there. Ray itself would retry for minutes."""
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port:
        raise InputError("--address should have a host and a port, as in head:6379")
    try:
        socket.create_connection((host, port), CONNECT_SECONDS).close()
    except OSError as error:
        reason = error.strerror or f"no answer in {CONNECT_SECONDS} s"
        raise InputError(f"--address: nothing answers at {host}:{port} ({reason})") from error


@contextmanager
def connect(address: str | None, request: Request, note: Note) -> Iterator[bool]:
    """Connect for the length of a run, and yield whether the Ray is a private one."""
    check_ray(version("ray"), "this Python")
    ray = sys.modules.get("ray")
    if ray is not None and ray.is_initialized():
        current = ray.get_runtime_context().gcs_address
        if address not in (None, "auto", current):
            raise InputError(
                f"this process is already connected to the Ray at {current}; "
                "leave the address out, or call ray.shutdown() first"
            )
        note(f"Using the Ray at {current}, to which this process is connected")
        yield False
        return
    if address is None and internals.SET_INSIDE_A_JOB in os.environ:
        address = "auto"
    with ExitStack() as stack:
        # `ray.init` points this at its own debugger, and leaves it so.
        stack.enter_context(environment({"PYTHONBREAKPOINT": os.environ.get("PYTHONBREAKPOINT")}))
        with _keep_sigterm():
            stack.enter_context(private_ray(request) if address is None else _join(address, note))
        yield address is None


@contextmanager
def _join(address: str, note: Note) -> Iterator[None]:
    with internals.ray_switches(internals.NO_UV_ENVIRONMENT), ExitStack() as stack:
        import ray
        from ray.exceptions import AuthenticationError

        # After a refusal too, or this process's next Ray would still call this head.
        stack.callback(ray.shutdown)
        try:
            with internals.one_try_to_join(), environment(internals.outliving_the_node()):
                internals.quiet_init(address=address)
        except (AuthenticationError, ConnectionError, RuntimeError, ValueError) as error:
            raise InputError(_why_not_joined(address, error)) from error
        note(f"Joined the Ray at {ray.get_runtime_context().gcs_address}")
        yield


def _why_not_joined(address: str, error: Exception) -> str:
    # Before 2.61, Ray names a refused token only in the text of the error's cause.
    if re.search("Authentication|Unauthenticated", f"{error!r} {error.__cause__}"):
        return f"the Ray at {address} refused us: {TOKEN_ADVICE}, and set RAY_AUTH_MODE=token"
    said = str(error)
    said = " ".join(said.split()) if said.startswith("Version") else said.partition("\n")[0]
    return (
        f"cannot join the Ray at {address}: {said}. `run --address` works on a machine of the "
        "cluster, with its Ray and Python; from elsewhere, use `tdray submit`"
    )


@contextmanager
def _keep_sigterm() -> Iterator[None]:
    """`ray.init` takes SIGTERM over, and would print a native stack trace on it."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)
