import numpy as np
import pytest

from tdray.core.errors import InputError
from tests.recordings.builders import read, regular
from tests.recordings.readers import formats


def test_cells_come_with_their_labels_and_the_first_two_clusters_are_none(tmp_path):
    files = formats.neurosuite(tmp_path)
    assert sorted(read(**files).spikes) == ["10", "2", "3"]
    assert read(**files).labels == {"2": "p1", "3": "b1", "10": "p1"}


def test_stated_rates_replace_the_defaults(tmp_path):
    found = read(**formats.neurosuite(tmp_path, rate=10_000), frame_rate=78.125)
    assert found.time[1] == 0.0128
    assert found.spikes["2"] == pytest.approx(formats.SPIKES["2"] / 2)


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("rat.clu", "3\n2\n", "rat.clu has 1 after its header line"),
        ("rat.clu", None, "rat.clu: no such file"),
        ("rat.res", "10\n\nabc\n", "rat.res, line 3: 'abc' is not a number"),
        ("rat.des", "p1\n", "rat.des: has 1 labels, for clusters 2 to 10"),
        ("rat.des", None, "rat.des: `labels` needs this file"),
        ("rat.whl", "1 2 3 4\n1 2\n", "rat.whl, line 2: has 2 values, not 4"),
        ("rat.xml", "<parameters>", "rat.xml: states no samplingRate"),
    ],
)
def test_a_damaged_file_of_the_set_is_named(name, contents, message, tmp_path):
    files = formats.neurosuite(tmp_path) | ({"sampling_rate": None} if "xml" in name else {})
    if contents is None:
        (tmp_path / name).unlink()
    else:
        (tmp_path / name).write_text(contents)
    with pytest.raises(InputError, match=message):
        read(**files, labels="p1")


@pytest.mark.parametrize("rate", [16_000, 24_000])
def test_an_assumed_rate_that_stretches_the_spikes_is_refused(rate, tmp_path):
    files = formats.neurosuite(tmp_path)
    np.savetxt(tmp_path / "rat.res", regular(50, formats.TIME) * rate, "%.0f")
    np.savetxt(tmp_path / "rat.clu", np.r_[3, np.full(len(regular(50, formats.TIME)), 2)], "%d")
    with pytest.raises(InputError, match=r"positions end at 38\.4 s; set both sampling_rate"):
        read(files["position"], frame_rate=formats.RATE)
    found = read(files["position"], sampling_rate=rate)
    assert found.spikes["2"][-1] == pytest.approx(38.37, abs=0.02)


def test_two_assumed_rates_are_refused_since_both_may_be_off_alike(tmp_path):
    with pytest.raises(InputError, match=r"without rat.xml .* set sampling_rate"):
        read(formats.neurosuite(tmp_path)["position"])


def test_a_group_that_was_never_clustered_is_left_out_only_by_cells(tmp_path):
    files = formats.neurosuite_by_group(tmp_path)
    (tmp_path / "rat.res.2").write_text("5\n9\n")
    assert sorted(read(**files, cells=["T1C2", "T1C3"]).spikes) == ["T1C2", "T1C3"]
    for keys in ({}, {"cells": ["T1C2", "T2C2"]}):
        with pytest.raises(InputError, match=r"rat.clu.2: no such file"):
            read(**files, **keys)


@pytest.mark.parametrize(("group", "cell"), [("", "2"), (".1", "T1C2")])
def test_a_sessions_own_number_is_no_group(group, cell, tmp_path):
    formats.neurosuite(tmp_path, group)
    for file in tmp_path.iterdir():
        file.rename(tmp_path / file.name.replace("rat", "rat.527"))
    for spikes in (None, tmp_path / f"rat.527.res{group}"):
        assert cell in read(tmp_path / "rat.527.whl", spikes, sampling_rate=20_000).spikes


def test_the_second_led_can_be_chosen(tmp_path):
    found = read(**formats.neurosuite(tmp_path), columns={"x": 2, "y": 3})
    np.testing.assert_allclose(found.position, formats.POSITION + 4)
