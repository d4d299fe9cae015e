"""Crashes, interruptions and damage. Each of the store's changes to its folder is tried in turn."""

import errno
import itertools
import os
import shutil
from contextlib import suppress

import duckdb
import numpy as np
import pytest

import tdray
from tdray.errors import InputError, WorkError
from tdray.results import folder as folder_module
from tdray.results import store as store_module
from tdray.results import upkeep
from tdray.results.folder import LocalFolder
from tests.results.ledgers import LEDGER, TOTALS, rows, stored

IDS = list("abcde")


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr(upkeep, "MERGE_FROM", 2)
    monkeypatch.setattr(store_module, "FLUSH_SECONDS", (1e9, 1e9))
    monkeypatch.setattr(folder_module.os, "fsync", lambda _: None)


def work(store, failing=(), added=None):
    done = store.resume(LEDGER)
    for group in (IDS[:2], IDS[2:4], IDS[4:]):
        if missing := [unit for unit in group if unit not in done]:
            store.save_checkpoint(missing[0], {"x": np.ones(1)})
            store.add(LEDGER, rows(*missing, failed=failing))
            if added is not None:
                added += missing
            store.drop_checkpoint(missing[0])
            store.flush()
    store.replace(TOTALS, {"count": [len(IDS)]})
    store.finish("done", [])


def after_each_change(monkeypatch, action):
    for name in ("write", "delete"):

        def changed(*arguments, original=getattr(LocalFolder, name)):  # noqa: B008
            original(*arguments)
            action()

        monkeypatch.setattr(LocalFolder, name, changed)


def assert_undisturbed(folder):
    assert stored(tdray.open_results(folder)) == IDS
    for table, count in (("units", 5), ("points", 15), ("totals", 1)):  # as any other reader sees
        assert duckdb.sql(f"from '{folder}/tables/{table}/*.parquet'").shape[0] == count
    assert not list(folder.glob("tables/*/*failed*"))


def test_a_driver_killed_at_any_moment_leaves_whole_units_and_resumes(new_store, tmp_path):
    moments = []
    with pytest.MonkeyPatch.context() as patch:
        after_each_change(
            patch,
            lambda: moments.append(shutil.copytree(tmp_path / "out", tmp_path / str(len(moments)))),
        )
        for failing in ({"c"}, ()):
            with new_store() as store:
                work(store, failing)
    assert len(moments) > 40
    committed = set()
    for moment in moments:
        visible = set(stored(tdray.open_results(moment)))
        assert committed <= visible
        committed = visible - {"c"}
        with new_store(moment) as store:
            work(store)
        assert_undisturbed(moment)


def test_ctrl_c_at_any_moment_loses_and_doubles_nothing(new_store, tmp_path):
    for moment in itertools.count(2):
        changes, added = itertools.count(), []

        def interrupt(changes=changes, moment=moment):
            if next(changes) == moment:
                raise KeyboardInterrupt

        with pytest.MonkeyPatch.context() as patch, suppress(KeyboardInterrupt):
            after_each_change(patch, interrupt)
            with new_store(tmp_path / str(moment)) as store:
                work(store, added=added)
            break
        assert stored(tdray.open_results(tmp_path / str(moment))) == added
    assert moment > 20


def test_a_full_disk_is_named_and_loses_nothing_committed(new_store, tmp_path, monkeypatch):
    def full(_descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def run_out_of_space():
        with pytest.MonkeyPatch.context() as patch, new_store() as store:
            store.add(LEDGER, rows("a"))
            store.flush()
            patch.setattr(folder_module.os, "fsync", full)
            store.add(LEDGER, rows("b"))

    with pytest.raises(WorkError, match=r"cannot write .*points/units-.*: No space left"):
        run_out_of_space()
    assert stored(tdray.open_results(tmp_path / "out")) == ["a"]
    assert not list((tmp_path / "out/.staging").iterdir())
    with new_store() as store:
        work(store)
    assert_undisturbed(tmp_path / "out")


DAMAGE = {
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-20]),
    "empty": lambda path: path.write_bytes(b""),
    "missing": lambda path: path.unlink(),
}


@pytest.mark.parametrize(
    ("table", "damage"),
    [("points", "truncated"), ("points", "empty"), ("points", "missing"), ("units", "truncated")],
)
def test_a_damaged_part_is_named_and_only_its_batch_is_redone(new_store, tmp_path, table, damage):
    with new_store() as store:
        for unit in "ab":
            store.add(LEDGER, rows(unit))
            store.flush()
    part = tmp_path / f"out/tables/{table}/units-000002-000002.parquet"
    DAMAGE[damage](part)
    results = tdray.open_results(tmp_path / "out")
    for read in (results.table, lambda t: results.sql(f"from {t}")):
        with pytest.raises(InputError, match=f"{part} is truncated"):
            read(table)
    with pytest.raises(InputError, match=f"{part} is truncated"):
        list(results.rows(f"from {table}")[1])
    notes = []
    with new_store(note=notes.append) as store:
        assert store.resume(LEDGER) == {"a"}
        work(store)
    assert str(part) in notes[0]
    assert (tmp_path / "out/damaged/units" / part.name).exists()
    assert_undisturbed(tmp_path / "out")


def test_a_damaged_derived_table_is_noticed_until_it_is_replaced(new_store, tmp_path):
    with new_store() as store:
        work(store)
        DAMAGE["missing"](tmp_path / "out/tables/totals/totals-000000-000000.parquet")
        assert not store.intact()
        work(store)
        assert store.intact()


def test_a_reader_that_a_merge_overtakes_reads_again(new_store, monkeypatch):
    with new_store() as store:
        for unit in IDS:
            store.add(LEDGER, rows(unit))
            store.flush()
        results = store.results()
        lists = iter([results._parts()])
        store.finish("merged", [])
        fresh = results._parts
        monkeypatch.setattr(results, "_parts", lambda: next(lists, None) or fresh())
        assert results.sql("from points").num_rows == 15
