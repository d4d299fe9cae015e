from pathlib import Path

import numpy as np
import pytest

from tdray.core.errors import InputError
from tdray.core.inputs import Input
from tdray.tasks.q_table import read_policy_table, read_q_table

TABLE = np.arange(24.0).reshape(4, 2, 3)


@pytest.mark.parametrize("given", [TABLE, TABLE.reshape(8, 3), TABLE.astype(np.int16)])
def test_bins_may_be_one_axis_or_several(given):
    assert np.array_equal(read_q_table(Input(given, Path(), "policy"), (4, 2, 3)), TABLE)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (TABLE.transpose(1, 0, 2), r"q.npy: .* shape \(4, 2, 3\).* not \(2, 4, 3\)"),
        (TABLE.argmax(axis=2), r"3 actions, not \(4, 2\)"),
        (np.where(TABLE == 7, np.nan, TABLE), r"q.npy: entry \[1, 0, 1\] is nan"),
    ],
)
def test_a_wrong_table_is_named(tmp_path, given, message):
    np.save(tmp_path / "q.npy", given)
    with pytest.raises(InputError, match=message):
        read_q_table(Input("q.npy", tmp_path, "policy"), (4, 2, 3))


SHARES = np.array([[0.2, 0.3, 0.5], [0, 1, 0], [1 / 3, 1 / 3, 1 / 3], [0.6, 0.4, 0]])
WITH_EMPTY_ROW = SHARES * [[1], [1], [0], [1]]


def read_as(table, kind=None):
    return read_policy_table(Input(table, Path(), "policy"), (2, 2, 3), kind)


@pytest.mark.parametrize(
    ("table", "kind"),
    [
        (SHARES, None),
        (SHARES.astype(np.float16), None),
        (SHARES.round(2), "probabilities"),
        (WITH_EMPTY_ROW, "probabilities"),
    ],
)
def test_probabilities_are_known_by_their_sums_or_by_the_key(table, kind):
    entries, stochastic = read_as(table, kind)
    assert stochastic
    np.testing.assert_allclose(entries, SHARES, atol=1e-3)
    np.testing.assert_allclose(entries.sum(axis=1), 1, rtol=1e-15)


@pytest.mark.parametrize(
    ("table", "kind"),
    [
        (SHARES, "q_values"),
        (WITH_EMPTY_ROW * [[1], [2], [1], [0.1]], None),
        (2 * SHARES - 1 / 3, None),  # its rows sum to 1, but through negative entries
        (np.eye(4, 3), None),
        (np.zeros((4, 3)), None),
    ],
)
def test_other_tables_stay_action_values(table, kind):
    entries, stochastic = read_as(table, kind)
    assert not stochastic
    np.testing.assert_array_equal(entries, table)


@pytest.mark.parametrize(
    ("table", "kind", "message"),
    [
        (SHARES.round(2), None, r"row \[1, 0\] sums to 0.99; set task.policy_table"),
        (WITH_EMPTY_ROW, None, r"row \[1, 0\] sums to 0; set task.policy_table"),
        (SHARES * [[1], [1], [1], [2]], None, r"row \[1, 1\] sums to 2; set task.policy_table"),
        (SHARES * 100, "probabilities", r"should hold probabilities, but row \[0, 0\] sums to 100"),
        (2 * SHARES - 1 / 3, "probabilities", r"row \[0, 1\] has a negative entry"),
    ],
)
def test_a_table_that_may_be_either_is_refused_by_row(table, kind, message):
    with pytest.raises(InputError, match=message):
        read_as(table, kind)
