from pathlib import Path

import numpy as np
import pytest

import tdray
from tdray.experiments.evolve.report import sections
from tdray.report.parts import Plot
from tests.experiments.evolve.small import JOB, run

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def _no_report():
    """In place of the folder's fixture: these tests want the report."""


def plots(results):
    blocks = [block for section in sections(results) for block in section.blocks]
    return {block.name: block.figure for block in blocks if isinstance(block, Plot)}


def test_a_grid_shows_its_map_tracks_distances_curves_and_spread(tmp_path):
    changes = {
        "features.name": "<b>$x_'",
        "td.learning_rate": [0.1, 1e6],
        "search.controls": ["random_scores"],
    }
    results = run(tmp_path, changes)
    page = Path(results.report).read_text()
    assert "2 evolutions diverged: every candidate diverged" in page
    assert "<b>$x_" not in page
    figures = plots(results)
    assert set(figures) == {"shift-map", "tracks", "distances", "learning-curves", "search"}
    (drift,) = results.sql("select shift from shifts where baseline = 'random_scores'")["shift"]
    shown = figures["shift-map"].axes[0].images[0].get_array().filled(np.nan)
    np.testing.assert_equal(shown, [[drift.as_py(), np.nan]])


def test_grid_cells_show_their_scores_and_the_pull_by_distance(tmp_path):
    changes = {"features": {"type": "grid", "spacing": 50, "count": 8}, "search.spread": 8}
    results = run(tmp_path, changes)
    query = "select avg(grid_score) from grid_scores group by stage order by stage"
    after, before = results.sql(query).column(0).to_pylist()
    assert after < 1 < before
    assert "The near fields" in Path(results.report).read_text()
    figures = plots(results)
    lines = figures["grid-scores"].axes[0].lines
    assert [line.get_ydata().mean() for line in lines] == pytest.approx([before, after])
    nearest = """select avg(d) from (select min(reward_distance) as d from fields
        where inside and stage = 'final' group by seed)"""
    final = figures["distances"].axes[0].lines[1].get_ydata()
    assert final[0] == pytest.approx(results.sql(nearest)[0][0].as_py())


def test_a_task_without_an_arena_has_curves_but_no_distances(tmp_path):
    ring = {"transitions": np.roll(np.eye(12), 1, axis=1), "rewards": np.eye(12)[3]}
    job = JOB | {"seeds": 1, "arena": None, "task": {"type": "chain", "file": ring}}
    results = tdray.run(job, tmp_path, workers=0, overrides={"features.width": 1}, quiet=True)
    assert set(plots(results)) == {"learning-curves", "search"}
    assert results.table("fields")["reward_distance"].null_count == 16
