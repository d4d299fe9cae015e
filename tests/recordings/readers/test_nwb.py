import numpy as np
import pytest

from tdray.core.errors import InputError
from tests.recordings.builders import read
from tests.recordings.readers.formats import POSITION, RATE, SPIKES, TIME, nwb


def test_a_series_is_chosen_by_name_and_its_unit_is_applied(tmp_path):
    files = nwb(
        tmp_path,
        head={"data": POSITION * 10, "unit": "millimeters", "rate": RATE, "starting_time": 1.0},
        tail={"data": POSITION * 4, "unit": "pixels", "timestamps": TIME},
    )
    with pytest.raises(InputError, match="behavior/Position/head', 'behavior/Position/tail"):
        read(**files)
    head = read(**files, series="head")
    np.testing.assert_allclose(head.position, POSITION)
    np.testing.assert_allclose(head.time, TIME + 1)
    with pytest.raises(InputError, match="tail is in 'pixels'; set position_scale"):
        read(**files, series="tail")
    np.testing.assert_allclose(read(**files, series="tail", position_scale=0.25).position, POSITION)


def test_frames_in_which_the_units_were_not_observed_are_lost(tmp_path):
    trials = dict.fromkeys(SPIKES, ((0.0, 5.0), (20.0, 40.0)))
    found = read(**nwb(tmp_path, trials, invalid=[(30.0, 32.0)]))
    lost = ((TIME > 5) & (TIME < 20)) | ((TIME >= 30) & (TIME <= 32))
    np.testing.assert_array_equal(np.isnan(found.position[:, 0]), lost)


def test_a_unit_that_was_observed_for_less_than_the_others_is_named(tmp_path):
    files = nwb(tmp_path, {"2": [[0.0, 40.0]], "3": [[0.0, 19.2]], "10": [[0.0, 40.0]]})
    with pytest.raises(InputError, match="unit 3's hold only 50% of the frames"):
        read(**files)
    np.testing.assert_allclose(read(**files, cells=[2, 10]).position, POSITION)
    assert len(read(**files, window=[0, 19]).spikes) == 3
