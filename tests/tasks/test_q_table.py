from pathlib import Path

import numpy as np
import pytest

from tdray.errors import InputError
from tdray.inputs import Input
from tdray.tasks.q_table import read_q_table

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
