import re
from pathlib import Path

import numpy as np
import pytest

from tdray.core.errors import InputError
from tdray.recordings.readers.columns import text
from tests.recordings.builders import read
from tests.recordings.readers import formats
from tests.recordings.readers.formats import POSITION, SPIKES, TIME


def each_line(change):
    return lambda given: "".join(change(line) + "\n" for line in given.splitlines())


def header(change):
    return lambda given: change(given[: given.index("\n")]) + given[given.index("\n") :]


def european(given):
    return given.replace(",", ";").replace(".", ",")


def blank_rows(given):
    lines = given.splitlines()
    empty = "," * lines[0].count(",")
    return "\n".join(
        ["", lines[0], "", *lines[1:9], empty, "  ", "# a note", *lines[9:], "", empty]
    )


VARIANTS = {
    "semicolons and decimal commas": european,
    "quoted decimal commas": each_line(lambda line: f'"{european(line)}"'.replace(";", '","')),
    "tabs": lambda given: given.replace(",", "\t"),
    "aligned with spaces": lambda given: given.replace(",,", ",NaN,NaN").replace(",", "   "),
    "spaces after commas": lambda given: given.replace(",", ", "),
    "byte-order mark": lambda given: "\ufeff" + given,
    "CRLF": lambda given: given.replace("\n", "\r\n"),
    "CR": lambda given: given.replace("\n", "\r"),
    "upper case": header(str.upper),
    "units": header(
        lambda line: line.replace("time", "Time (s)").replace("x,y", "X [cm],pos_y_cm")
    ),
    "row of units": header(lambda line: line + "\ns" + ",cm" * line.count(",")),
    "units with digits": lambda given: header(
        lambda line: line + "\ns" + ",cm²,m/s2"[: 4 + 5 * (line.count(",") - 1)]
    )(given),
    "dashes for units": header(lambda line: line + "\n-" + ",-" * line.count(",")),
    "commented header": header(lambda line: "# " + line),
    "another order": each_line(lambda line: ",".join(line.split(",")[::-1])),
    "blank rows": blank_rows,
    "title": lambda given: "2024-03-01, rat 7: time, x, y\n\n" + given,
    "NA": lambda given: given.replace(",,", ",NA,#N/A"),
    "trailing delimiter": lambda given: re.sub(r"(?m)^(\d.*)$", r"\1,", given),
    "index column": lambda given: re.sub(r"(?m)^(?=\d)", "1,", "," + given),
    "all at once": lambda given: "\ufeffsep=;\r\nRat 7;;\r\n" + european(blank_rows(given.upper())),
}


def changed(folder, change, only=("position", "spikes")):
    files = formats.csv(folder)
    for path in (Path(files[kind]) for kind in only):
        path.write_bytes(change(path.read_text()).encode())
    return files


@pytest.mark.parametrize("variant", VARIANTS)
def test_files_as_people_save_them_give_the_clean_recording(variant, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "CHUNK", 20_000)
    found = read(**changed(tmp_path, VARIANTS[variant]))
    np.testing.assert_array_equal(found.time, TIME)
    np.testing.assert_array_equal(found.position, POSITION)
    np.testing.assert_equal(found.spikes, SPIKES)


@pytest.mark.parametrize(
    ("kind", "line", "message"),
    [
        ("position", "9.9,abc,3", "'abc' is not a number"),
        ("position", "9.9,3", "has 2 values, not 3; is the file cut short"),
        ("position", "9.9,3,5,4,5", "has 5 values, not 3"),
        ("position", "01/02/2024 10:00:09,3,4", ".* is not a number; write dates as"),
        ("position", '"1,234.5",3,4', "'1,234.5' has a comma in a column with points"),
        ("spikes", "9.9,", "has no cell"),
        ("spikes", "inf,2", "has an infinite time"),
        ("spikes", "00:09.9,2", "'00:09.9' is not a number"),
    ],
)
def test_a_bad_row_is_named_by_its_line(kind, line, message, tmp_path, monkeypatch):
    def spoil(given):
        lines = blank_rows(given).split("\n")
        return "\n".join([*lines[:399], line, *lines[399:]])

    monkeypatch.setattr(text, "CHUNK", 3000)
    with pytest.raises(InputError, match=f"{kind}.csv, line 400: {message}"):
        read(**changed(tmp_path, spoil, [kind]))


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        ("a,b,c", {}, r"nothing is named 'x' among \['a', 'b', 'c'\]; set columns"),
        ("clock,x,y", {}, "has no times; set frame_rate.*columns"),
        ("time (ms),x,y", {}, "says that its times are in ms; set time_scale = 0.001"),
        ("time,x,y\nms,cm,cm", {}, "says that its times are in ms"),
        ("time,x_mm,y_mm", {}, "says that its positions are in mm; set position_scale = 0.1"),
        ("time,x (px),x (cm)", {}, r"x could be any of \['x \(px\)', 'x \(cm\)'\]"),
        ("time,x,y", {"columns": {"x": "nose_x"}}, "has no 'nose_x'"),
    ],
)
def test_an_unclear_header_is_refused(names, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(**changed(tmp_path, header(lambda _: names), ["position"]), **options)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16", "utf-16-le", "utf-16-be"])
def test_names_survive_any_usual_encoding(encoding, tmp_path):
    rows = "".join(f"{time};{'éè'[row % 2]}\r\n" for row, time in enumerate(SPIKES["2"]))
    (tmp_path / "spikes.csv").write_text(f"Water;22;°C\r\ntime;cell\r\n{rows}", encoding)
    found = read(np.c_[TIME, POSITION], tmp_path / "spikes.csv")
    np.testing.assert_equal(found.spikes, {"é": SPIKES["2"][::2], "è": SPIKES["2"][1::2]})


@pytest.mark.parametrize(("name", "maker"), [("trial.pos", r" \(Axona\)"), ("trial.csv", "")])
def test_a_binary_format_is_called_that(name, maker, tmp_path):
    records = np.arange(30_000, dtype=">i2") % 1024
    (tmp_path / name).write_bytes(b"sample_rate 25.0 hz\r\ndata_start" + records.tobytes())
    with pytest.raises(InputError, match=f"{name}: is a binary format{maker} that tdray does not"):
        read(tmp_path / name, SPIKES)


@pytest.mark.parametrize("above", ["", "Rat 7\n", "# written by a script\n", "0,1\n"])
@pytest.mark.parametrize("first", ["1,2", ",", "nan,nan"])
def test_a_file_without_names_keeps_its_first_row(above, first, tmp_path):
    (path := tmp_path / "xy.csv").write_text(f"{above}{first}\n5,4\n3,6\n")
    found = read(path, {"a": np.r_[0.05]}, frame_rate=25)
    np.testing.assert_array_equal(found.position[1:], [[5, 4], [3, 6]])


def test_a_columns_number_is_not_taken_for_a_name_in_a_header(tmp_path):
    (path := tmp_path / "spikes.csv").write_text("0,1,0.5\n2,1,1.2\n")
    columns = {"group": 0, "cell": 1, "spike_time": 2}
    found = read(np.c_[TIME, POSITION], path, columns=columns)
    np.testing.assert_equal(found.spikes, {"T0C1": [0.5], "T2C1": [1.2]})


def test_frame_numbers_keep_their_gaps(tmp_path):
    (path := tmp_path / "frames.csv").write_text("frame,x,y\n0,1,1\n1,2,2\n2,3,3\n50,4,4\n")
    assert read(path, {"a": np.r_[0.1]}, frame_rate=25).time.tolist() == [0, 0.04, 0.08, 2]
