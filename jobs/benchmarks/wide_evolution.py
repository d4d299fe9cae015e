"""Peak memory of 500 fields on 10,000 states, with 200 candidates a generation.

    python jobs/benchmarks/wide_evolution.py

Each method runs with `--workers 0`, so the figure is of a worker, the driver and the report
together.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

JOB = Path(__file__).parents[1] / "evolve.toml"
CHANGES = (
    "seeds=1",
    "arena.bin=1.5",
    "arena.shape=rectangle",
    "features.count=500",
    "td.learning_rate=0.001",
    "search.population=200",
    "search.generations=3",
)


def main():
    for method in ("cross_entropy", "gradient"):
        with tempfile.TemporaryDirectory() as out:
            command = [sys.executable, "-m", "tdray", "run", JOB, "--out", out, "--workers", "0"]
            for change in (*CHANGES, f"search.method={method}"):
                command += ["--set", change]
            child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(child.pid, 0)
        if status:
            sys.exit(f"{method} failed")
        seconds = usage.ru_utime + usage.ru_stime
        print(f"{method}: {usage.ru_maxrss * 1024 / 1e9:.2f} GB at the peak, {seconds:.0f} s")


if __name__ == "__main__":
    main()
