"""A real sweep of 100,000 small learners: the driver's memory, a query, and a second run.

python jobs/benchmarks/scale.py [--learners 100000]
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ray_tune import SWEEP
from store import GROUPED

import tdray


def command(*arguments):
    start = time.perf_counter()
    ended = subprocess.run(
        [sys.executable, "-m", "tdray", *arguments], check=True, capture_output=True, text=True
    )
    return time.perf_counter() - start, ended.stdout


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--learners", type=int, default=100_000)
    seeds = max(1, parser.parse_args().learners // len(SWEEP["td"]["learning_rate"]))
    with tempfile.TemporaryDirectory() as folder:
        job, out = Path(folder, "job.json"), Path(folder, "out")
        job.write_text(json.dumps(SWEEP | {"seeds": seeds}))
        start = time.perf_counter()
        results = tdray.run(job, out, quiet=True)
        seconds = time.perf_counter() - start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
        learners, curves = (
            results.sql(f"select count(*) from {name}")[0][0].as_py()
            for name in ("learners", "curves")
        )
        print(f"{learners:,} learners in {seconds:.0f} s; the driver's peak was {peak:,.0f} MiB")
        seconds, _ = command("query", out, GROUPED, "--format", "csv")
        print(f"A grouped query over {curves:,} curve rows: {seconds:.2f} s")
        parts = sorted(out.glob("tables/learners/*"))
        seconds, _ = command("run", job, "--out", out)
        assert parts == sorted(out.glob("tables/learners/*"))
        print(f"Running it again, report included: {seconds:.1f} s")


if __name__ == "__main__":
    main()
