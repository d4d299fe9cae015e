import jax
import numpy as np
import pytest

from tdray.core.errors import InputError
from tdray.features.place import Place
from tdray.tasks.arena import Arena
from tdray.tasks.states import States

ARENA = Arena(x=(0, 150), y=(0, 90), bin=6, shape="circle")
STATES = ARENA.states()
PROFILES = {"gaussian": lambda r: np.exp(-(r**2) / 2), "exponential": lambda r: np.exp(-r)}


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize(
    ("states", "stretch"),
    [
        (STATES, None),
        (States.numbered(9), None),
        (States.boxed(np.zeros(3), np.array([2, 0.1, 50]), (4, 5, 3), "abc"), [0.1, 0.01, 3]),
    ],
)
def test_numpy_and_jax_equal_the_formula(profile, states, stretch):
    place = Place(count=4, width=7, profile=profile, stretch=stretch)
    code = place.parametric(states)
    offsets = (states.coordinates[:, None] - code.values["centres"]) / (stretch or 1)
    expected = PROFILES[profile](np.linalg.norm(offsets, axis=2) / 7)
    np.testing.assert_allclose(place.matrix(states), expected, atol=1e-12)
    np.testing.assert_allclose(jax.jit(code.formula)(code.layout, code.values), expected, atol=1e-6)


def test_centres_start_on_distinct_states_with_a_spread_of_a_tenth():
    first, again, other = (
        Place().parametric(STATES, seed).parameters["centres"] for seed in (0, 0, 1)
    )
    assert len({tuple(c) for c in first.value} & {tuple(c) for c in STATES.coordinates}) == 50
    assert (first.value == again.value).all()
    assert (first.value != other.value).any()
    assert first.spread == pytest.approx([15, 9])


def test_centres_come_as_a_list_an_array_or_a_file(tmp_path):
    centres = STATES.coordinates[[5, 60]]
    np.save(tmp_path / "centres.npy", centres)
    for given in (centres.tolist(), centres, str(tmp_path / "centres.npy")):
        assert Place(centres=given).matrix(STATES).argmax(axis=0).tolist() == [5, 60]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"centres": [[1, 2], [3]]}, "rows of 2 coordinates"),
        ({"centres": []}, "rows of 2 coordinates"),
        ({"centres": np.ones(2)}, "rows of 2 coordinates"),
        ({"centres": np.array([[1, np.nan]])}, "is nan"),
        ({"centres": [[1, 2]], "count": 3}, "count is 3"),
        ({"stretch": [1]}, "should have 2 entries"),
        ({"width": [5, 10]}, "one value of each key"),
        ({"count": 10**9}, "past the limit"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        Place(**settings).matrix(STATES)


def test_a_chain_with_two_coordinates_takes_centres_and_a_stretch_with_two():
    places = np.array([[0.0, 0.3], [1.1, 0.3], [0.4, 0.3]])
    states = States((3,), np.arange(3), places, ("first", "second"))
    place = Place(centres=[[1, 1]], width=1, stretch=[1, 2])
    expected = np.exp(-(((places - 1) / [1, 2]) ** 2).sum(axis=1, keepdims=True) / 2)
    np.testing.assert_allclose(place.matrix(states), expected)
    assert (place.parametric(states).parameters["centres"].spread > 0).all()
    with pytest.raises(InputError, match="rows of 2 coordinates"):
        Place(centres=[[1]]).matrix(states)
