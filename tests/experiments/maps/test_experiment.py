import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tdray
from tdray.core.errors import InputError
from tdray.experiments.maps.experiment import MapsExperiment
from tests.recordings.builders import field, rates, recording, sweep, write_epoch
from tests.recordings.readers import formats

TIME = np.arange(5000) * 0.04
WIDE, NARROW = sweep(TIME), sweep(TIME, (30, 30), (120, 120))
PRE = recording(TIME, WIDE, a=field(TIME, WIDE, (50, 50)), b=field(TIME, WIDE, (100, 90)))
POST = recording(TIME, NARROW, c=field(TIME, NARROW, (70, 70)), b=field(TIME, NARROW, (100, 90)))


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr("tdray.experiments.maps.report.sections", lambda _: [])


def job(half=None, **entry):
    walls = [-half, half] if half else [0, 150]
    return {"kind": "maps", "arena": {"x": walls, "y": walls}, "recording": [{"name": "r"} | entry]}


def pair(folder, **entry):
    return job(
        pre=write_epoch(folder / "pre", PRE), post=write_epoch(folder / "post", POST), **entry
    )


def run(settings, folder):
    return tdray.run(settings, out=folder / "out", workers=0, quiet=True)


def test_the_tables_of_two_epochs_share_bins_and_match_cells_by_id(tmp_path):
    results = run(pair(tmp_path, rewards=[[100, 90], [10, 10]], animal=7), tmp_path)
    stored = results.sql(
        "select rate from rate_maps where epoch = 'post' and cell = 'b' order by x, y"
    )
    expected = rates(POST)[:, 0]
    np.testing.assert_allclose(
        stored["rate"], expected[np.isfinite(expected)], rtol=1e-5, atol=1e-9
    )
    off_lattice = "select count(*) n from rate_maps where (x - 1.5) % 3 != 0 or (y - 1.5) % 3 != 0"
    assert results.sql(off_lattice)["n"][0].as_py() == 0

    cells = {(row["epoch"], row["cell"]): row for row in results.table("cells").to_pylist()}
    assert [key for key, row in cells.items() if row["peak_rate"] == 0] == [
        ("pre", "c"),
        ("post", "a"),
    ]
    for epoch in ("pre", "post"):
        assert [cells[epoch, "b"][f"peak_{k}"] for k in "xy"] == pytest.approx([100, 90], abs=6)
        assert cells[epoch, "b"]["reliability"] > 0.8

    pre, post = results.sql("from epochs order by epoch desc").to_pylist()
    assert (pre["cells"], pre["silent_cells"], pre["data_points"], pre["animal"]) == (
        3,
        1,
        5000,
        "7",
    )
    assert (pre["rewards_reachable"], post["rewards_reachable"]) == (True, False)
    assert post["coverage"] == pytest.approx(0.36, abs=0.01)
    reach = results.sql("select reach from rewards where epoch = 'post' order by x")["reach"]
    assert reach.to_pylist() == [0, 1]
    totals = results.sql("select sum(probability) p from transitions group by epoch, x, y")["p"]
    np.testing.assert_allclose(totals, np.ones(pre["valid_bins"] + post["valid_bins"]))


def test_a_job_may_gain_a_recording_but_not_change_one(tmp_path):
    settings = pair(tmp_path)
    first = run(settings, tmp_path).table("rate_maps")
    settings["recording"].append({"name": "more", "pre": settings["recording"][0]["post"]})
    grown = run(settings, tmp_path)
    assert len(grown.sql("from rate_maps where recording = 'r'")) == len(first)
    assert sorted(grown.table("recordings")["recording"].to_pylist()) == ["more", "r"]
    with (tmp_path / "pre" / "spikes.csv").open("a") as spikes:
        spikes.write("5,a\n")
    with pytest.raises(InputError, match=r"spikes\.csv"):
        run(settings, tmp_path)


def test_the_summary_points_out_spikes_that_outlast_the_positions(tmp_path):
    short = recording(TIME[:2500], WIDE[:2500], a=TIME)
    assert (
        "50% of the spikes fall in no frame"
        in run(job(pre=write_epoch(tmp_path, short)), tmp_path).summary
    )


def test_one_epochs_selection_of_cells_serves_both(tmp_path):
    settings = pair(tmp_path)
    settings["recording"][0]["post"]["cells"] = ["a", "b"]
    [loaded] = tdray.load_job(settings).plan().recordings
    assert loaded.epochs["pre"].cells == loaded.epochs["post"].cells == ("a", "b")
    settings["recording"][0]["post"]["cells"] = ["a", "z"]
    with pytest.raises(InputError, match="no cell 'z'"):
        tdray.load_job(settings).plan()


