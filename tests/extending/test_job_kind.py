"""A kind of job from outside the package: this one module, and one line that registers it."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest

import tdray
from tdray.experiments import runner
from tdray.experiments.base import Experiment, Job
from tdray.experiments.catalogue import KINDS
from tdray.report.parts import DataTable, Section
from tdray.results.columns import REAL, TEXT, WHOLE, table
from tdray.results.schema import Ledger

WALKS = table("walks", "A row for each random walk.", walk_id=TEXT, status=TEXT, end=REAL)
PLACES = table("places", "Where it was after each step.", walk_id=TEXT, step=WHOLE, place=REAL)
LEDGER = Ledger(WALKS, "walk_id", (PLACES,))
STEPPED, BROKEN = [], set()


def stride(seed, step):
    if (seed, step) in BROKEN:
        raise ValueError("tripped")
    STEPPED.append((seed, step))
    return np.random.default_rng([seed, step]).normal()


def walk(seed, steps, checkpoint):
    try:
        for step in range(checkpoint.step, steps):
            [length] = yield [(stride, seed, step)]
            place = checkpoint.state.get("place", 0) + length
            checkpoint.save(step + 1, {"place": place}, place=[place])
        rows = {"walks": {"status": "ok", "end": place}}
        rows["places"] = checkpoint.history() | {"step": range(steps)}
    except runner.CallError:
        rows = {"walks": {"status": "failed"}}
    return LEDGER.build(rows, walk_id=str(seed))


def sections(results):
    yield Section("Where the walks ended", [DataTable(results.table("walks"), "Each walk.")])


class WalkJob(Job, Experiment):
    tables = LEDGER.tables
    report = f"{__name__}:sections"

    seeds: int
    steps: int = 4

    def plan(self):
        return self

    def conditions(self):
        return {"steps": self.steps}

    def run(self, session):
        units = (
            runner.Unit(str(seed), f"walk {seed}", partial(walk, seed, self.steps), 1, self.steps)
            for seed in range(self.seeds)
        )
        runner.run_units(session, "Walking", LEDGER, units)
        return f"{self.seeds} walks."


@pytest.fixture
def run(monkeypatch, tmp_path):
    monkeypatch.setitem(KINDS, "walk", f"{__name__}:WalkJob")
    STEPPED.clear()
    BROKEN.clear()
    return lambda seeds: tdray.run(
        {"kind": "walk", "seeds": seeds}, tmp_path, workers=0, quiet=True
    )


def places(results):
    return np.reshape(results.sql("select place from places order by walk_id, step")[0], (-1, 4))


def expected(seeds):
    strides = [[np.random.default_rng([s, n]).normal() for n in range(4)] for s in range(seeds)]
    return np.cumsum(strides, axis=1)


def test_it_has_tables_and_a_report_and_does_only_what_is_missing(run):
    run(2)
    results = run(3)
    assert len(STEPPED) == 3 * 4
    np.testing.assert_allclose(places(results), expected(3))
    assert "Where the walks ended" in Path(results.report).read_text()


def test_a_failure_is_a_row_and_the_next_run_goes_on_from_the_checkpoint(
    run, monkeypatch, tmp_path
):
    monkeypatch.setattr(runner, "CHECKPOINT_SECONDS", 0)
    BROKEN.add((1, 2))
    with pytest.raises(tdray.WorkError, match="walk 1: ValueError: tripped"):
        run(3)
    statuses = tdray.open_results(tmp_path).sql("select status from walks order by walk_id")[0]
    assert statuses.to_pylist() == ["ok", "failed", "ok"]
    BROKEN.clear()
    STEPPED.clear()
    np.testing.assert_allclose(places(run(3)), expected(3))
    assert STEPPED == [(1, 2), (1, 3)]
    assert not list(tmp_path.glob("checkpoints/*"))


def test_a_column_added_later_reads_as_null(run, monkeypatch):
    results = run(1)
    wider = table("walks", "", walk_id=TEXT, status=TEXT, end=REAL, speed=REAL)
    monkeypatch.setattr(WalkJob, "tables", (wider, PLACES))
    assert results.table("walks")["speed"].to_pylist() == [None]


def test_its_folder_opens_where_the_kind_is_not_registered(run, monkeypatch, command, tmp_path):
    run(1)
    monkeypatch.delitem(KINDS, "walk")
    np.testing.assert_allclose(places(tdray.open_results(tmp_path)), expected(1))
    assert command("report", tmp_path)[0] == 0
    assert "1 walks." in (tmp_path / "report.html").read_text()
