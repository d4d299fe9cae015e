import pytest
from scipy import stats

from tdray.experiments.compare.animals import cohort_rows, over_animals
from tdray.experiments.compare.answer import paragraphs


def cohort(means, beyond=None):
    rows = zip("abcdefg", means, beyond or means, strict=False)
    animals = [
        {"animal": a, "policy": "post", "net_effect": m, "beyond_sham": b} for a, m, b in rows
    ]
    return list(cohort_rows(animals))


def answer(means, beyond=None):
    effects = [{"policy": "post", "protocol": "controlled", "p_value": 0.01} for _ in means]
    return " ".join(paragraphs([], effects, cohort(means, beyond)))


@pytest.mark.parametrize("means", [[0.1, 0.3], [0.1, -0.05, 0.2, 0.12], [-1, -2, -4]])
def test_interval_and_sign_test_are_scipys(means):
    row = over_animals(means)
    assert (row["low"], row["high"]) == pytest.approx(
        stats.ttest_1samp(means, 0).confidence_interval()
    )
    sign = stats.binomtest(sum(mean > 0 for mean in means), len(means), alternative="greater")
    assert row["sign_p_value"] == pytest.approx(sign.pvalue)


def test_one_animal_has_no_interval_and_none_to_leave_out():
    assert [(row["left_out"], row["low"]) for row in cohort([0.1])] == [(None, None)] * 2


def test_each_animal_is_left_out_in_turn():
    means = {r["left_out"]: r["mean"] for r in cohort([1, 2, 6]) if r["measure"] == "net_effect"}
    assert means == {None: 3, "a": 4, "b": 3.5, "c": 1.5}


@pytest.mark.parametrize(
    ("means", "opening", "caveat"),
    [
        ([0.3], "One animal cannot show", "p = 0.01"),
        ([0.1, 0.11, 0.12, 0.13], "Probably, in these 4", "sign test cannot reach"),
        ([0.05, 0.1, 0.12, 0.15], "Probably", "includes 0 without b or c."),
        ([0.1, 0.11, 0.12, 0.13, 0.1], "Yes", "p = 0.0312"),
        ([0.1, -0.1, 0.2], "Not shown", "does not tell"),
        ([-0.1, -0.11, -0.12], "No:", "larger"),
    ],
)
def test_the_answer_claims_what_the_animals_allow(means, opening, caveat):
    assert answer(means).startswith(opening)
    assert caveat in answer(means)


def test_only_an_effect_beyond_the_shams_is_put_down_to_the_rewards():
    means = [0.1, 0.11, 0.12]
    assert "points to remapping toward the rewards" in answer(means)
    assert "does not tell" in answer(means, [0.01, -0.01, 0.02])
    assert "No sham" in answer(means, [None] * 3)
