import numpy as np
import pyarrow as pa
import pytest

from tdray.results.columns import REAL, TEXT, WHOLE, table

TABLE = table("t", "", name=TEXT, step=WHOLE, value=REAL, point=pa.list_(pa.float32()))


def test_columns_broadcast_and_give_the_rows_that_a_list_gives():
    names, values = np.array([["a"], ["b"]]), np.arange(6.0).reshape(2, 3)
    points = np.arange(6.0).reshape(3, 2)
    rows = [
        {"name": names[i, 0], "step": j, "value": values[i, j], "point": points[j].tolist()}
        for i, j in np.ndindex(2, 3)
    ]
    built = TABLE.build({"name": names, "step": range(3), "value": values, "point": points})
    assert built.to_pylist() == rows
    assert built == TABLE.build(rows[:2], [], rows[2:])


@pytest.mark.parametrize("column", [list, np.array, np.float32, pa.array])
def test_what_is_not_finite_or_not_given_is_null(column):
    built = TABLE.build({"value": column([1.5, np.nan, np.inf, -np.inf])}, name="a")
    assert built["value"].to_pylist() == [1.5, None, None, None]
    assert built.to_pylist()[1] == {"name": "a", "step": None, "value": None, "point": None}


def test_lone_values_are_one_row_and_empty_columns_none():
    assert len(TABLE.build({"name": "a", "value": np.float64(1)})) == 1
    assert len(TABLE.build({"value": np.empty(0)}, name="a")) == len(TABLE.build()) == 0


@pytest.mark.parametrize("part", [{"valu": 1}, [{"valu": 1}], {"step": [1, 2], "value": [1, 2, 3]}])
def test_an_unknown_column_and_unequal_lengths_are_refused(part):
    with pytest.raises(ValueError, match=r"valu|mismatch"):
        TABLE.build(part)
