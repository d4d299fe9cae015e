import pytest

import tdray
from tdray.core.errors import InputError
from tests.experiments.evolve.small import JOB, planned

GRADIENT = {"search.method": "gradient"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"search.elites": 0}, "search.elites"),
        ({"search.elites": 21}, "more than population"),
        ({"search.smoothing": 0}, "search.smoothing"),
        ({"search.method": "gradiant"}, "did you mean 'gradient'"),
        ({"search.score": "best"}, "search.score"),
        ({"search.controls": ["drift"]}, "random_scores"),
        ({"search.evolve": "centers"}, "did you mean 'centres'"),
        ({"search.evolve": "widths", "search.match_power": False}, "match_power cannot be false"),
        ({"search.bounds": {"widths": [1, 30]}}, "'widths' does not evolve"),
        ({"search.evolve": "widths", "search.bounds": {"widths": [1, 5]}}, "hold the first values"),
        ({"search.evolve": "widths", "search.bounds": {"widths": [0, 50]}}, "above 0"),
        ({"search.bounds": {"centres": [9, 1]}}, r"\[low, high\]"),
        ({"features": {"type": "tabular"}}, "place, grid or custom"),
        ({"seeds": 10**6, "search.controls": True}, "4,000,000 evolutions"),
        ({"search.population": 10**6, "search.generations": 100}, "the limit is"),
        (GRADIENT | {"features.count": 6000}, "up to 5,000 features"),
        (GRADIENT | {"td.decay": 0.5, "td.updates": 10**8}, "decaying rate"),
        (
            {"arena": None, "task": {"type": "mountain_car"}, "search.controls": True},
            "rewards in an arena",
        ),
    ],
)
def test_a_wrong_job_is_refused_before_any_work(changes, message):
    with pytest.raises(InputError, match=message):
        tdray.load_job(JOB, changes).plan()


def test_equal_numbers_are_one_condition():
    changes = ["td.learning_rate=[0.1, 1e-1, 0.4]", "features.width=[10, 10.0, 20]"]
    grid = tdray.load_job(JOB, changes).plan().grid
    assert [(c.features.width[0], c.td.learning_rate) for c in grid] == [
        (10, 0.1),
        (10, 0.4),
        (20, 0.1),
        (20, 0.4),
    ]


@pytest.mark.parametrize(
    ("changes", "matched"),
    [({}, False), ({"search.match_power": True}, True), ({"search.evolve": "amplitudes"}, True)],
)
def test_power_is_matched_unless_only_centres_evolve(changes, matched):
    assert planned(changes)[1].space.match_power is matched


def test_random_search_gets_the_budget_of_the_search():
    assert planned(control="random_search")[1].search.population == 20
    assert planned(GRADIENT, control="random_search")[1].search.population == 4
