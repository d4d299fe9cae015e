"""A cluster's job server: send it a staged job, and follow that job to its end."""

import json
import logging
import shlex
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]
from ray.exceptions import AuthenticationError
from ray.job_submission import JobDetails, JobStatus, JobSubmissionClient

from tdray.cluster.connection import CONNECT_SECONDS, TOKEN_ADVICE, check_reachable
from tdray.cluster.environment import environment
from tdray.cluster.work import Note
from tdray.core.errors import InputError, WorkError

UPLOAD_LIMIT = 99 * 2**20  # the server refuses 100 MiB, and the archive has its headers
OUT_OF_TOUCH_SECONDS = 120
_ANSWER_SECONDS = 60
_COMMAND_NOT_FOUND = 127


class Parcel(NamedTuple):
    """Environment variables for a job's driver alone, which `launch.py` takes over."""

    defaults: Mapping[str, str]  # for those that the head lacks
    credentials: Mapping[str, str]


class _Client(JobSubmissionClient):
    def _do_request(self, method: str, endpoint: str, **options: Any) -> Any:
        """Ray's client would wait for ever on a server that has stopped answering."""
        seconds = CONNECT_SECONDS if endpoint == "/api/version" else _ANSWER_SECONDS
        return super()._do_request(method, endpoint, timeout=seconds, **options)

    def send_parcel(self, parcel: Parcel) -> str:
        name = f"_tdray_{uuid.uuid4().hex}.zip"
        self._package_exists(f"gcs://{name}")  # makes the head drop it after ten minutes
        packed = json.dumps(parcel._asdict()).encode()
        self._do_request("PUT", f"/api/packages/gcs/{name}", data=packed).raise_for_status()
        return f"gcs://{name}"


class JobServer:
    def __init__(self, address: str, note: Note) -> None:
        self._note = note
        self.address = (address if "://" in address else f"http://{address}").rstrip("/")
        if not self.address.startswith(("http://", "https://")) or "@" in self.address:
            raise InputError("--address of `submit` is the job server's, as in http://HEAD:8265")
        check_reachable(self.address)
        logging.getLogger("ray.dashboard.modules.dashboard_sdk").setLevel(logging.WARNING)
        # Either variable would silently win over the address that the user gave.
        with (
            environment({"RAY_ADDRESS": None, "RAY_API_SERVER_ADDRESS": None}),
            self._naming(InputError, "does not answer as a Ray job server (usually port 8265)"),
        ):
            # Ray's client gives up if it has no token, though the server may want none.
            has_token = AuthenticationTokenLoader.instance().has_token(ignore_auth_mode=True)
            self._client = _Client(self.address, headers={} if has_token else {"Authorization": ""})

    def start(self, archive: Path, arguments: Sequence[str], parcel: Parcel | None) -> str:
        """Run `tdray ARGUMENTS` in the unpacked archive, and return the submission's id."""
        with self._naming(WorkError, "did not accept the job"):
            module = ["tdray"]
            if parcel is not None:
                module = ["tdray.cluster.launch", self._client.send_parcel(parcel)]
            return self._client.submit_job(
                entrypoint=shlex.join(["python", "-m", *module, *arguments]),
                submission_id=f"tdray-{uuid.uuid4().hex[:12]}",
                runtime_env={"working_dir": str(archive)},
            )

    def follow(self, submission: str, log: Callable[[str], None]) -> int:
        """Pass the job's output on until it ends, and return its exit status."""
        shown, started = 0, time.monotonic()
        pending_note = started + CONNECT_SECONDS
        while True:
            details, text = self._poll(submission)
            if len(text) > shown:
                log(text[shown:])
                shown = len(text)
            if details.status.is_terminal():
                return self._exit_status(details)
            now = time.monotonic()
            if details.status == JobStatus.PENDING and now > pending_note:
                self._note(f"The job has not started yet. {details.message}")
                pending_note = now + 30
            time.sleep(min(0.25 + (now - started) / 50, 5))

    def commands(self, submission: str) -> str:
        """How to find a job again."""
        target = f"--address {self.address} {submission}"
        return f"Follow it: ray job logs --follow {target}\nStop it:   ray job stop {target}"

    def _poll(self, submission: str) -> tuple[JobDetails, str]:
        """A dropped tunnel or a busy server does not end the job, so it should not end this."""
        lost_at = None
        while True:
            try:
                details = self._client.get_job_info(submission)
                return details, self._client.get_job_logs(submission)
            except (OSError, RuntimeError) as error:
                if lost_at is None:
                    lost_at = time.monotonic()
                    self._note(f"Lost touch with {self.address}; trying again")
                if time.monotonic() - lost_at > OUT_OF_TOUCH_SECONDS:
                    raise WorkError(
                        f"no answer from {self.address} for {OUT_OF_TOUCH_SECONDS} s; "
                        f"the job may still be running.\n{self.commands(submission)}"
                    ) from error
                time.sleep(1)

    def _exit_status(self, details: JobDetails) -> int:
        code = details.driver_exit_code
        if details.status == JobStatus.SUCCEEDED:
            return 0
        if details.status == JobStatus.STOPPED:
            self._note("The job was stopped. Submitting it again resumes it")
            return 1
        if code == _COMMAND_NOT_FOUND:
            self._note("Start the head with the Python environment of tdray's dependencies active")
        elif not code:
            self._note(f"The job failed: {details.message}")
        return 128 - code if code and code < 0 else code or 1

    @contextmanager
    def _naming(self, kind: type[Exception], problem: str) -> Iterator[None]:
        try:
            yield
        except AuthenticationError as error:
            raise InputError(
                f"the job server at {self.address} refused us: {TOKEN_ADVICE}"
            ) from error
        except (OSError, RuntimeError, ValueError, KeyError) as error:
            raise kind(f"{self.address} {problem}: {error}") from error
