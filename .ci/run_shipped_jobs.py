"""Run each job that the installed tdray ships, shrunk, into the current folder."""

import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import tdray
from tdray.app.examples import examples

# By its path, since with the checkout on sys.path this would test the checkout's tdray.
shrunk = runpy.run_path(str(Path(__file__).parent.parent / "tests/shrink.py"))["shrunk"]


def command(*arguments):
    subprocess.run([sys.executable, "-m", "tdray", *arguments], check=True, stdout=subprocess.PIPE)


command("simulate", "cohort", "--recordings=1", "--cells=4", "--duration=1500")
(recording,) = Path("cohort").glob("*/")  # the thesis's jobs read its pre/ and post/
for name, file in examples().items():
    job = shrunk(tdray.load_job(shutil.copy(file, recording)))
    results = tdray.run(job, f"shipped/{name}", workers=0, quiet=True)
    assert "<img" in Path(results.report).read_text(encoding="utf-8"), name
    command("status", results.location)
    print(f"  ran {name}", flush=True)
