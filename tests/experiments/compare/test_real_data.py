"""The comparison on recordings that others made. None states its rewards, so the sites are ours."""

import pytest

import tdray

QUICK = {"draws": 19, "secondary_draws": 19, "shams": 0}


@pytest.fixture(autouse=True)
def _no_report(monkeypatch):
    monkeypatch.setattr("tdray.experiments.compare.report.sections", lambda results: [])


def compared(folder, arena, *recordings):
    job = {"kind": "compare", "arena": arena, "recording": recordings, "compare": QUICK}
    results = tdray.run(job | {"td": {"updates": 50}}, folder, workers=0, quiet=True)
    query = 'from comparisons join effects using (recording) where "primary" order by recording'
    return results, results.sql(query).to_pylist()


@pytest.mark.slow
def test_place_cells_remap_between_rooms_and_not_within_one(shared_data, tmp_path):
    def epoch(name):
        folder = shared_data / "alme2014-rat19251" / name
        return {kind: folder / f"{kind}.csv" for kind in ("position", "spikes")}

    recordings = (
        {"name": name, "rewards": [[-20, 20]], "pre": epoch("familiar-1"), "post": epoch(name)}
        for name in ("familiar-2", "novel-1")
    )
    _, (same, other) = compared(tmp_path, {"x": [-50, 50], "y": [-50, 50]}, *recordings)
    assert same["map_change"] < 0.15 < 0.4 < other["map_change"]


def test_the_w_mazes_fast_unit_has_no_say(shared_data, tmp_path):
    """Its scale and its wells are guesses."""
    files = {k: shared_data / "nelpy-w-maze" / f"{k}.parquet" for k in ("position", "spikes")}
    recording = {"name": "w", "rewards": [[75, 120], [109, 120], [143, 120]]} | {
        epoch: files | {"position_scale": 0.3, "window": window}
        for epoch, window in (("pre", [100, 1180]), ("post", [2220, 3410]))
    }
    arena = {
        "shape": "track",
        "nodes": [[75, 120], [75, 47], [109, 47], [109, 120], [142, 47], [143, 120]],
        "edges": [[0, 1], [1, 2], [2, 3], [2, 4], [4, 5]],
    }
    results, (everything,) = compared(tmp_path / "all", arena, recording)
    recording["pre"]["cells"] = sorted(set(results.table("cells")["cell"].to_pylist()) - {"T9C14"})
    _, (without,) = compared(tmp_path / "without", arena, recording)
    assert everything["net_effect"] == pytest.approx(without["net_effect"], abs=0.003)
