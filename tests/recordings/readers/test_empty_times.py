"""A spike without a time is left out and counted, whatever the format."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tdray
from tests.recordings.builders import rates, read, recording, write_table
from tests.recordings.readers import formats
from tests.recordings.readers.formats import CLEAN, POSITION, SPIKE_CELL, SPIKE_TIME, SPIKES, TIME

FRAMES = np.column_stack([TIME, POSITION])
ROWS = list(zip(SPIKE_TIME.tolist(), SPIKE_CELL.tolist(), strict=True))


def assert_clean_but_for(found, dropped):
    assert found.spikes_without_time == dropped
    assert found.spikes_outside_window == 0
    np.testing.assert_allclose(rates(found), rates(CLEAN), rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize(
    "name", ["csv", "parquet", "npz", "npy", "arrays", "kavli", "neurosuite", "nwb"]
)
def test_every_format_counts_the_nan_times_of_the_chosen_cells(name, tmp_path, monkeypatch):
    spikes = SPIKES | {"2": np.r_[np.nan, SPIKES["2"], np.nan], "3": np.r_[SPIKES["3"], np.nan]}
    monkeypatch.setattr(formats, "SPIKES", spikes)
    monkeypatch.setattr(formats, "CLEAN", recording(TIME, POSITION, **spikes))
    monkeypatch.setattr(formats, "SPIKE_TIME", np.concatenate(list(spikes.values())))
    monkeypatch.setattr(formats, "SPIKE_CELL", np.sort(np.r_[SPIKE_CELL, 2, 2, 3]))
    settings = getattr(formats, name)(tmp_path)
    found = read(**settings, window=[-1, 100])
    assert_clean_but_for(found, 3)
    cell = next(cell for cell in found.spikes if cell.endswith("3"))
    assert read(**settings, cells=cell).spikes_without_time == 1


@pytest.mark.parametrize("empty", ["", "NA", "#N/A"])
@pytest.mark.parametrize("row", [0, 5])
def test_a_first_row_without_a_time_is_no_row_of_units(row, empty, tmp_path):
    rows = [(time, "west") for time in SPIKES["2"]]
    rows.insert(row, (empty, "west"))
    found = read(FRAMES, write_table(tmp_path / "spikes.csv", ["time", "cell"], rows))
    assert found.spikes_without_time == 1
    np.testing.assert_array_equal(found.spikes["west"], SPIKES["2"])


def test_a_blank_row_is_no_spike(tmp_path):
    rows = [("s", "name"), *ROWS[:9], ("", ""), ("", 3), *ROWS[9:]]
    assert_clean_but_for(read(FRAMES, write_table(tmp_path / "a.csv", ["time", "cell"], rows)), 1)


def test_a_null_in_parquet_is_counted(tmp_path):
    table = pa.table({"time": [None, *SPIKE_TIME], "cell": [3, *SPIKE_CELL]})
    pq.write_table(table, tmp_path / "spikes.parquet")
    assert_clean_but_for(read(FRAMES, tmp_path / "spikes.parquet"), 1)


def test_an_empty_line_of_a_res_file_keeps_the_later_spikes_with_their_cells(tmp_path):
    files = formats.neurosuite(tmp_path)
    for name, place, line in (("rat.res", 9, ""), ("rat.clu", 10, "3")):
        lines = (tmp_path / name).read_text().splitlines()
        (tmp_path / name).write_text("\n".join([*lines[:place], line, *lines[place:]]) + "\n")
    assert_clean_but_for(read(**files), 1)


def test_the_table_of_epochs_accounts_for_every_spike(tmp_path):
    spikes = {"a": np.r_[SPIKES["2"], np.full(7, np.nan)]}
    job = {
        "kind": "maps",
        "arena": {"x": [0, 150], "y": [0, 150]},
        "recording": [{"name": "made-up", "pre": {"position": FRAMES, "spikes": spikes}}],
    }
    (row,) = (
        tdray.run(job, tmp_path, workers=0, quiet=True, report=False).table("epochs").to_pylist()
    )
    assert row["spikes_untracked"] == 7
    assert sum(n for name, n in row.items() if name.startswith("spikes_")) == len(spikes["a"])
