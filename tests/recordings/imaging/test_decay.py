import numpy as np
import pytest
from scipy.signal import lfilter

from tdray.recordings.frames import clean
from tdray.recordings.imaging.background import without_background
from tdray.recordings.imaging.decay import measured_decays
from tdray.recordings.movement import Movement
from tdray.recordings.movement_gain import MovementGain
from tdray.recordings.rate_maps import correlation, map_sums, valid_bins
from tdray.recordings.settings import MapSettings
from tests.analysis.remapping import small
from tests.recordings.builders import BOX, bump, imaged, sweep

TIME = np.arange(9000) / 15
PATH = sweep(TIME)


def traces(values):
    return clean(imaged(TIME, PATH, TIME, values), BOX.geometry, MapSettings()).counts


def transients(decay, seed=0, noise=0.2):
    rng = np.random.default_rng(seed)
    rate = np.column_stack([0.2 + 8 * bump(PATH, rng.uniform(0, 150, 2)) for _ in range(10)])
    keep = np.exp(-1 / 15 / decay) if decay else 0
    return lfilter([1.0], [1, -keep], rng.poisson(rate / 15), 0) + rng.normal(0, noise, rate.shape)


@pytest.mark.parametrize("decay", [0, 0.3, 0.8, 2])
def test_the_decay_is_measured_at_any_gain_and_offset(decay):
    values = transients(decay)
    [found] = measured_decays([traces(values)])
    assert found == pytest.approx(decay, rel=0.2)
    assert measured_decays([traces(values * np.arange(1, 11) + 300)]) == pytest.approx(
        [found], abs=0.011
    )


def test_epochs_share_a_decay_unless_they_differ():
    slow, other, events = traces(transients(1)), traces(transients(1, 1)), traces(transients(0))
    assert len(set(measured_decays([slow, other]))) == 1
    assert measured_decays([slow, events]) == pytest.approx([1, 0], rel=0.2)
    noise = np.random.default_rng(0).normal(size=(len(TIME), 5))
    assert measured_decays([traces(noise + bump(PATH, (70, 70))[:, None])]) == [0]


def test_deconvolution_gives_back_the_drive():
    drive = 2 + np.sin(TIME)
    steady = 2 + (np.sin(TIME) - 1.5 * np.cos(TIME)) / (1 + 1.5**2)  # of y + 1.5 y' = drive
    found = 15 * traces(steady[:, None]).deconvolved(1.5)[1:-1, 0]
    assert np.ptp(found - drive[1:-1]) < 0.005


def test_drift_and_light_that_comes_with_running_leave_the_field_and_its_gain():
    frames = small.epochs(pre_duration=900)["pre"]
    kept, speed = frames.kept, np.zeros(len(frames.time))
    speed[kept] = np.log(np.maximum(Movement.of(frames).speed, 3) / 15)
    field = bump(frames.position_at(frames.time), (60, 90), 15)
    noise = np.random.default_rng(0).normal(0, 0.3, len(field))
    level = field * np.exp(0.5 * speed) + 50 - frames.time / 900 + 0.7 * speed + noise
    level[3000:4000] = np.nan
    counts = (level * frames.duration)[:, None].astype(np.float32)
    cleaned = without_background(small.with_counts(frames, counts, unit="a.u."))
    valid = valid_bins(frames)
    truth = (field * np.exp(0.5 * speed) * frames.duration)[:, None]
    found, true = (map_sums(f).rates(valid) for f in (cleaned, small.with_counts(frames, truth)))
    assert correlation(found, true) > 0.97
    assert abs(np.median(found)) < 0.05
    gain = MovementGain([cleaned]).at(0, np.flatnonzero(kept))[:, 0]
    assert np.polyfit(speed[kept], np.log(gain), 1)[0] == pytest.approx(0.5, abs=0.12)
