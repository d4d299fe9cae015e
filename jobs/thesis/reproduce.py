"""Run the jobs of this folder, and set each claim of the thesis beside what they measure.

MountainCar is real. Without --recordings, the rat figures use a synthetic cohort.
"""

import argparse
import json
import sys
import time
from pathlib import Path

import claims

import tdray
from tdray.experiments.maps.cohort import write_cohort

HERE = Path(__file__).parent
QUICK_COHORT = {"recordings": 4, "duration": 600}
QUICK = {
    "figure-3.1ab": {"seeds": 3, "td.updates": 600_000},
    "figure-3.1cd": {"seeds": 3, "td.updates": 150_000},
    "figure-3.2": {"seeds": 3, "search.generations": 30},
    "controlled": {"compare.draws": 39, "compare.secondary_draws": 19, "compare.shams": 5},
}


def variants(name, cohort, options):
    """The names and overrides of the jobs that a file of this folder stands for."""
    shared = {key: cohort[key] for key in ("arena", "synthetic")}
    if name.startswith("figure-3.1"):
        yield name, {"task.policy": str(options.policy.absolute())} if options.policy else {}
    elif name == "figure-3.2":
        for number, recording in enumerate(cohort["recording"][: 1 if options.quick else None]):
            task = {"type": "recording", "rewards": recording["rewards"], "maps": cohort["maps"]}
            overrides = shared | {"task": task | recording["post"]}
            yield f"figure-A.1-{number + 1:02}" if number else name, overrides
    else:
        maps = {f"maps.{key}": each for key, each in cohort["maps"].items() if key != "estimator"}
        yield name, shared | maps | {"recording": cohort["recording"]}


def write_jobs(options):
    recordings = options.recordings or options.out / "cohort" / "job.toml"
    if not options.recordings and not recordings.exists():
        write_cohort(recordings.parent, **QUICK_COHORT if options.quick else {})
    cohort = tdray.load_job(recordings, {"kind": "compare"}).model_dump(mode="json")
    (options.out / "jobs").mkdir(parents=True, exist_ok=True)
    for template in sorted(HERE.glob("*.toml")):
        smaller = QUICK.get(template.stem, {}) if options.quick else {}
        for name, overrides in variants(template.stem, cohort, options):
            job = tdray.load_job(template, overrides | smaller)
            file = options.out / "jobs" / f"{name}.json"
            file.write_text(json.dumps(job.model_dump(mode="json"), indent=1))
            yield file


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer seeds, updates and recordings")
    parser.add_argument("--recordings", type=Path, help="a compare job that lists your own")
    parser.add_argument("--policy", type=Path, help="a MountainCar Q table; else one is trained")
    parser.add_argument("--out", type=Path, help="runs/thesis, or runs/thesis-quick")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--address", help="a Ray cluster to join")
    options = parser.parse_args()
    options.out = options.out or Path("runs", "thesis-quick" if options.quick else "thesis")
    start = time.perf_counter()
    try:
        files = list(write_jobs(options))
        done = tdray.run_all(files, options.out, workers=options.workers, address=options.address)
    except (tdray.InputError, tdray.WorkError) as error:
        print(error, file=sys.stderr)
        sys.exit(2 if isinstance(error, tdray.InputError) else 1)
    results = {file.stem: each for file, each in zip(files, done, strict=True)}
    page = claims.page(results, synthetic=results["controlled"].job["synthetic"])
    (options.out / "claims.md").write_text(page, encoding="utf-8")
    print(page)
    print(f"Reports: {options.out}/*/report.html, in {time.perf_counter() - start:,.0f} s")


if __name__ == "__main__":
    main()
