"""Disks and systems that lack what a laptop's has."""

import errno
import fcntl
import json
import os
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tdray
from tdray.core.errors import InputError, WorkError
from tdray.results import lease
from tdray.results.lease_files import LeaseFiles
from tdray.results.location import open_folder
from tests.results.ledgers import LEDGER, assert_undisturbed, rows, stored, work


def refusing(code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    return refuse


@pytest.fixture
def no_flock(monkeypatch):
    monkeypatch.setattr(fcntl, "flock", refusing(errno.ENOSYS))


def hold(place, **changes):
    """Leaves a lease as another driver would."""
    files = LeaseFiles(Path(place, ".leases"))
    body = {"token": "theirs", "machine": "another", "pid": 1} | changes
    assert files.swap(files.read().version, json.dumps(body).encode())


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_without_flock_a_run_works_and_keeps_others_out(new_store, place, monkeypatch, code):
    monkeypatch.setattr(fcntl, "flock", refusing(code))
    for _ in range(2):
        with new_store(place) as store:
            assert tdray.open_results(place).state == "running"
            with pytest.raises(InputError, match="another run is writing"):
                new_store(place).__enter__()
            work(store)
        assert not open_folder(place).locked()
    assert_undisturbed(place)


def test_a_lease_keeps_out_a_machine_that_has_flock(new_store, place):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fcntl, "flock", refusing(errno.ENOSYS))
        with new_store(place):
            patch.undo()
            with pytest.raises(InputError, match="another run is writing"):
                new_store(place).__enter__()


def test_a_lease_lasts_as_long_as_its_driver(new_store, place, no_flock, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 1.0)
    with new_store(place):
        time.sleep(1.3)
        assert open_folder(place).locked()
    monkeypatch.setattr(lease, "LEASE_SECONDS", 20.0)
    hold(place)
    with pytest.raises(InputError, match="lapses within 20 s"):
        new_store(place).__enter__()
    (file,) = Path(place, ".leases").iterdir()
    os.utime(file, (time.time() - 21,) * 2)
    assert not open_folder(place).locked()
    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        pass
    hold(place, machine=lease._machine(), pid=ended.pid)  # on this machine it lapses at once
    with new_store(place) as store:
        assert store.resume(LEDGER) == set()


def test_a_driver_that_lost_its_lease_writes_no_more(new_store, place, no_flock):
    def oversleep():
        with new_store(place) as store:
            store.add(LEDGER, rows("a"))
            hold(place)
            store._folder._lease._renewed -= 60

    with pytest.raises(WorkError, match="another run has taken over"):
        oversleep()
    assert stored(tdray.open_results(place)) == []


def test_of_those_who_saw_one_version_of_a_lease_one_may_change_it(tmp_path):
    files, version = LeaseFiles(tmp_path), None
    with ThreadPoolExecutor(4) as drivers:
        for _ in range(30):
            assert sum(drivers.map(files.swap, [version] * 4, [b"mine"] * 4)) == 1
            version = files.read().version
    assert not files.swap("3", b"far too late")
    assert files.read().body == b"mine"


@pytest.mark.parametrize("code", [errno.EINVAL, errno.ENOTSUP, errno.EACCES, errno.EIO])
def test_a_folder_may_refuse_fsync_but_not_fail_at_it(new_store, place, monkeypatch, code):
    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            refusing(code)()

    monkeypatch.setattr(os, "fsync", fsync)
    if code == errno.EIO:
        with pytest.raises(WorkError, match="Input/output error"):
            new_store(place).__enter__()
    else:
        with new_store(place) as store:
            work(store)
        assert_undisturbed(place)


def test_results_open_without_the_modules_that_windows_lacks(new_store, place):
    with new_store(place) as store:
        work(store)
    script = """
import sys
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pwd", "resource", "termios"]))
import tdray
from tdray.app.cli import app
results = tdray.open_results(sys.argv[1])
results.save("report.html", b"")
app(["status", sys.argv[1]], standalone_mode=False)
print(results.state, len(results.table("units")), len(results.sql("from points")))
"""
    ran = subprocess.run([sys.executable, "-c", script, place], capture_output=True, text=True)
    assert ran.stdout.splitlines()[-1:] == ["finished 5 15"], ran.stderr
