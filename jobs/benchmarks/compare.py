"""Time and memory of `tdray run` on a simulated cohort, with every default.

    python jobs/benchmarks/compare.py cohort                    # 13 recordings
    python jobs/benchmarks/compare.py large                     # one recording of 1,000 cells
    python jobs/benchmarks/compare.py large --against FOLDER    # and a checkout of another version

Further arguments go to `tdray run`. Core time and memory are those of all its processes together,
Ray's included.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

SIZES = {"cohort": [], "large": ["--recordings", "1", "--cells", "1000"]}
HERE = Path(__file__).parents[2]


def measured(source, folder, *arguments):
    """The seconds, core-seconds and peak bytes of a command of the tdray in `source`."""
    start, peak, used = time.perf_counter(), 0, {}
    child = psutil.Popen(
        [sys.executable, "-m", "tdray", *arguments],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(source.absolute())},
        stdout=subprocess.DEVNULL,
    )
    while child.poll() is None:
        with suppress(psutil.Error):  # a process may end between the listing and the reading
            family = [child, *child.children(recursive=True)]
            used |= {member.pid: sum(member.cpu_times()[:2]) for member in family}
            peak = max(peak, sum(member.memory_full_info().pss for member in family))
        time.sleep(0.5)
    if child.returncode:
        sys.exit(f"tdray {arguments[0]} failed")
    return time.perf_counter() - start, sum(used.values()), peak


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("size", nargs="?", choices=SIZES, default="cohort")
    parser.add_argument("--against", type=Path)
    given, further = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        measured(HERE, folder, "simulate", "rats", *SIZES[given.size])
        core_times = []
        for number, source in enumerate(filter(None, (HERE, given.against))):
            command = "run", "rats/job.toml", "--out", f"out{number}", *further
            seconds, cores, peak = measured(source, folder, *command)
            core_times.append(cores)
            figures = f"{seconds:.0f} s, {cores:.0f} core-seconds, {peak / 1e9:.2f} GB at the peak"
            print(f"{given.size}, {source}: {figures}", flush=True)
    if given.against:
        print(f"{core_times[0] / core_times[1]:.2f} of the other version's core time")
