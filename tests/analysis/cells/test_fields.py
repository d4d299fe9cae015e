import numpy as np
import pytest

from tdray.analysis.cells.fields import find_fields
from tdray.analysis.cells.settings import MeasureSettings
from tdray.tasks.arena import Arena


def fields_of(geometry, *maps, sampled=None):
    bins = np.flatnonzero(geometry.inside)
    sampled = np.ones(len(bins), bool) if sampled is None else sampled
    return find_fields(geometry, bins, np.array(maps).T[bins], sampled, MeasureSettings())


def bump(geometry, centre, width=8.0):
    return np.exp(
        -(geometry.distance(geometry.centres, np.array([centre]))[:, 0] ** 2) / 2 / width**2
    )


def test_centres_and_sizes_are_those_of_known_fields():
    box = Arena(x=(0, 150), y=(0, 100), bin=2).geometry
    two = bump(box, (40.5, 30)) + 2 * bump(box, (110, 61.2))
    speck = bump(box, (20, 80), 2)
    found = fields_of(box, 0 * two, two + speck, 0 * two + 5, 50 + two, np.nan * two)
    assert found.cell.tolist() == [1, 1, 3, 3]
    np.testing.assert_allclose(found.centre, [(110, 61.2), (40.5, 30)] * 2, atol=0.1)
    areas = -2 * np.pi * 8**2 * np.log([0.3, 0.6])  # where each passes 0.3 of the higher peak
    np.testing.assert_allclose(found.size[:2], areas, rtol=0.06)


def test_a_burst_where_the_animal_hardly_was_is_no_field():
    box = Arena(x=(0, 100), y=(0, 100)).geometry
    rates = bump(box, (30, 50)) + 9 * bump(box, (85, 50), 4)
    found = fields_of(box, rates, sampled=box.centres[:, 0] < 65)
    np.testing.assert_allclose(found.centre, [(30, 50)], atol=0.3)


def test_a_wall_parts_two_fields():
    room = Arena(x=(0, 60), y=(0, 60), walls=[[[30, 0], [30, 50]]]).geometry
    found = fields_of(room, np.exp(-np.square(room.centres - (30, 20)).sum(axis=1) / 200))
    assert sorted(found.centre[:, 0] > 30) == [False, True]


def test_a_field_that_a_tracks_end_cuts_off_is_marked():
    line = Arena(shape="track", length=180).geometry
    found = fields_of(line, (bump(line, (5, 0)) + 2 * bump(line, (90, 0))) * (line.directions == 0))
    assert found.cut_off.tolist() == [False, True]


def test_a_field_across_a_belts_seam_is_one_and_has_a_direction():
    belt = Arena(shape="track", length=180, loop=True).geometry
    found = fields_of(belt, bump(belt, (178, 0)) * (belt.directions == 1))
    np.testing.assert_allclose(found.centre, [(178, 0)], atol=1.5)
    assert belt.directions[found.bin].tolist() == [1]
    assert found.size[0] == pytest.approx(2 * 8 * np.sqrt(-2 * np.log(0.3)), abs=3)
