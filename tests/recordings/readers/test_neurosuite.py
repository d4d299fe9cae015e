import numpy as np
import pytest

from tdray.core.errors import InputError
from tests.recordings.builders import read, regular
from tests.recordings.readers import formats


def test_labels_select_cells_and_noise_is_never_one(tmp_path):
    files = formats.neurosuite(tmp_path)
    assert sorted(read(**files).spikes) == ["10", "2", "3"]
    assert sorted(read(**files, labels="p1").spikes) == ["10", "2"]
    with pytest.raises(InputError, match="no cell is labelled 'P1'; did you mean 'p1'"):
        read(**files, labels="P1")


def test_stated_rates_replace_the_defaults(tmp_path):
    found = read(
        **formats.neurosuite(tmp_path, rate=10_000), sampling_rate=20_000, frame_rate=78.125
    )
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
    files = formats.neurosuite(tmp_path)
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
        read(**files)
    assert read(**files, sampling_rate=rate).spikes["2"][-1] == pytest.approx(38.37, abs=0.02)
