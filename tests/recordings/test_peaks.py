import numpy as np
import pytest

from tdray.analysis.epoch_maps import epoch_maps
from tdray.recordings.frames import clean
from tdray.recordings.settings import MapSettings
from tests.recordings.builders import BOX, bump, imaged, recording, regular, sweep

TIME = np.arange(15_000) * 0.04
PLACE = (125, 70)


def with_passes(count):
    """The west is well sampled. Each pass through PLACE takes 0.8 s, and they are 40 s apart."""
    position = sweep(TIME, high=(50, 150))
    for first in 1000 * np.arange(count):
        position[first : first + 20] = np.column_stack([np.linspace(110, 140, 20), np.full(20, 70)])
        position[[first - 1, first + 20]] = np.nan
    return position


def maps_of(position, rate, offset):
    """Of a cell without noise, at `rate` [frame]: as spikes, or imaged with an `offset`."""
    if offset is None:
        counts = np.diff(np.floor(np.cumsum(np.r_[0, rate * 0.04]))).astype(int)
        made = recording(TIME, position, a=np.repeat(TIME, counts), b=regular(5, TIME))
    else:
        made = imaged(TIME, position, TIME, rate[:, None] + offset)
    maps = epoch_maps(clean(made, BOX.geometry, MapSettings()))
    return (
        maps,
        BOX.geometry.centres[maps.valid][maps.peak_state[0]],
        maps.peak_rate[0] - (offset or 0),
    )


@pytest.mark.parametrize("offset", [None, -100, 500])
@pytest.mark.parametrize("width", [4, 30])
def test_a_field_is_found_where_the_animal_seldom_went(width, offset):
    position = with_passes(3)
    maps, place, peak = maps_of(
        position, 1 + 50 * np.nan_to_num(bump(position, PLACE, width)), offset
    )
    assert not maps.well_sampled[maps.peak_state[0]]
    assert maps.peak_rate[0] == maps.rates[maps.dwell[maps.valid] > 0, 0].max()
    assert np.linalg.norm(place - PLACE) < width
    assert 35 < peak < 60


@pytest.mark.parametrize("offset", [None, -100, 500])
@pytest.mark.parametrize("passes", [1, 3])
def test_one_burst_there_is_no_peak(passes, offset):
    position = with_passes(passes)
    rate = 2 + 8 * np.nan_to_num(bump(position, (25, 40)))
    rate[8:12] = 500
    maps, place, peak = maps_of(position, rate, offset)
    assert maps.rates[:, 0].max() - (offset or 0) > 50
    assert np.linalg.norm(place - (25, 40)) < 6
    assert peak == pytest.approx(9.5, abs=1.5)
