"""The API and `tdray run`, on a kind of job that computes nothing."""

import json
import os
import signal
from pathlib import Path

import pytest

import tdray
from tdray.cluster.work import Work
from tdray.core.errors import WorkError
from tdray.core.inputs import Input
from tdray.experiments.base import Experiment, Job
from tdray.experiments.catalogue import KINDS
from tdray.report import page
from tests.results.ledgers import LEDGER, rows, stored

POOLS = []


class ToyJob(Job):
    units: str = "ab"
    file: Input | None = None
    fails: str = ""
    stop: str | None = None

    def plan(self):
        return Toy(self)


class Toy(Experiment):
    def __init__(self, job):
        self.job = job

    def conditions(self):
        return {"file": self.job.file}

    def run(self, session):
        POOLS.append(session.pool)
        missing = sorted(set(self.job.units) - session.store.resume(LEDGER))
        session.progress.begin("Toys", len(missing))
        for outcome in session.pool.run(Work(str, (unit,), unit) for unit in missing):
            session.store.add(LEDGER, rows(outcome.value, failed=self.job.fails))
            session.progress.advance(1)
            if self.job.stop:
                os.kill(os.getpid(), getattr(signal, self.job.stop))
        if self.job.fails:
            raise WorkError(f"{self.job.fails} failed")
        return f"Ran {len(missing)}."


@pytest.fixture(autouse=True)
def _toy_kind(monkeypatch, tmp_path):
    monkeypatch.setitem(KINDS, "toy", f"{__name__}:ToyJob")
    monkeypatch.setattr(page, "write_report", lambda r: r.save("report.html", r.summary.encode()))
    monkeypatch.chdir(tmp_path)
    POOLS.clear()


def job_file(name, **settings):
    lines = [f"{key} = {json.dumps(value)}" for key, value in ({"kind": "toy"} | settings).items()]
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("\n".join(lines))
    return name


def test_run_prints_the_summary_and_the_report_and_does_only_what_is_missing(command, tmp_path):
    status, out, err = command("run", job_file("first.toml"), "--workers", 0)
    assert (status, out) == (0, f"Ran 2.\nReport: {tmp_path}/runs/first/report.html\n")
    assert "Toys: done" in err
    status, out, err = command("run", "first.toml", "--workers=0", "--set", "units=abc", "--quiet")
    assert (out.splitlines()[0], err) == ("Ran 1.", "")
    assert Path("runs/first/report.html").read_text() == "Ran 1."


def test_the_api_returns_results(tmp_path):
    results = tdray.run({"kind": "toy"}, workers=0, overrides={"units": "xyz"})
    assert stored(results) == ["x", "y", "z"]
    assert Path(results.location).parent == tmp_path / "runs"
    assert (results.job["fails"], results.state) == ("", "finished")
    assert results.manifest.runs[0]["devices"][0].startswith("cpu")


def test_wrong_input_exits_with_2_before_anything_is_made(command):
    status, out, err = command("run", job_file("job.toml", file="absent.npy"), "--workers=0")
    assert (status, out) == (2, "")
    assert err.startswith("tdray: job.toml: absent.npy: no such file")
    assert command("run", job_file("job.toml"), "--workers=-1")[0] == 2
    assert not Path("runs").exists()


def test_an_unreadable_input_is_named(command, monkeypatch):
    def forbidden(source):
        raise PermissionError(13, "Permission denied", source.name)

    monkeypatch.setattr(Input, "files", forbidden)
    ending = command("run", job_file("job.toml", file="theirs.npy"), "--workers=0")
    assert ending == (2, "", "tdray: theirs.npy: no permission to read it\n")


def test_a_changed_input_is_refused_by_name(command):
    Path("data.npy").write_text("one")
    assert command("run", job_file("job.toml", file="data.npy"), "--workers=0")[0] == 0
    Path("data.npy").write_text("two")
    status, _, err = command("run", "job.toml", "--workers=0")
    assert (status, len(POOLS)) == (2, 1)
    assert "the contents of data.npy (file) have changed" in err


def test_failed_work_exits_with_1_and_keeps_the_rest(command):
    status, _, err = command("run", job_file("job.toml", fails="b"), "--workers=0")
    assert (status, err.splitlines()[-1]) == (1, "tdray: b failed")
    assert Path("runs/job/report.html").exists()
    assert "1 failed, 1 ok" in command("status", "runs/job")[1]
    assert command("run", job_file("job.toml"), "--workers=0")[1].startswith("Ran 1.")


@pytest.mark.parametrize(("name", "expected"), [("SIGINT", 130), ("SIGTERM", 143)])
def test_a_signal_keeps_what_was_done(command, name, expected):
    interrupt = signal.signal(signal.SIGINT, signal.default_int_handler)
    terminate = signal.signal(signal.SIGTERM, signal.SIG_DFL)
    try:
        status, _, err = command("run", job_file("job.toml", stop=name), "--workers=0")
        assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    finally:
        signal.signal(signal.SIGINT, interrupt)
        signal.signal(signal.SIGTERM, terminate)
    results = tdray.open_results("runs/job")
    assert (status, stored(results), results.state) == (expected, ["a"], "interrupted")
    assert "run the job again" in err
    assert "interrupted at 50% of 'Toys'" in command("status", "runs/job")[1]
    assert results.manifest.runs[0]["devices"]


def test_several_jobs_share_a_pool_and_outlast_a_failure(command):
    files = [job_file("a.toml", fails="a"), job_file("b.toml"), job_file("c.toml")]
    status, _, err = command("run", *files, "--workers=0", "--out", "all")
    assert status == 1
    assert "1 of 3 jobs failed\na: a failed\nFinished: " in err
    assert POOLS[0] is POOLS[1] is POOLS[2]
    again = tdray.run_all(files, "all", workers=0, overrides=iter(["fails=''"]))
    assert [each.summary for each in again] == ["Ran 1.", "Ran 0.", "Ran 0."]
    assert [Path(each.location).name for each in again] == ["a", "b", "c"]


def test_all_jobs_are_checked_before_the_first_starts(command):
    status, _, err = command("run", job_file("a.toml"), job_file("b.toml", unit="c"), "--workers=0")
    assert (status, POOLS) == (2, [])
    assert "b.toml: unknown key 'unit'" in err
    assert "would share a folder" in command("run", "a.toml", job_file("more/a.toml"))[2]
