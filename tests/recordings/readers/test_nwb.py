import numpy as np
import pytest

from tdray.errors import InputError
from tests.recordings.builders import read
from tests.recordings.readers.formats import POSITION, RATE, TIME, nwb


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
