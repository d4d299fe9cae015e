import matplotlib as mpl
import numpy as np
import pytest

from tdray.report.images import mosaic, state_map
from tdray.report.style import house_style, new_figure


def test_values_land_at_their_coordinates_and_missing_bins_stay_blank():
    image = state_map(new_figure()[1][0, 0], [1.5, 4.5, 10.5], [21, 15, 15], [1, 2, 3], step=3)
    nan = np.nan
    expected = [[nan, 2, nan, 3], [nan] * 4, [1, nan, nan, nan]]
    np.testing.assert_array_equal(image.get_array().filled(nan), expected)
    assert tuple(image.get_extent()) == (0, 12, 13.5, 22.5)


def test_a_mosaic_shows_each_map_under_its_label_with_its_rewards():
    maps = np.zeros((5, 4, 6))
    maps[:, 1, 4] = np.arange(5)  # the first cell is silent
    maps[:, 0, 0] = np.nan
    with house_style():
        figure = mosaic(
            maps, list("abcde"), "", columns=2, rewards=[[[45, 15]]] * 5, extent=(0, 60, 0, 40)
        )
    ax = figure.axes[0]
    sheet, viridis = ax.images[0].get_array(), mpl.colormaps["viridis"]
    for number, (text, (x, y)) in enumerate(zip(ax.texts, ax.lines[0].get_xydata(), strict=True)):
        left, top = map(int, text.get_position())
        assert text.get_text() == "abcde"[number]
        assert (x - left, y - (top - 4)) == (4.5, 1.5)
        assert tuple(sheet[int(y), int(x)]) == viridis(float(number > 0), bytes=True)
        assert sheet[top - 4, left, 3] == 0
    assert ax.texts[0].get_position()[1] > ax.texts[4].get_position()[1]


@pytest.mark.parametrize("x", [[0, 1e-9, 1], [0, 1, 2.5], [0, 1, 1000]])
def test_places_on_no_lattice_are_dots_where_they_lie(x):
    _, [[ax]] = new_figure()
    state_map(ax, x, [0, 1, 2], [7, 8, 9])
    assert not ax.images
    assert ax.collections[0].get_offsets().T.tolist() == [x, [0, 1, 2]]
    assert ax.collections[0].get_array().tolist() == [7, 8, 9]
