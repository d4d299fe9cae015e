"""Whatever a file says about the time, the identity or the validity of a frame is used."""

import numpy as np
import pytest

from tdray.core.errors import InputError
from tdray.recordings.readers.epoch import EpochSettings
from tests.recordings.builders import BOX, rates, read, write_table
from tests.recordings.readers import formats
from tests.recordings.readers.formats import GUESSED, POSITION, RATE, SPIKES, TIME, X, Y

FRAME = np.arange(len(TIME))
SEEN = ~np.isnan(X)


@pytest.fixture(params=["text", "arrays"])
def path_of(request, tmp_path):
    """Reads positions from columns, which a table and a dict of arrays give alike."""

    def path_of(columns, /, **keys):
        if request.param == "text":
            rows = zip(*(np.asarray(each).tolist() for each in columns.values()), strict=True)
            columns = write_table(tmp_path / "position.csv", columns, rows)
        return EpochSettings.model_validate({"position": columns, **keys}).read(with_spikes=False)

    return path_of


def assert_clean(found, frames=slice(None)):
    np.testing.assert_allclose(found.time, TIME[frames], atol=1e-6)
    np.testing.assert_allclose(found.position, POSITION[frames])


@pytest.mark.parametrize(
    "names",
    [
        ("x", "y", "likelihood"),
        ("head.x", "head.y", "head.score"),
        ("nose_x", "nose_y", "nose_likelihood"),
        ("noseX", "noseY", "noseConfidence"),
        ("X center", "Y center", "Confidence"),
        ("Item1.Position.X", "Item1.Position.Y", "Item1.Confidence"),
    ],
)
def test_unsure_points_are_lost_by_default(names, path_of):
    columns = {"time": TIME, **dict(zip(names, GUESSED.T, strict=True)), "vel_x": X, "vel_y": X}
    assert_clean(path_of(columns))
    assert_clean(path_of(columns, columns={"x": names[0], "y": names[1]}))
    for keys in ({"min_confidence": 0.01}, {"columns": {"confidence": ""}}):
        np.testing.assert_array_equal(path_of(columns, **keys).position, GUESSED[:, :2])


def test_another_body_parts_confidence_is_not_used(path_of):
    columns = {"time": TIME, "a.x": X, "a.y": Y, "b.x": Y, "b.y": X, "b.likelihood": TIME * 0}
    assert_clean(path_of(columns, body_part="a"))
    with pytest.raises(InputError, match=r"could be any of \['a', 'b'\]; choose with body_part"):
        path_of(columns)
    with pytest.raises(InputError, match="has no 'c', which body_part names"):
        path_of(columns, body_part="c")


@pytest.mark.parametrize(("factor", "problem"), [(100, "reaches 95"), (0.5, "100% of its points")])
def test_a_confidence_that_the_default_does_not_suit_is_refused(factor, problem, path_of):
    columns = {"time": TIME, "x": GUESSED[:, 0], "y": GUESSED[:, 1], "conf": GUESSED[:, 2] * factor}
    with pytest.raises(InputError, match=f"{problem}.*set min_confidence"):
        path_of(columns)
    assert_clean(path_of(columns, min_confidence=0.3 * factor))


@pytest.mark.parametrize("flag", [{"valid": SEEN}, {"is_tracked": SEEN * 1.0}, {"lost": ~SEEN * 1}])
def test_a_flag_loses_its_frames(flag, path_of):
    assert_clean(path_of({"time": TIME, "x": GUESSED[:, 0], "y": GUESSED[:, 1], **flag}))


@pytest.mark.parametrize("marker", [0, -1, 1023, -999, 65535])
def test_a_marker_that_the_path_leaps_to_is_a_lost_frame(marker):
    assert_clean(read(np.c_[TIME, np.nan_to_num(POSITION, nan=marker)], SPIKES))


def test_a_path_that_walks_through_the_origin_keeps_it():
    through = (POSITION - POSITION[100]).round()
    np.testing.assert_array_equal(read(np.c_[TIME, through], SPIKES).position, through)
    belt = (TIME * 20).round() % 180
    np.testing.assert_array_equal(read(np.c_[TIME, belt], SPIKES).position[:, 0], belt)


