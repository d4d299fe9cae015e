"""A module beside the job file reaches Ray's actors."""

import subprocess

import pytest

import tdray
from tests.cluster import rig
from tests.tasks.gymnasium import lab


@pytest.mark.slow
def test_actors_run_a_module_that_lies_beside_the_job(tmp_path):
    job, out = lab.write(tmp_path / "lab"), tmp_path / "out"
    command = [*rig.TDRAY, "run", job, "--out", out, "--workers", "1"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=2 * rig.PATIENCE)
    assert done.returncode == 0, done.stderr
    assert lab.values(tdray.open_results(out)) == pytest.approx([0.99, 1])
