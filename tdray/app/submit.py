"""Send a job to a cluster, in one archive with this package and the job's inputs."""

import io
import json
import tempfile
import zipfile
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import numpy as np

from tdray.app.job import load_job
from tdray.cluster.job_server import UPLOAD_LIMIT, JobServer
from tdray.cluster.launch import S3Variables
from tdray.cluster.work import Note, Request
from tdray.core.errors import InputError
from tdray.core.inputs import Input
from tdray.experiments.base import Job
from tdray.results.address import S3Address
from tdray.results.location import parse

_JOB = "job.json"
_PACKAGE = Path(__file__).parents[1]


def submit(
    job: Job,
    *,
    address: str,
    out: str,
    workers: int | None = None,
    gpus_per_worker: float | None = None,
    wait: float = Request.wait,
    detach: bool = False,
    send_credentials: bool = False,
    note: Note = lambda message: None,
    log: Callable[[str], None] = lambda text: None,
) -> int:
    """Run a job on a cluster, and return its exit status.

    `log` is given the job's output as it comes. With `detach` it is given the submission's id,
    and the status is 0 once the server has accepted the job.
    """
    arguments = ["run", _JOB, f"--out={out}", *_options(Request(workers, gpus_per_worker, wait))]
    s3 = _s3_variables(parse(out), send_credentials)
    contents = stage(job)
    job.plan()
    server = JobServer(address, note)
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder, "job.zip")
        _write_archive(archive, contents)
        submission = server.start(archive, arguments, s3)
    note(f"Submitted {submission} to {server.address}")
    if s3 is not None and not send_credentials:
        note("It writes with the head's S3 credentials; --send-credentials lends it yours")
    if detach:
        note(server.commands(submission))
        log(f"{submission}\n")
        return 0
    try:
        return server.follow(submission, log)
    except KeyboardInterrupt:
        note(f"The job goes on.\n{server.commands(submission)}")
        raise


def stage(job: Job) -> dict[str, Path | bytes]:
    """What the archive holds, by name. Raises InputError if it would be too large."""
    contents: dict[str, Path | bytes] = {}
    given_as: dict[str, str] = {}
    folders: dict[Path, str] = {}

    def place(source: Input) -> str:
        if source.path is None:
            name, packed = f"inputs/{source.digest}.npz", io.BytesIO()
            np.savez(packed, **source.flat_arrays())
            contents[name], given_as[name] = packed.getvalue(), source.name
            return name
        if not source.files():  # an installed module, which the cluster has to have too
            return source.path.as_posix()
        # Files keep their names and their neighbours, by which some formats are recognised.
        parent = source.path.parent
        folder = folders.setdefault(parent, f"inputs/{len(folders)}")
        for file in source.files():
            name = f"{folder}/{file.relative_to(parent).as_posix()}"
            contents[name], given_as[name] = file, str(file)
        return f"{folder}/{source.path.name}"

    sources: list[Input] = []
    job.model_dump(context={"input": sources.append})
    for source in sources:
        source.files()  # here, since pydantic would wrap the error of one that cannot be read
    staged = job.model_dump(mode="json", exclude_unset=True, context={"input": place})
    staged["kind"] = job.kind
    load_job(staged)  # a job that holds a Python function does not survive the journey
    contents[_JOB] = json.dumps(staged).encode()
    for file in _PACKAGE.rglob("*"):
        if file.is_file() and "__pycache__" not in file.parts:
            contents[f"tdray/{file.relative_to(_PACKAGE).as_posix()}"] = file
    # The stored results name tdray's version, which a cluster need not have installed.
    contents["tdray.dist-info/METADATA"] = f"Name: tdray\nVersion: {version('tdray')}\n".encode()
    _check_size(contents, given_as)
    return contents


def _check_size(contents: dict[str, Path | bytes], given_as: dict[str, str]) -> None:
    sizes = {
        name: source.stat().st_size if isinstance(source, Path) else len(source)
        for name, source in contents.items()
    }
    if sum(sizes.values()) > UPLOAD_LIMIT:
        largest = max(sizes, key=sizes.__getitem__)
        raise InputError(
            f"the job and its inputs are {sum(sizes.values()) / 2**20:.0f} MiB, and a job server "
            f"takes {UPLOAD_LIMIT // 2**20}; the largest is {given_as.get(largest, largest)} "
            f"({sizes[largest] / 2**20:.0f} MiB). Copy the job and its inputs to a disk that the "
            "head can read, and use `ray job submit -- tdray run /there/job.toml --out ...`"
        )


def _write_archive(archive: Path, contents: dict[str, Path | bytes]) -> None:
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed:
        for name, source in contents.items():
            packed.writestr(name, source.read_bytes() if isinstance(source, Path) else source)


def _options(request: Request) -> list[str]:
    return [
        f"--{name.replace('_', '-')}={value}"
        for name, value in vars(request).items()
        if value is not None
    ]


def _s3_variables(place: Path | S3Address, send_credentials: bool) -> S3Variables | None:
    if isinstance(place, Path):
        if not place.is_absolute():
            raise InputError(
                f"--out {place} would be lost in the job's temporary folder on the cluster; "
                "give an s3:// URI, or an absolute path on a disk that the head can write"
            )
        return None
    settings = {"AWS_ENDPOINT_URL": place.endpoint, "AWS_DEFAULT_REGION": place.region}
    defaults = {name: value for name, value in settings.items() if value}
    return S3Variables(defaults, _own_credentials() if send_credentials else {})


def _own_credentials() -> dict[str, str]:
    import boto3

    found = boto3.Session().get_credentials()
    if found is None:
        raise InputError("--send-credentials: none found; set AWS_ACCESS_KEY_ID and its secret")
    names = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
    values = found.get_frozen_credentials()[:3]
    return {name: value for name, value in zip(names, values, strict=True) if value}
