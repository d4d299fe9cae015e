"""Damage to a folder's files: a query names it, and the next run mends it."""

import re
from pathlib import Path

import pytest

import tdray
from tdray.core.errors import InputError, WorkError
from tdray.results.folder import LocalFolder
from tdray.results.location import open_folder
from tdray.results.provenance import Provenance
from tdray.results.store import open_store
from tests.results.harm import HARMS, flipped, harm
from tests.results.ledgers import IDS, LEDGER, TOTALS, assert_undisturbed, rows, stored, work

pytestmark = pytest.mark.usefixtures("quick_store")

DERIVED = "tables/totals/totals-000000-000000.parquet"


@pytest.fixture
def two_batches(new_store, place):
    with new_store(place) as store:
        for unit in "ab":
            store.add(LEDGER, rows(unit))
            store.flush()
        store.replace(TOTALS, {"count": [2]})
    return place


@pytest.mark.parametrize("how", HARMS)
@pytest.mark.parametrize("table", ["points", "units"])
def test_a_damaged_part_is_named_and_only_its_batch_is_redone(new_store, two_batches, table, how):
    part = f"tables/{table}/units-000002-000002.parquet"
    harm(two_batches, part, how)
    results = tdray.open_results(two_batches)
    for read in (
        results.table,
        lambda t: results.sql(f"from {t}"),
        lambda t: results.rows(f"from {t}"),
    ):
        with pytest.raises(InputError, match=f"{part} is truncated"):
            read(table)
    assert results.sql("from totals").num_rows == 1
    notes = []
    with new_store(two_batches, note=notes.append) as store:
        assert store.resume(LEDGER) == {"a"}
        work(store)
    assert part in notes[0]
    aside = open_folder(two_batches).files("damaged/run-2")
    assert len(aside) == (1 if how == "deleted" else 2)
    assert_undisturbed(two_batches)


@pytest.mark.parametrize("lost", [["units"], ["units", "points"]])
def test_a_lost_commit_is_named_by_a_query_of_its_members(two_batches, lost, command):
    for table in lost:
        harm(two_batches, f"tables/{table}/units-000002-000002.parquet", "deleted")
    for arguments in (("query", two_batches, "from points"), ("status", two_batches)):
        status, _, err = command(*arguments)
        assert (status, "units/units-000002-000002.parquet is truncated" in err) == (2, True)


def test_a_table_whose_every_part_is_lost_comes_back(new_store, two_batches):
    for part in Path(two_batches).glob("tables/units/*"):
        part.unlink()
    with new_store(two_batches) as store:  # a run that has no use for that ledger
        assert store.results().tables == ["totals"]
    with new_store(two_batches) as store:
        work(store)
    assert_undisturbed(two_batches)


def test_what_a_damaged_merge_replaced_is_used_again(new_store, two_batches):
    before = {part: part.read_bytes() for part in Path(two_batches).glob("tables/*/units-*")}
    with new_store(two_batches) as store:
        store.resume(LEDGER)
        store.finish("merged", [])
    for part, data in before.items():  # as if the driver was killed before it removed them
        part.write_bytes(data)
    harm(two_batches, "tables/points/units-000000-000002.parquet", "flipped")
    with new_store(two_batches) as store:
        assert store.resume(LEDGER) == {"a", "b"}
        assert stored(store.results()) == ["a", "b"]


def test_a_merge_does_not_give_damage_a_new_checksum(new_store, two_batches):
    with new_store(two_batches) as store:
        store.resume(LEDGER)
        harm(two_batches, "tables/points/units-000002-000002.parquet", "flipped")
        with pytest.raises(InputError, match="units-000002-000002"):
            store.finish("merged", [])


@pytest.mark.parametrize("how", HARMS)
def test_a_derived_table_comes_back_from_its_spare_or_else_makes_way(new_store, two_batches, how):
    harm(two_batches, DERIVED, how)
    with new_store(two_batches) as store:
        assert store.results().table("totals").to_pydict() == {"count": [2]}
    for name in (DERIVED, "spare/totals.parquet"):
        harm(two_batches, name, how)
    with new_store(two_batches) as store:
        assert ("totals" in store.results().tables, store.intact()) == (False, False)
        work(store)
    assert_undisturbed(two_batches)


