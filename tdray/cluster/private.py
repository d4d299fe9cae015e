"""A Ray on this machine alone: it listens on loopback, wants a token, and calls nobody.

Several of these switches are undocumented, so Ray's version is bounded and the tests audit them.
"""

import logging
import os
import secrets
import signal
import site
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest import mock

from tdray.cluster.environment import environment
from tdray.cluster.sweeper import sweeper
from tdray.cluster.work import Request

_LONGEST_TEMP_FOLDER = 20  # up to 85 bytes are added, and a socket's path must stay under 107


@contextmanager
def private_folder() -> Iterator[Path]:
    """A home for one private Ray: its token, logs and sockets."""
    usual = tempfile.gettempdir()
    parent = usual if len(os.fsencode(usual)) <= _LONGEST_TEMP_FOLDER else "/tmp"
    with tempfile.TemporaryDirectory(prefix="td", dir=parent, ignore_cleanup_errors=True) as name:
        folder = Path(name)
        # Without this file in its HOME, a head probes the cloud providers' metadata addresses.
        (folder / "ray_bootstrap_config.yaml").write_text("{}")
        (folder / "token").write_text(secrets.token_hex(32))
        yield folder


def private_switches(folder: Path) -> dict[str, str | None]:
    """The environment of a private Ray, but for HOME, which is `folder` while its head starts."""
    return {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # loopback only, on Linux too
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or `uv run` makes Ray build a second environment
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN_PATH": str(folder / "token"),
        "RAY_AUTH_TOKEN": None,
        "RAY_worker_niceness": "0",  # or any other program starves the run
        "PYTHONUSERBASE": site.getuserbase(),  # which would otherwise follow HOME
    }


@contextmanager
def ray_switches(switches: dict[str, str | None]) -> Iterator[None]:
    """Put Ray under these switches for a while, even if it was imported before."""
    try:
        with environment(switches):
            _reread_switches()
            yield
    finally:
        _reread_switches()


def _reread_switches() -> None:
    constants: Any = import_module("ray._private.ray_constants")
    core = import_module("ray._raylet")
    constants.ENABLE_RAY_CLUSTER = constants.env_bool(
        constants.ENABLE_RAY_CLUSTERS_ENV_VAR, not constants.IS_WINDOWS_OR_OSX
    )
    constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = constants.env_bool(
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV", True
    )
    core.Config.initialize("")
    core.AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def private_ray(request: Request) -> Iterator[None]:
    """Start a private Ray and connect to it. It ends with this process, however that ends."""
    with ExitStack() as stack:
        folder = stack.enter_context(private_folder())
        stack.enter_context(ray_switches(private_switches(folder)))
        import ray

        stack.callback(ray.shutdown, wait_for_processes=True)
        inherited = {"HOME": str(folder), "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        with environment(inherited), without_services(), _ctrl_c_held_back():
            quiet_init(
                address="local",
                num_cpus=request.workers or usable_cores(),
                num_gpus=0 if request.gpus_per_worker == 0 else None,
                resources={"TPU": 0},
                include_dashboard=False,
                _temp_dir=str(folder / "ray"),  # which Ray opens to every user, unlike `folder`
            )
            stack.enter_context(sweeper(folder))
        yield


@contextmanager
def without_services() -> Iterator[None]:
    """Nodes start with no dashboard, autoscaler, log monitor or metrics, each a slow import."""
    services = ("start_api_server", "start_monitor", "start_log_monitor")
    with (
        environment({"RAY_enable_metrics_collection": "0"}),
        mock.patch.multiple("ray._private.node.Node", **dict.fromkeys(services, mock.DEFAULT)),
        # A node's agent then starts as it does where Ray's extras are not installed.
        mock.patch("ray._private.utils.get_dashboard_dependency_error", return_value=ImportError()),
    ):
        yield


@contextmanager
def _ctrl_c_held_back() -> Iterator[None]:
    """Nothing could stop the processes of a half-started Ray while a notebook lives on."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    pressed = []
    handler = signal.signal(signal.SIGINT, lambda *_: pressed.append(True))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if pressed:
        signal.raise_signal(signal.SIGINT)


def quiet_init(**options: Any) -> None:
    """Ray would print each lost worker to standard output, which is for results."""
    import ray

    with mock.patch("ray._private.worker.listen_error_messages"), warnings.catch_warnings():
        # JAX warns of any fork after the user's own work, even of these, which exec at once.
        warnings.filterwarnings("ignore", r"os\.fork\(\) was called", RuntimeWarning)
        ray.init(log_to_driver=False, logging_level=logging.ERROR, **options)


def usable_cores() -> int:
    """Ray's count knows a container's quota, but not the affinity that taskset or Slurm sets."""
    from ray._private.utils import get_num_cpus

    cores = int(get_num_cpus(override_docker_cpu_warning=True))
    if hasattr(os, "sched_getaffinity"):
        cores = min(cores, len(os.sched_getaffinity(0)))
    return max(cores, 1)
