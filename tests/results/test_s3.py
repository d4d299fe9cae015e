import json
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import boto3
import numpy as np
import pytest
from botocore.exceptions import EndpointConnectionError

import tdray
from tdray.core.errors import InputError, WorkError
from tdray.results import journal, lease
from tdray.results.location import open_folder
from tests.results.ledgers import LEDGER, TOTALS, rows, stored


def hold(uri, **changes):
    """Leaves a lease as a killed driver would."""
    body = {"token": "theirs", "machine": "another", "pid": 1} | changes
    key = f"{uri.rpartition('/')[2]}/.lease"
    boto3.Session().client("s3").put_object(Bucket="results", Key=key, Body=json.dumps(body))


def test_a_run_resumes_and_is_read_on_s3(new_store, s3_uri, s3_environment, command, monkeypatch):
    monkeypatch.setattr(journal, "MERGE_FROM", 2)
    with new_store(s3_uri) as store:
        store.add(LEDGER, rows("a", "b", failed={"b"}))
        store.save_checkpoint("b/1", {"x": np.arange(3)})
    with new_store(f"{s3_uri}/") as store:
        assert store.resume(LEDGER) == {"a"}
        assert store.load_checkpoint("b/1")["x"].tolist() == [0, 1, 2]
        store.add(LEDGER, rows("b"))
        store.drop_checkpoint("b")
        store.replace(TOTALS, {"count": [2]})
        store.finish("Both are stored.", ["cpu"])
    results, folder = tdray.open_results(s3_uri), open_folder(s3_uri)
    assert stored(results) == ["a", "b"]
    assert (len(folder.files("tables")), folder.files("checkpoints")) == (3, {})
    assert results.save("figures/a.pdf", b"pdf") == f"{s3_uri}/figures/a.pdf"
    assert command("query", s3_uri, "from totals", "--format", "csv")[1].split() == ["count", "2"]
    status = command("status", s3_uri)[1]
    assert "finished" in status
    written = status.encode() + b"".join(map(folder.read, folder.files("")))
    assert b"Both are stored" in written
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        assert s3_environment[name].encode() not in written


def test_a_file_that_is_being_rewritten_is_read_whole(s3_uri):
    folder, versions = open_folder(s3_uri), (b"short", b"a good deal longer")
    folder.write("file", versions[0])
    with ThreadPoolExecutor(1) as writer:
        writes = [writer.submit(folder.write, "file", version) for version in versions * 20]
        while not writes[-1].done():
            assert folder.read("file") in versions


def test_an_uploaded_folder_goes_on_there(new_store, s3_uri, tmp_path):
    with new_store() as store:
        store.add(LEDGER, rows("a"))
    folder = open_folder(s3_uri)
    for file in filter(Path.is_file, (tmp_path / "out").rglob("*")):
        folder.write(str(file.relative_to(tmp_path / "out")), file.read_bytes())
    with new_store(s3_uri) as store:
        assert store.resume(LEDGER) == {"a"}


def test_the_endpoint_may_stand_in_the_uri(new_store, s3_uri, s3_environment, monkeypatch):
    host = s3_environment["AWS_ENDPOINT_URL"].removeprefix("http://")
    with new_store(f"{s3_uri}?endpoint_override={host}&scheme=http") as store:
        store.add(LEDGER, rows("a"))
        location = store.results().location
    assert location.endswith("scheme=http")
    assert stored(tdray.open_results(location)) == stored(tdray.open_results(s3_uri)) == ["a"]


def test_a_missing_bucket_and_foreign_files_are_named(new_store, s3_uri):
    with pytest.raises(InputError, match=r"s3://absent/run.*(?i:bucket)"):
        new_store("s3://absent/run").__enter__()
    with pytest.raises(InputError, match="holds no tdray results"):
        tdray.open_results(s3_uri)
    open_folder(s3_uri).write("theirs/data.csv", b"1")
    with pytest.raises(InputError, match="other files, such as theirs"):
        new_store(s3_uri).__enter__()


def test_a_server_that_is_down_is_named(s3_uri):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        uri = f"{s3_uri}?endpoint_override=http://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(InputError, match=f"cannot open {s3_uri}.*AWS_ENDPOINT_URL"):
            tdray.open_results(uri)


@pytest.mark.parametrize("table", ["points", "units"])
def test_a_failed_write_is_named_and_shows_no_partial_unit(new_store, s3_uri, table):
    def refuse(params, **_):
        if f"/tables/{table}/" in params["Key"]:
            raise EndpointConnectionError(endpoint_url="the server")

    def lose_the_server():
        with new_store(s3_uri) as store:
            store.add(LEDGER, rows("a"))
            store.flush()
            store._folder._client.meta.events.register("provide-client-params.s3.PutObject", refuse)
            store.add(LEDGER, rows("b"))

    with pytest.raises(WorkError, match=f"cannot write {s3_uri}/tables/{table}/units-000002"):
        lose_the_server()
    assert stored(tdray.open_results(s3_uri)) == ["a"]
    with new_store(s3_uri) as store:
        assert store.resume(LEDGER) == {"a"}
    assert len(open_folder(s3_uri).files("tables")) == 4


def test_a_truncated_object_is_named(new_store, s3_uri):
    with new_store(s3_uri) as store:
        store.add(LEDGER, rows("a"))
    folder, part = open_folder(s3_uri), "tables/points/units-000001-000001.parquet"
    folder.write(part, folder.read(part)[:100])
    with pytest.raises(InputError, match=f"{part} is truncated"):
        tdray.open_results(s3_uri).sql("from points")


@pytest.mark.slow
def test_a_live_driver_keeps_its_lease_past_one_term(new_store, s3_uri, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 3.0)
    with new_store(s3_uri) as store:
        time.sleep(4.5)
        assert store.results().state == "running"
        with pytest.raises(InputError, match="another run is writing"):
            new_store(s3_uri).__enter__()
    assert not open_folder(s3_uri).locked()


def test_the_lease_of_a_killed_driver_lapses(new_store, s3_uri, monkeypatch):
    hold(s3_uri)
    with pytest.raises(InputError, match="lapses within 20 s"):
        new_store(s3_uri).__enter__()
    time.sleep(1)
    with monkeypatch.context() as patch:
        patch.setattr(lease, "LEASE_SECONDS", 1.0)
        with open_folder(s3_uri).lock():
            pass
    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        pass
    hold(s3_uri, machine=lease._machine(), pid=ended.pid)  # on this machine it lapses at once
    with new_store(s3_uri) as store:
        assert store.resume(LEDGER) == set()


def test_of_two_drivers_that_race_one_wins(s3_uri, monkeypatch):
    first, second = open_folder(s3_uri)._new_lease(), open_folder(s3_uri)._new_lease()
    stale, look = [None], second._holder  # it looked just before the first one wrote
    monkeypatch.setattr(second, "_holder", lambda: stale.pop() if stale else look())
    first.take()
    with pytest.raises(InputError, match="another run is writing"):
        second.take()
    first.release()


def test_a_driver_that_was_replaced_writes_no_more(new_store, s3_uri):
    def oversleep():
        with new_store(s3_uri) as store:
            store.add(LEDGER, rows("a"))
            hold(s3_uri)
            store._folder._lease._renewed -= 60

    with pytest.raises(WorkError, match="another run has taken over"):
        oversleep()
    assert stored(tdray.open_results(s3_uri)) == []
    assert open_folder(s3_uri).locked()