def test_damage_during_a_run_is_noticed_until_the_table_is_replaced(new_store, place):
    with new_store(place) as store:
        work(store)
        harm(place, DERIVED, "flipped")
        assert not store.intact()
        work(store)
        assert store.intact()


def test_after_a_repair_each_job_skips_nothing_until_it_has_finished(new_store, two_batches):
    def intact(seeds, ending=None):
        with new_store(two_batches, {"kind": "sweep", "seeds": seeds}) as store:
            answer = store.intact()
            store.finish("", [], failed=ending == "failed")
        return answer

    assert intact(1)
    harm(two_batches, "tables/points/units-000002-000002.parquet", "cut")
    answers = [intact(1, "failed"), intact(1), intact(1), intact(2), intact(2), intact(1)]
    assert answers == [False, False, True, False, True, True]


def test_a_disk_that_spoils_every_write_ends_the_run(new_store, two_batches, monkeypatch):
    def write(folder, name, data, original=LocalFolder.write):
        original(folder, name, flipped(data, 9) if name == DERIVED else data)

    harm(two_batches, DERIVED, "cut")
    monkeypatch.setattr(LocalFolder, "write", write)
    with pytest.raises(WorkError, match="cannot repair"):
        new_store(two_batches).__enter__()
    assert stored(tdray.open_results(two_batches)) == ["a", "b"]


@pytest.mark.parametrize("how", ["cut", "deleted"])
@pytest.mark.parametrize("name", ["tdray.json", "spare/tdray.json", "commits.json", "job.json"])
def test_a_lost_record_shuts_nothing_out(new_store, two_batches, name, how):
    harm(two_batches, name, how)
    results = tdray.open_results(two_batches)
    assert (stored(results), results.state) == (["a", "b"], "finished")
    assert results.job == {"kind": "sweep"}
    with pytest.raises(InputError, match="kind was 'sweep'"):
        new_store(two_batches, {"kind": "maps"}).__enter__()
    with new_store(two_batches) as store:
        assert store.resume(LEDGER) == {"a", "b"}
    assert Path(two_batches, name).read_text().endswith(("}", "]"))


@pytest.mark.parametrize("name", ["tdray.json", "commits.json"])
def test_a_flipped_record_gives_the_right_rows_or_a_message(two_batches, name):
    file = Path(two_batches, name)
    data = file.read_bytes()
    for word in re.finditer(rb"\w+", data):
        file.write_bytes(flipped(data, word.end() - 1))
        try:
            assert len(tdray.open_results(two_batches).table("points")) == 6
        except InputError as error:
            assert re.search("is truncated|is in results format", str(error))  # noqa: PT017


@pytest.mark.parametrize("place", ["disk", "s3"], indirect=True)
def test_without_any_manifest_the_tables_are_read_but_not_added_to(new_store, two_batches, command):
    harm(two_batches, "tdray.json", "cut")
    harm(two_batches, "spare/tdray.json", "deleted")
    results, before = tdray.open_results(two_batches), open_folder(two_batches).files("")
    assert (stored(results), results.state) == (["a", "b"], "unknown")
    assert "tdray.json is damaged or missing" in command("status", two_batches)[1]
    with pytest.raises(InputError, match=r"tdray\.json is damaged or missing.*another --out"):
        new_store(two_batches).__enter__()
    assert open_folder(two_batches).files("") == before


def test_a_first_run_whose_only_commit_is_lost_still_binds_the_folder(place):
    def opened(width):
        return open_store(
            place, Provenance({"kind": "sweep"}, {}, {"kind": "sweep", "w": width}), {}
        )

    with opened(1) as store:
        store.add(LEDGER, rows(*IDS))
        store.finish("", [], failed=True)
    harm(place, "tables/units/units-000000-000001.parquet", "deleted")
    with pytest.raises(InputError, match="w was 1"):
        opened(2).__enter__()
