"""Clears up after a private Ray whose driver was killed outright.

The kernel ends Ray's servers with the driver, and the actors follow. But the node's agents would
spend a minute trying to report that, and the temporary folder would stay.
"""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tdray.cluster.internals import raylet_pid

# `read` returns when the driver's end of the pipe closes, as it does however the driver dies.
_SCRIPT = 'read _; folder=$1; shift; kill -9 "$@"; sleep 1; rm -rf -- "$folder"'


@contextmanager
def sweeper(folder: Path) -> Iterator[None]:
    """Keep a process that ends Ray's agents and removes `folder` if this one is killed."""
    import psutil  # which reading results need not wait for

    raylet = psutil.Process(raylet_pid())
    agents = [str(child.pid) for child in raylet.children() if _is_agent(child.cmdline())]
    with subprocess.Popen(
        ["/bin/sh", "-c", _SCRIPT, "tdray-sweeper", folder, *agents],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as watcher:
        try:
            yield
        finally:
            watcher.kill()


def _is_agent(command: list[str]) -> bool:
    """By its script, or by the title that it takes once it has started."""
    return any(word.endswith(("Agent", "/agent.py", "/agent/main.py")) for word in command[:4])
