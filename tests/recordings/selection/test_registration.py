import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.io import savemat

from tdray.core.errors import InputError
from tdray.recordings.selection.registration import Registration
from tdray.recordings.selection.roster import Roster
from tests.recordings.builders import imaged, recording

TIME = np.arange(3.0)
PATH = np.zeros((3, 2))


def epoch(cells):
    return imaged(TIME, PATH, TIME, np.zeros((3, len(cells))), cells=cells)


EPOCHS = {"pre": epoch("012"), "post": epoch("0123")}
CELLREG = np.array([[1.0, 3], [2, 0], [3, 1], [0, 2], [0, 4]])
PAIRS = {("0", "2"), ("2", "0")}


def pairs(given, epochs=EPOCHS):
    pre, post = Registration.model_validate(given).ids(epochs).values()
    return {(pre[name], post[name]) for name in pre.keys() & post.keys()}


@pytest.fixture
def text(tmp_path):
    def written(content, name="cells.csv"):
        (tmp_path / name).write_text(content)
        return tmp_path / name

    return written


def test_every_tool_gives_the_same_pairs(tmp_path, text):
    struct = {"cell_to_index_map": CELLREG, "cell_scores": np.ones(5)}
    savemat(tmp_path / "r.mat", {"cell_registered_struct": struct})
    np.save(tmp_path / "assignments.npy", np.where(CELLREG, CELLREG - 1, np.nan))
    clusters = {"labels_bySession": [[4, -1, 7], [0], [7, -1, 4, 0]]}
    for given in (
        tmp_path / "r.mat",
        tmp_path / "assignments.npy",
        {"file": CELLREG, "format": "cellreg"},
        {"file": text("1,3\n2,0\n3,1\n0,2\n0,4\n", "bare.csv"), "format": "cellreg"},
        {"file": text(json.dumps(clusters), "c.json"), "columns": {"pre": 0, "post": 2}},
        text("cell,Post,pre,note\nx,2.0,0,\ny,,1,faint\nz,0,2,\nw,3,-1,\n"),
        {
            "file": text("d1;d4;d8\n0;1;2\n2;;0\n", "days.csv"),
            "columns": {"pre": "d1", "post": "d8"},
        },
        {"file": text("pre,post\n1,3\n3,1\n,2\n", "one.csv"), "first": 1},
        {"pre": [0, 2, np.nan], "post": [2, 0, 1]},
    ):
        assert pairs(given) == PAIRS, given


def test_a_tool_may_have_counted_only_the_cells_that_are_not_noise():
    epochs = EPOCHS | {"pre": replace(epoch("0123"), labels={"1": "noise"})}
    assert pairs({"file": CELLREG, "format": "cellreg"}, epochs) == {("0", "2"), ("3", "0")}


@pytest.mark.parametrize(
    ("content", "keys", "message"),
    [
        ("pre,post\n1,3\n2,0\n3,1\n0,2\n0,4\n", {}, "pre: cell '0' is listed 2 times.*first = 1"),
        ("pre,post\n1,3\n3,1\n", {}, "pre, row 2: the epoch has no cell '3'"),
        ("pre,post\n1,3\n2,3\n", {"first": 0}, "post: cell '3' is listed 2 times"),
        ("cell,pre,post\na,1,3\na,2,2\n", {}, "cell 'a' is listed 2 times"),
        ("cell,pre,post\na,1,3\n,2,2\n", {}, "row 2: has no cell"),
        ("day1,day8\n1,3\n", {}, "has no column 'pre'.*columns"),
        ("pre,post\n1,3\n2,1\n", {}, "lists cell 0 in no epoch.*first = 1"),
        ("pre,post\n4,3\n", {"first": 1}, "lists cell 4, but the epoch has 3"),
        ("pre,post\n1,\n", {}, "post: no cell is registered"),
        ("pre,post\n1,3\n", {"columns": {"pots": "post"}}, "did you mean 'post'"),
        ("pre,post\n1,2\n", {"columns": {"post": "pre"}}, "column 'pre' is listed 2 times"),
        ("1,2,3\n2,1,1\n3,3,2\n0,0,0\n", {}, "3 sessions for 2 epochs"),
        ("pre,post\n1,1\n2,4\n", {"format": "cellreg"}, "counts 2 cells, but the epoch has 3"),
        ("pre,post\n1.5,1\n", {"format": "cellreg"}, "'1.5' is not a cell's number"),
        ("pre,post\n1,1\n", {"format": "roicat"}, "not a whole ROICaT"),
    ],
)
def test_a_wrong_table_is_refused_by_name(text, content, keys, message):
    with pytest.raises(InputError, match=message):
        pairs({"file": text(content), **keys})


def test_a_registered_unit_without_spikes_is_silent(text):
    units = {name: recording(TIME, PATH, a=TIME, b=TIME) for name in EPOCHS}
    assert pairs(text("pre,post\na,b\nb,c\n"), units) == {("a", "b"), ("b", "c")}


def test_numbers_match_only_if_the_epochs_have_the_same_ones():
    assert Roster.by_id({"pre": epoch("027"), "post": epoch("027")}).matched_by == "row number"
    assert Roster.by_id({"pre": epoch("abc"), "post": epoch("abd")}).matched_by == "id"
    picked = replace(epoch("01"), activity=replace(epoch("01").activity, unchosen=("2",)))
    for pre, post in (
        EPOCHS.values(),
        (epoch("025"), epoch("023")),
        (epoch(["C000", "C001"]), epoch(["C000"])),
        (picked, epoch("01")),
    ):
        with pytest.raises(InputError, match=r"numbered afresh.*set `registration`"):
            Roster.by_id({"pre": pre, "post": post})
    assert pairs({"format": "ids"}, {"pre": epoch("025"), "post": epoch("023")}) == {
        ("0", "0"),
        ("2", "2"),
    }
