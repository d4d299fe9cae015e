import numpy as np
import pyarrow.csv
import pytest

import tdray
from tdray.core.errors import InputError
from tdray.experiments.maps.cohort import COHORT, write_cohort
from tdray.recordings.simulator.cells import Cell


def test_the_cohort_has_the_shape_of_the_thesis(tmp_path):
    job = tdray.load_job(write_cohort(tmp_path, duration=30, pull=None))
    assert (job.kind, len(job.recording), len({r.animal for r in job.recording})) == (
        "compare",
        13,
        4,
    )
    assert {len(recording.rewards) for recording in job.recording} == {3}
    assert np.diff(job.recording[0].post.read().time) == pytest.approx(0.0256)
    cells = [day[0] for animal in COHORT for day in animal]
    assert (min(cells), max(cells), sum(cells)) == (3, 45, 262)


def test_maps_of_the_written_files_match_the_written_fields(tmp_path, command):
    options = "--recordings", 1, "--gain", 2, "--no-nuisances"
    assert command("simulate", tmp_path / "rats", *options)[0] == 0
    job, changes = tmp_path / "rats" / "job.toml", {"kind": "maps"}
    results = tdray.run(job, out=tmp_path / "out", overrides=changes, quiet=True)
    assert results.summary.startswith("SYNTHETIC DATA")
    fields = pyarrow.csv.read_csv(next(tmp_path.glob("rats/*/true_fields.csv"))).to_pylist()
    own = [row for row in fields if (row["epoch"], row["cell"]) == ("post", 1)]
    centres, peaks = np.array([(f["x"], f["y"]) for f in own]), np.array([f["peak"] for f in own])
    cell = Cell("grid", centres, peaks, own[0]["width"], own[0]["background"])
    found = results.sql("from rate_maps where epoch = 'post' and cell = '1'")
    expected = cell.rate(found["x"].to_numpy(), found["y"].to_numpy()).diagonal()
    assert np.corrcoef(found["rate"], expected)[0, 1] > 0.85
    assert np.mean(found["rate"]) == pytest.approx(expected.mean(), rel=0.1)


@pytest.mark.parametrize("option", ["pull", "cells", "duration", "seed", "recordings"])
def test_a_wrong_option_is_named_before_anything_is_written(option, tmp_path):
    with pytest.raises(InputError, match=f"^{option}: "):
        write_cohort(tmp_path / "rats", **{option: -1})
    assert not (tmp_path / "rats").exists()


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "job.toml").write_text("mine")
    with pytest.raises(InputError, match="not empty"):
        write_cohort(tmp_path)


def test_nuisances_can_be_turned_off_and_on_one_by_one(tmp_path, command):
    options = "--recordings", 1, "--duration", 30, "--pull", 0, "--no-nuisances"
    for name, more, kinds in (("off", [], 2), ("one", ["--interneurons", 1], 3)):
        assert command("simulate", tmp_path / name, *options, *more)[0] == 0
        fields = pyarrow.csv.read_csv(next((tmp_path / name).glob("*/true_fields.csv")))
        assert len(fields["kind"].unique()) == kinds
        np.testing.assert_array_equal(*np.split(fields["x"].to_numpy(), 2))