@pytest.mark.parametrize("name", ["frame", "frame_idx", "FrameID", "Frame Number"])
def test_omitted_frames_shift_nothing(name, path_of):
    assert_clean(path_of({name: FRAME[SEEN], "x": X[SEEN], "y": Y[SEEN]}, frame_rate=RATE), SEEN)


@pytest.mark.parametrize("name", ["Unnamed: 0", "index", "cam_frame", "camera_clock", "n"])
def test_a_column_of_another_name_that_skips_is_refused(name, path_of):
    assert_clean(path_of({name: FRAME + 1, "x": X, "y": Y}, frame_rate=RATE))
    columns = {name: FRAME[SEEN], "x": X[SEEN], "y": Y[SEEN]}
    with pytest.raises(InputError, match=f"its column '{name}' skips"):
        path_of(columns, frame_rate=RATE)
    assert_clean(path_of(columns, frame_rate=RATE, columns={"frame": name}), SEEN)
    assert len(path_of(columns, frame_rate=RATE, columns={"frame": ""}).time) == SEEN.sum()


@pytest.mark.parametrize(
    ("name", "key"), [("track", "individual"), ("node", "body_part"), ("session", "segment")]
)
def test_rows_of_two_paths_are_never_mixed(name, key, path_of):
    both = np.r_[POSITION, POSITION[::-1]].T
    columns = {
        name: np.repeat(["a", "b"], len(X)),
        "time": np.tile(TIME, 2),
        "x": both[0],
        "y": both[1],
    }
    with pytest.raises(InputError, match=rf"column '{name}' holds \['a', 'b'\]; set `{key}`"):
        path_of(columns)
    with pytest.raises(InputError, match=f"has no {key} 'c'"):
        path_of(columns, **{key: "c"})
    assert_clean(path_of(columns, **{key: "a"}))


def test_the_pieces_of_one_animals_path_are_joined(path_of):
    late = TIME > 20
    rows = {"track": np.where(late, "b", "a"), "time": TIME, "x": X, "y": Y}
    wide = {"time": TIME}
    for name, piece in (("a", ~late), ("b", late), ("c", SEEN)):
        wide |= {f"{name}/head.x": np.where(piece, X, np.nan), f"{name}/head.y": Y}
    for columns in (rows, wide):
        assert_clean(path_of(columns, individual=["a", "b"]))
        with pytest.raises(InputError, match="set `individual`"):
            path_of(columns)
    with pytest.raises(InputError, match="seen together"):
        path_of(wide, individual=["a", "c"])


def test_the_floor_is_x_and_y_only_if_z_is_flat(path_of):
    height = 5 + np.sin(TIME)
    assert_clean(path_of({"time": TIME, "x": X, "y": Y, "z": height}))
    upright = {"time": TIME, "x": X, "y": height, "z": Y}
    with pytest.raises(InputError, match=r'set `plane` .* looks like "xz"'):
        path_of(upright)
    assert_clean(path_of(upright, plane="xz"))
    assert_clean(path_of(upright, columns={"x": "x", "y": "z"}))
    assert_clean(read({"time": TIME, "position": np.c_[height, X, Y]}, SPIKES, plane="yz"))
    assert_clean(read(np.c_[X, height, Y], SPIKES, plane="xz", frame_rate=RATE))


def test_each_axis_has_its_scale_and_may_be_flipped(path_of):
    columns = {"time": TIME, "x": X * 2, "y": (150 - Y) * 4}
    assert_clean(path_of(columns, position_scale=[0.5, -0.25], position_offset=[0, 150]))
    for scale in (-1, [1, 0]):
        with pytest.raises(ValueError, match="position_scale"):
            path_of(columns, position_scale=scale)


