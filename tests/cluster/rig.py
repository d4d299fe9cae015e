"""Real Ray parts on loopback, for the tests and the soak. Each sets the private switches itself."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

import tdray
from tdray.cluster.environment import environment
from tdray.cluster.internals import private_switches, ray_switches, without_services
from tdray.cluster.private import private_folder

PATIENCE = 240  # seconds; generous, since test machines are often crowded
TDRAY = [sys.executable, "-m", "tdray"]


def until(condition, what, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.1)
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def actors_under(pid):
    """The pool's actors among the descendants of a process that we started."""
    found = []
    for child in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.Error):
            if "".join(child.cmdline()[:1]).startswith("ray::RemoteWorker"):
                found.append(child)
    return found


def working(actors):
    found = []
    for actor in actors:
        with suppress(psutil.Error):
            if "RemoteWorker.execute" in "".join(actor.cmdline()):
                found.append(actor)
    return found


def rows(location):
    """Every table, sorted and without timings. As text, so that a NaN equals a NaN."""
    results = tdray.open_results(location)
    found = {}
    for name in results.tables:
        table = results.table(name)
        kept = [column for column in table.column_names if not column.endswith("seconds")]
        found[name] = sorted(map(repr, table.select(kept).to_pylist()))
    assert any(found.values())
    return found


class Nodes:
    """A `ray.cluster_utils` cluster whose head has no CPU."""

    def __init__(self, folder):
        from ray.cluster_utils import Cluster

        self._folder = folder
        self._cluster = Cluster()
        # A dead node is noticed in about five seconds, where the default takes half a minute.
        quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 1000}
        self.add(num_cpus=0, include_dashboard=False, _system_config=quick)
        self.address = self._cluster.gcs_address

    def add(self, **options):
        with environment({"HOME": str(self._folder)}), without_services():
            return self._cluster.add_node(resources={"TPU": 0}, **options)

    def kill(self, node):
        """As when its machine vanishes: every process at once, with no word to the head."""
        kill_tree(node.all_processes["raylet"][0].process.pid)
        self._cluster.remove_node(node, allow_graceful=False)

    def actors(self, node):
        return actors_under(node.all_processes["raylet"][0].process.pid)

    @property
    def workers(self):
        return sorted(self._cluster.worker_nodes, key=lambda node: node.node_id)

    def stop(self):
        for node in self.workers:
            self.kill(node)
        self.kill(self._cluster.head_node)
        self._cluster.shutdown()


@contextmanager
def start_nodes():
    with (
        private_folder() as folder,
        ray_switches(private_switches(folder) | {"RAY_TMPDIR": str(folder)}),
    ):
        nodes = Nodes(folder)
        try:
            yield nodes
        finally:
            nodes.stop()


class JobServer(NamedTuple):
    url: str
    pid: int
    folder: Path  # the head's logs are in it
    client: dict[str, str]  # the environment of a client that has the token


@contextmanager
def start_job_server(cpus=1):
    """`ray start --head`, with no S3 credentials of its own."""
    with private_folder() as folder:
        switches = private_switches(folder) | {"RAY_TMPDIR": str(folder)}
        client = {k: v for k, v in (os.environ | switches).items() if v is not None}
        client = {k: v for k, v in client.items() if not k.startswith("AWS_")}
        client["AWS_EC2_METADATA_DISABLED"] = "true"
        client["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), client["PATH"]])
        port = free_port()
        command = (
            f"ray start --head --block --num-cpus={cpus} --num-gpus=0 --port={free_port()} "
            f"--dashboard-port={port} --dashboard-agent-listen-port={free_port()} --no-monitor "
            '--min-worker-port=0 --max-worker-port=0 --resources={"TPU":0} '
            f"--object-store-memory={200 * 2**20}"
        )
        log = folder / "head.log"
        only_the_head = {"HOME": str(folder), "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S": "0"}
        with log.open("w") as stream:
            head = subprocess.Popen(
                command.split(),
                env=client | only_the_head | {"PYTHONUNBUFFERED": "1"},
                stdout=stream,
                stderr=stream,
            )
        try:
            until(lambda: head.poll() is not None or "--block" in log.read_text(), "the head")
            assert head.poll() is None, log.read_text()
            yield JobServer(f"http://127.0.0.1:{port}", head.pid, folder, client)
        finally:
            stop_tree(head)


def stop_tree(process):
    if process.poll() is None:
        kill_tree(process.pid)
    process.wait()


def kill_tree(pid):
    """End a process that we started, with all its descendants."""
    with suppress(psutil.NoSuchProcess):
        for each in [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                each.kill()
