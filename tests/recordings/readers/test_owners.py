"""The recording as each format's own library writes it. A test skips where that one is absent."""

import numpy as np
import pytest

import tdray
from tdray.recordings.readers.epoch import EpochSettings
from tests.recordings.builders import rates, read
from tests.recordings.readers import formats
from tests.recordings.readers.formats import CLEAN, POSE_KEYS, POSES, POSITION, SPIKES, TIME

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]
FRAMES = np.column_stack([TIME, POSITION])
QUALITY = ["good", "noise", "mua"]
LABELS = dict(zip(SPIKES, QUALITY, strict=True))


def assert_clean(found):
    assert found.spikes.keys() == SPIKES.keys()
    np.testing.assert_allclose(rates(found), rates(CLEAN), rtol=1e-5, atol=1e-9)


def test_pynapples_objects_and_files(tmp_path):
    nap = pytest.importorskip("pynapple")
    path = nap.TsdFrame(TIME, POSITION[:, ::-1], columns=["y", "x"])
    trains = {int(cell): nap.Ts(train) for cell, train in SPIKES.items()}
    group = nap.TsGroup(trains, metadata={"quality": QUALITY})
    for spikes in (group, trains, group.to_tsd()):
        assert_clean(read(path, spikes))
    assert read(path, group).labels == LABELS
    assert_clean(read(nap.TsdFrame(TIME, POSITION), group))
    np.testing.assert_array_equal(read(path["x"], group).position, POSITION[:, :1])

    part = nap.IntervalSet([2, 20], [5, 30])
    restricted, windowed = read(path, group.restrict(part)), read(path, group, window=part)
    np.testing.assert_array_equal(
        restricted.time[~np.isnan(restricted.position[:, 0])], windowed.time
    )

    arena = {"x": [0, 150], "y": [0, 150], "open": True}
    called = tdray.rate_maps({"position": path, "spikes": group.restrict(part)}, arena=arena)
    assert (called.cells, called.occupancy.sum() < 13) == (("2", "10"), True)
    apart = read({"x": path["x"], "y": path["y"]}, {k: v.restrict(part) for k, v in trains.items()})
    np.testing.assert_array_equal(apart.position, restricted.position)

    path.save(tmp_path / "path.npz")
    group.save(tmp_path / "group.npz")
    assert_clean(read(tmp_path / "path.npz", tmp_path / "group.npz", cells=list(SPIKES)))
    shipped = EpochSettings.model_validate({"position": path, "spikes": group}).spikes
    np.savez(tmp_path / "shipped.npz", **shipped.flat_arrays())
    assert read(path, tmp_path / "shipped.npz").labels == LABELS

    traces = nap.TsdFrame(TIME[::4], formats.COUNT_ROWS[::4] / 2, columns=["a", "b", "c"])
    traces.save(tmp_path / "traces.npz")
    for given in (traces, tmp_path / "traces.npz"):
        found = read(path, activity=given).activity
        assert found.cells == ("a", "b", "c")
        np.testing.assert_array_equal(found.values, traces.values)


@pytest.mark.parametrize("layout", ["matlab", "standard", "sleap", "points", "instances"])
def test_sleap_ios_exports(layout, tmp_path):
    sio = pytest.importorskip("sleap_io")
    skeleton, tracks = sio.Skeleton(["head", "tail"]), [sio.Track("rat"), sio.Track("other")]
    video = sio.Video("synthetic.mp4", open_backend=False)

    def instance(track, frame):
        points = np.array([POSES[track.name, node][frame] for node in skeleton.node_names])
        return sio.PredictedInstance.from_numpy(
            points[:, :2], skeleton, point_scores=points[:, 2], score=0.9, track=track
        )

    frames = [
        sio.LabeledFrame(video, frame, [instance(track, frame) for track in tracks])
        for frame in range(len(TIME))
        if not 302 <= frame < 318
    ]
    if layout in ("matlab", "standard"):
        sio.save_analysis_h5(sio.Labels(frames), path := tmp_path / "a.h5", preset=layout)
    else:
        sio.save_csv(sio.Labels(frames), path := tmp_path / "a.csv", format=layout)
    assert_clean(read(path, SPIKES, **POSE_KEYS))