def test_x_alone_is_read_and_an_open_field_refuses_it(path_of):
    for found in (
        path_of({"time": TIME, "x": X}),
        path_of({"time": TIME, "position": X}),
        path_of({"time": TIME, "x": X, "y": Y}, columns={"y": ""}),
        read(X, SPIKES, frame_rate=RATE),
    ):
        np.testing.assert_array_equal(found.position, X[:, None])
    with pytest.raises(InputError, match="has x alone"):
        rates(found)


START = np.datetime64("2024-03-31T00:59:50", "us")


def dates(seconds):
    return START + np.rint(seconds * 1e6).astype("timedelta64[us]")


@pytest.mark.parametrize(
    "written",
    [
        lambda date: f"{date}0Z",
        lambda date: str(date).replace("T", " ").replace("-", "/"),
        # The clocks go forward.
        lambda date: (
            f"{date}+00:00"
            if date < dates(np.float64(10))
            else f"{date + np.timedelta64(1, 'h')}+01:00"
        ),
    ],
)
def test_dates_count_from_the_first_frame(written, path_of):
    assert_clean(path_of({"time": list(map(written, dates(TIME))), "x": X, "y": Y}))


def test_a_column_of_dates_is_the_time_whatever_its_name_or_place(path_of, tmp_path):
    written = dates(TIME).astype(str)
    assert_clean(path_of({"start": written[[0] * len(X)], "a.X": X, "a.Y": Y, "Item2": written}))
    (path := tmp_path / "bonsai.txt").write_text(
        "".join(f"{x} {y} {date} \n" for x, y, date in zip(X, Y, written, strict=True))
    )
    for columns in (None, {"time": 2}, {"x": 0, "y": 1}, {"x": 0, "y": 1, "time": 2}):
        assert_clean(read(path, SPIKES, columns=columns))


def test_spikes_with_dates_or_unix_times_share_the_frames_origin():
    frames, train = {"time": dates(TIME), "position": POSITION}, SPIKES["2"]
    unix = (START - np.datetime64(0, "s")) / np.timedelta64(1, "s") + train
    for times in (train, dates(train), unix):
        found = read(frames, {"time": times, "cell": np.full(len(train), 2)})
        np.testing.assert_allclose(found.spikes["2"], train, atol=1e-6)


def test_an_offset_moves_the_frames_and_the_window_is_on_the_cells_clock():
    frames = np.c_[TIME + 36_000, POSITION]
    with pytest.raises(InputError, match=r"Set time_offset .* -36000"):
        read(frames, SPIKES)
    assert_clean(read(frames, SPIKES, time_offset=-36_000, window=[4.99, 99]), TIME > 4.99)


def test_a_file_of_times_is_matched_by_frame_number_or_refused(path_of):
    uneven = TIME + 0.005 * np.sin(FRAME)
    columns = {"frame_idx": FRAME[SEEN], "x": X[SEEN], "y": Y[SEEN]}
    np.testing.assert_array_equal(path_of(columns, frame_times=uneven).time, uneven[SEEN])
    with pytest.raises(InputError, match="has no time for frame 1499"):
        path_of(columns, frame_times=uneven[:-1])
    with pytest.raises(InputError, match="has 1,500 times for the 1,499 frames"):
        path_of({"frame": FRAME[:-1], "x": X[:-1], "y": Y[:-1]}, frame_times=uneven)


def test_centimetres_a_little_past_the_walls_are_not_called_pixels():
    hugging = 75 + 77 * np.sin(np.outer(TIME, [0.5, 0.31]))
    with pytest.raises(InputError, match=r"a little wider than the arena; widen"):
        rates(read(np.c_[TIME, hugging], SPIKES), BOX)


def test_sleaps_own_project_file_is_called_binary(tmp_path):
    with formats.h5py.File(tmp_path / "labels.slp", "w") as file:
        file["pred_points"] = [0]
    with pytest.raises(InputError, match="SLEAP project, a binary format"):
        read(tmp_path / "labels.slp", SPIKES)


def test_a_third_column_that_may_be_a_confidence_is_not_ignored():
    given = {"time": TIME, "position": GUESSED}
    with pytest.raises(InputError, match="may be a confidence"):
        read(given, SPIKES)
    assert_clean(read(given, SPIKES, columns={"x": 0, "y": 1, "confidence": 2}))


