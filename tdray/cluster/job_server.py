"""A cluster's job server: send it a staged job, and follow that job to its end."""

import json
import logging
import shlex
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ray.exceptions import AuthenticationError
from ray.job_submission import JobDetails, JobStatus

from tdray.cluster.connection import CONNECT_SECONDS, TOKEN_ADVICE, check_reachable
from tdray.cluster.environment import environment
from tdray.cluster.internals import job_client, leave_on_head
from tdray.cluster.launch import S3Variables
from tdray.cluster.work import Note
from tdray.core.errors import InputError, WorkError

UPLOAD_LIMIT = 99 * 2**20  # the server refuses 100 MiB, and the archive has its headers
OUT_OF_TOUCH_SECONDS = 120
_ANSWER_SECONDS = 60
_COMMAND_NOT_FOUND = 127


class JobServer:
    """A connection to the job server at `address`. `note` is told of delays."""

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
            self._client = job_client(self.address, CONNECT_SECONDS, _ANSWER_SECONDS)

    def start(self, archive: Path, arguments: Sequence[str], s3: S3Variables | None) -> str:
        """Run `tdray ARGUMENTS` in the unpacked archive, and return the submission's id."""
        module, submission = ["tdray"], f"tdray-{uuid.uuid4().hex[:12]}"
        with self._naming(WorkError, "did not accept the job"):
            if s3 is not None:
                module = ["tdray.cluster.launch", name := f"_tdray_{uuid.uuid4().hex}.zip"]
                leave_on_head(self._client, name, json.dumps(s3).encode())
            self._client.submit_job(
                entrypoint=shlex.join(["python", "-m", *module, *arguments]),
                submission_id=submission,
                runtime_env={"working_dir": str(archive)},
            )
        return submission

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
        """The commands that follow and stop a submitted job, as two lines for the user."""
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