@pytest.mark.parametrize(
    ("reward", "problem"), [([160, 20], "outside the arena"), ([9, 9], "in a bin that was never")]
)
def test_a_misplaced_reward_is_named(reward, problem, tmp_path):
    settings = job(pre=write_epoch(tmp_path, POST), rewards=[[70, 70], reward])
    with pytest.raises(
        InputError, match=f"recording 'r': rewards: .{reward[0]}, {reward[1]}. lies {problem}"
    ):
        tdray.load_job(settings).plan()


def test_an_epoch_without_spikes_is_refused_or_on_request_skipped(tmp_path):
    loaded = tdray.load_job(job(pre=write_epoch(tmp_path, recording(TIME, WIDE))))
    with pytest.raises(InputError, match=r"recording 'r', pre: .*spikes.csv: holds no spikes"):
        loaded.plan()
    assert list(MapsExperiment(loaded, for_comparison=True).skipped) == ["r"]


def cut_short(path):
    data = path.read_bytes()
    end = len(data) // 2
    path.write_bytes(data[: data.index(b"\n", end) + 3 if path.suffix in (".csv", ".whl") else end])


DAMAGE = {
    "missing": Path.unlink,
    "empty": lambda path: path.write_bytes(b""),
    "truncated": cut_short,
    "an image": lambda path: path.write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 9),
    "prose": lambda path: path.write_text("Dear all,\nthe rat ran well today.\n"),
}
FILES = [
    (formats.csv, "position.csv"),
    (formats.csv, "spikes.csv"),
    (formats.parquet, "spikes.parquet"),
    (formats.npz, "all.npz"),
    (formats.npy, "position.npy"),
    (formats.kavli, "rat_pos.mat"),
    (formats.kavli, "rat_T1C3.mat"),
    (formats.neurosuite, "rat.whl"),
    (formats.neurosuite, "rat.res"),
    (formats.nwb, "rat.nwb"),
]


@pytest.mark.parametrize(
    ("write", "name", "damage"),
    [
        (*file, how)
        for file in FILES
        for how in DAMAGE
        if (file[1], how) != ("rat_T1C3.mat", "missing")
    ],
)
def test_a_damaged_file_is_named_with_exit_status_2(write, name, damage, tmp_path, command):
    (tmp_path / "job.json").write_text(json.dumps(job(pre=write(tmp_path)), default=str))
    DAMAGE[damage](tmp_path / name)
    status, _, message = command("run", tmp_path / "job.json", "--out", tmp_path / "out")
    assert status == 2
    assert name in message
    assert not (tmp_path / "out").exists()


def test_the_driver_needs_neither_jax_nor_ray(tmp_path):
    code = (
        "import sys, tdray; from tdray.experiments.maps.rows import recording_rows;"
        f"job = tdray.load_job({pair(tmp_path)!r});"
        "recording_rows(job.plan().recordings[0], job.measures, '');"
        "sys.exit('jax' in sys.modules or 'ray' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_real_entorhinal_cells_are_read_as_they_are(shared_data, tmp_path):
    files = {"position": shared_data / "stensola2012-mec" / "BEN_pos.mat"}
    with pytest.raises(InputError, match=r"pixels; set position_scale .*0\.4\d"):
        run(job(75, pre=files), tmp_path)
    results = run(job(75, pre=files | {"position_scale": 0.45}), tmp_path)
    [epoch] = results.table("epochs").to_pylist()
    assert (epoch["cells"], epoch["data_points"], epoch["strong_components"]) == (65, 31_325, 1)
    assert np.median(results.table("cells")["reliability"]) > 0.4
    peaks = results.sql(
        """select seconds, peak_rate / rate as ratio from cells
        join (select cell, quantile_cont(rate, 0.99) as rate from rate_maps group by all)
            using (cell)
        join occupancy on x = peak_x and y = peak_y"""
    )
    assert (len(peaks), np.min(peaks["seconds"]) > 0) == (65, True)
    assert np.mean(np.array(peaks["ratio"]) > 1.5) < 0.1


def test_real_place_cells_keep_their_fields_in_one_room_only(shared_data, tmp_path):
    def epoch(name):
        folder = shared_data / "alme2014-rat19251" / name
        return {kind: folder / f"{kind}.csv" for kind in ("position", "spikes")}

    settings = job(50)
    settings["recording"] = [
        {"name": name, "pre": epoch("familiar-1"), "post": epoch(name)}
        for name in ("familiar-2", "novel-1")
    ]
    same, other = (
        run(settings, tmp_path)
        .sql(
            """select median(r) r from (
            select recording, corr(a.rate, b.rate) r
            from rate_maps a join rate_maps b using (recording, cell, x, y)
            where a.epoch = 'pre' and b.epoch = 'post'
            group by recording, cell having least(avg(a.rate), avg(b.rate)) > 0.3
        ) group by recording order by recording"""
        )["r"]
        .to_pylist()
    )
    assert same > 0.75 > 0.1 > other
