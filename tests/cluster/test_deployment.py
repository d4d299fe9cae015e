"""The Docker, KubeRay and Slurm files: what can be checked without their engines."""

import os
import re
import shlex
import subprocess
from importlib.metadata import version

import pytest
import typer
import yaml

import tdray
from tdray.app.cli import app
from tests.cluster import rig, small_jobs

# Fields of KubeRay's API reference for ray.io/v1. What lies below `template` is Kubernetes' own.
GROUP = {"rayStartParams": dict, "template": dict}
RAY_JOB = {
    "entrypoint": str,
    "backoffLimit": int,
    "shutdownAfterJobFinishes": bool,
    "ttlSecondsAfterFinished": int,
    "rayClusterSpec": {
        "rayVersion": str,
        "authOptions": {"mode": str},
        "headGroupSpec": GROUP,
        "workerGroupSpecs": [
            GROUP | {"groupName": str, "replicas": int, "minReplicas": int, "maxReplicas": int}
        ],
    },
}


def shape(value, model):
    if isinstance(model, dict):
        return {key: shape(inner, model.get(key)) for key, inner in value.items()}
    return [shape(each, model[0]) for each in value] if isinstance(model, list) else type(value)


def test_the_ray_job_has_documented_fields_and_a_real_command(repository):
    spec = yaml.safe_load((repository / "jobs" / "kuberay.yaml").read_text())["spec"]
    assert shape(spec, RAY_JOB) == RAY_JOB
    assert spec["rayClusterSpec"]["authOptions"] == {"mode": "token"}
    pins = (repository / ".ci" / "constraints.txt").read_text().split()
    assert f"ray=={spec['rayClusterSpec']['rayVersion']}" in pins
    [container] = spec["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]["containers"]
    assert container["image"] == f"tdray:{version('tdray')}"
    _, name, *arguments = shlex.split(spec["entrypoint"])
    parsed = typer.main.get_command(app).commands[name].make_context(name, arguments).params
    assert parsed["jobs"][0].startswith(container["volumeMounts"][0]["mountPath"])


def test_compose_wants_a_token_and_publishes_on_loopback_only(repository):
    services = yaml.safe_load((repository / "docker" / "compose.yaml").read_text())["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert ports == ["127.0.0.1:8265:8265"]
    for service in services.values():
        assert service["environment"]["RAY_AUTH_TOKEN"].startswith("${RAY_AUTH_TOKEN:?")


def test_the_images_copy_what_exists_and_do_not_run_as_root(repository):
    text = (repository / "docker" / "Dockerfile").read_text()
    admitted = (repository / "docker" / "Dockerfile.dockerignore").read_text().split()
    for line in re.findall(r"^COPY (.*) \S+$", text, re.MULTILINE):
        for source in line.split():
            assert (repository / source).exists()
            assert f"!{source}" in admitted
    stages = re.split(r"^FROM base AS ", text, flags=re.MULTILINE)[1:]
    assert {stage.split()[0] for stage in stages} == {"cpu", "cuda"}
    assert all(stage.rstrip().endswith("USER 1000") for stage in stages)


@pytest.mark.slow
def test_the_slurm_script_with_a_stand_in_for_srun(repository, tmp_path):
    srun = tmp_path / "srun"
    # It only takes notes, since `ray start` joins no second node to a Ray that keeps to loopback.
    srun.write_text('#!/bin/sh\necho "$@" >"$0.arguments"\n')
    srun.chmod(0o755)
    slurm = {
        "SLURM_JOB_ID": str(os.getpid()),
        "SLURM_JOB_NUM_NODES": "2",
        "SLURM_CPUS_PER_TASK": "1",
        "SLURMD_NODENAME": "127.0.0.1",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_OVERRIDE_RESOURCES": '{"TPU": 0}',
        "RAY_TMPDIR": str(tmp_path),
        "PATH": os.pathsep.join([str(tmp_path), os.path.dirname(rig.TDRAY[0]), os.environ["PATH"]]),
    }
    job = small_jobs.sweep(tmp_path)
    command = [repository / "jobs" / "slurm.sh", job, "--out", tmp_path / "out"]
    ended = subprocess.run(
        command, env=os.environ | slurm, capture_output=True, text=True, timeout=2 * rig.PATIENCE
    )
    assert ended.returncode == 0, ended.stderr
    asked = (tmp_path / "srun.arguments").read_text().split()
    assert asked[0] == "--nodes=1"
    assert f"Joined the Ray at {asked[-1].removeprefix('--address=')}" in ended.stderr
    assert tdray.open_results(tmp_path / "out").table("learners").num_rows == 9