@pytest.mark.parametrize("title", ["sep=,\n", "Rat 7,,,\n\n"])
def test_deeplabcuts_header_is_found_under_a_title(title, tmp_path):
    files = formats.deeplabcut(tmp_path)
    files["position"].write_text(title + files["position"].read_text())
    assert_clean(read(**files))


def test_a_datasets_unit_is_not_ignored(tmp_path):
    with formats.h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["time"], file["xy"] = TIME, POSITION * 10
        file["xy"].attrs["units"] = "millimeters"
    with pytest.raises(InputError, match="positions are in mm"):
        read(path, SPIKES)
    assert_clean(read(path, SPIKES, position_scale=0.1))


@pytest.mark.parametrize("counter", [{}, {"frame": np.arange(SEEN.sum())}])
def test_real_times_are_not_ignored_for_a_frame_rate(counter, path_of):
    rows = counter | {"x": X[SEEN], "y": Y[SEEN]}
    assert_clean(path_of(rows | {"Item3": dates(TIME[SEEN]).astype(str)}, frame_rate=RATE), SEEN)
    for name in ("camera_time", "secs", "pts"):
        with pytest.raises(InputError, match=f"its column '{name}' skips"):
            path_of(rows | {name: TIME[SEEN]}, frame_rate=RATE)
    even = rows | {"secs": TIME[: SEEN.sum()]}
    with pytest.raises(InputError, match=r"rises by 0.0256 a frame, against frame_rate = 30"):
        path_of(even, frame_rate=30)
    distance = np.cumsum(np.random.default_rng(0).exponential(size=SEEN.sum()))
    assert len(path_of(even | {"run": distance}, frame_rate=RATE).time) == SEEN.sum()


def test_a_clock_that_skips_with_the_frame_numbers_agrees_with_them(path_of):
    rows = {"frame": FRAME[SEEN], "secs": TIME[SEEN], "x": X[SEEN], "y": Y[SEEN]}
    assert_clean(path_of(rows, frame_rate=RATE), SEEN)


def test_columns_without_names_are_known_by_which_one_rises():
    assert_clean(read(np.c_[POSITION, TIME], SPIKES))
    assert_clean(read(np.c_[FRAME, POSITION][SEEN], SPIKES, frame_rate=RATE), SEEN)


def test_a_flag_is_read_in_rs_spelling_and_an_unknown_word_is_refused(path_of):
    rows = {"time": TIME, "x": GUESSED[:, 0], "y": GUESSED[:, 1]}
    assert_clean(path_of(rows | {"tracked": np.where(SEEN, "T", "F")}))
    with pytest.raises(InputError, match=r"30[02]\]?: 'nope' in 'tracked' is neither"):
        path_of(rows | {"tracked": np.where(SEEN, "T", "nope")})


@pytest.mark.parametrize("first", [0, 5001])
def test_thousands_are_not_read_as_decimals(first, tmp_path):
    rows = [(f"{first + frame:,}", x, y) for frame, (x, y) in enumerate(POSITION)]
    with pytest.raises(InputError, match="thousands"):
        read(
            write_table(tmp_path / "a.csv", ["frame", "x", "y"], rows, ";"), SPIKES, frame_rate=RATE
        )


def test_a_mask_and_a_series_index_are_not_lost():
    assert_clean(
        read(np.ma.array(np.c_[TIME, GUESSED[:, :2]], mask=np.isnan(np.c_[TIME, POSITION])), SPIKES)
    )
    pandas = pytest.importorskip("pandas")
    x, y = (pandas.Series(axis, TIME).dropna() for axis in (X, Y))
    assert_clean(read({"x": x, "y": y}, SPIKES, frame_rate=RATE), SEEN)
    with pytest.raises(ValueError, match="same times"):
        read({"x": x, "y": y[1:]}, SPIKES)


def test_a_body_part_may_start_with_an_axis(path_of):
    assert_clean(path_of({"time": TIME, "X_led.x": X, "X_led.y": Y}, body_part="X_led"))
