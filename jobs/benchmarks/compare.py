"""Time and memory of `tdray simulate` and then `tdray run`, with every default.

    python jobs/benchmarks/compare.py cohort        # 13 recordings
    python jobs/benchmarks/compare.py large         # one recording of 1,000 cells

Further arguments go to `tdray run`. Memory is that of all its processes together, Ray's included.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import psutil

SIZES = {"cohort": [], "large": ["--recordings", "1", "--cells", "1000"]}


def peak_bytes(*arguments):
    child = psutil.Popen([sys.executable, "-m", "tdray", *arguments], stdout=subprocess.DEVNULL)
    peak = 0
    while child.poll() is None:
        with suppress(psutil.Error):  # a process may end between the listing and the reading
            family = [child, *child.children(recursive=True)]
            peak = max(peak, sum(member.memory_full_info().pss for member in family))
        time.sleep(0.5)
    if child.returncode:
        sys.exit(f"tdray {arguments[0]} failed")
    return peak


if __name__ == "__main__":
    size, *further = sys.argv[1:] or ["cohort"]
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        peak_bytes("simulate", folder, *SIZES[size])
        peak = peak_bytes("run", f"{folder}/job.toml", "--out", f"{folder}/out", *further)
        print(f"{size}: {time.perf_counter() - start:.0f} s, {peak / 1e9:.2f} GB at the peak")