def test_deeplabcuts_frames_as_pandas_writes_them(tmp_path):
    pd = pytest.importorskip("pandas")
    pytest.importorskip("tables")
    levels = [("net", *pose, axis) for pose in POSES for axis in ("x", "y", "likelihood")]
    names = ["scorer", "individuals", "bodyparts", "coords"]
    several = pd.DataFrame(
        np.hstack(list(POSES.values())), columns=pd.MultiIndex.from_tuples(levels, names=names)
    )
    one = several.xs("rat", axis=1, level="individuals")
    for poses, keys in ((several, POSE_KEYS), (one, POSE_KEYS | {"individual": None})):
        poses.to_csv(tmp_path / "a.csv")
        poses.to_hdf(tmp_path / "a.h5", key="df_with_missing", format="table", mode="w")
        for given in (poses, tmp_path / "a.csv", tmp_path / "a.h5"):
            assert_clean(read(given, SPIKES, **keys))


def test_spikeinterfaces_sortings_and_its_export_to_phy(tmp_path):
    si = pytest.importorskip("spikeinterface.core")
    exporters = pytest.importorskip("spikeinterface.exporters")
    samples = {int(cell): np.rint(train * 30_000).astype(int) for cell, train in SPIKES.items()}
    sorting = si.NumpySorting.from_unit_dict(samples, 30_000)
    sorting.set_property("quality", QUALITY)
    sorting.save(folder=tmp_path / "saved")
    si.NpzSortingExtractor.write_sorting(sorting, tmp_path / "sorting.npz")
    voltages = si.generate_recording(num_channels=2, sampling_frequency=30_000, durations=[39])
    analyzer = si.create_sorting_analyzer(
        sorting, voltages, "binary_folder", tmp_path / "analyzer", sparse=False
    )
    for name in ("saved", "saved/spikes.npy", "analyzer", "sorting.npz"):
        assert_clean(found := read(FRAMES, tmp_path / name))
        assert found.labels == ({} if name.endswith("npz") else LABELS)

    analyzer.compute(["random_spikes", "templates"])
    exporters.export_to_phy(
        analyzer,
        tmp_path / "phy",
        compute_pc_features=False,
        compute_amplitudes=False,
        copy_binary=False,
    )
    assert_clean(read(FRAMES, tmp_path / "phy"))
    for found in (
        read(FRAMES, tmp_path / "phy", columns={"cell": "cluster_id"}),
        read(FRAMES, sorting.to_spike_vector(), sampling_rate=30_000),
    ):
        np.testing.assert_allclose(rates(found), rates(CLEAN), rtol=1e-5, atol=1e-9)


def test_matlabs_version_73_as_hdf5storage_writes_it(tmp_path):
    storage = pytest.importorskip("hdf5storage")
    spikes = {"times": np.array(list(SPIKES.values()), object), "UID": np.array([2.0, 3, 10])}
    spikes["labels"] = np.array(QUALITY, object)
    variables = {"behavior": {"timestamps": TIME, "position": POSITION}, "spikes": spikes}
    storage.savemat(str(tmp_path / "session.mat"), variables, store_python_metadata=False)
    assert_clean(found := read(tmp_path / "session.mat"))
    assert found.labels == LABELS


def test_a_saved_frame_that_marks_non_cells_is_refused_until_the_cells_are_named(tmp_path):
    nap = pytest.importorskip("pynapple")
    values = np.random.default_rng(0).random((len(TIME), 3))
    traces = nap.TsdFrame(TIME, values, metadata={"iscell": [1, 0, 1]})
    frames, file = np.column_stack([TIME, POSITION]), tmp_path / "traces.npz"
    assert read(frames, activity=traces).labels == {"0": "good", "1": "noise", "2": "good"}
    traces.save(file)
    with pytest.raises(tdray.InputError, match=r"iscell.*`cells`"):
        read(frames, activity=file)
    assert read(frames, activity=file, cells=[0, 2]).activity.cells == ("0", "2")
