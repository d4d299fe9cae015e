"""Synthetic paths and cells whose right maps are known without the code under test."""

import numpy as np

from tdray.recordings.behaviour import move_weights
from tdray.recordings.frames import clean
from tdray.recordings.rate_maps import map_sums
from tdray.recordings.readers.epoch import EpochSettings
from tdray.recordings.recording import Activity, Recording
from tdray.recordings.settings import MapSettings
from tdray.tasks.arena import Arena

BOX = Arena(x=(0, 150), y=(0, 150))


def sweep(time, low=(0, 0), high=(150, 150)):
    """A billiard ball's path, at about 35 cm/s in the whole box."""
    phase = np.outer(time, [0.2, 0.2 * (5**0.5 - 1) / 2]) + np.array([0.13, 0.41])
    return np.array(low) + np.abs(phase % 2 - 1) * (np.array(high) - low)


def regular(rate, time):
    """Evenly spaced spikes over the frames."""
    return np.arange(time[0] + 0.0013, time[-1], 1 / rate)


def field(time, position, centre, seed=0, width=8, peak=30):
    """Poisson spikes of one place field, each within a quarter frame of its frame."""
    rng, frame = np.random.default_rng(seed), np.median(np.diff(time))
    rate = peak * np.exp(-((position - centre) ** 2).sum(axis=1) / (2 * width**2))
    spikes = np.repeat(time, rng.poisson(rate * frame))
    return np.sort(spikes + frame * rng.uniform(-0.25, 0.25, len(spikes)))


def recording(time, position, **spikes):
    return Recording("made up", time, position, spikes)


def bump(position, centre, width=10):
    return np.exp(-((position - centre) ** 2).sum(axis=1) / (2 * width**2))


def imaged(time, position, samples, values, cells=None):
    cells = tuple(cells or map(str, range(values.shape[1])))
    activity = Activity(samples, np.asarray(values, np.float32), cells)
    return Recording("made up", time, position, {}, activity=activity)


def rates(recording, arena=BOX, **settings):
    """[bin, cell], NaN where not valid."""
    frames = clean(recording, arena.geometry, MapSettings(**settings))
    sums = map_sums(frames)
    valid = sums.valid(frames)
    result = np.full(sums.spikes.shape, np.nan)
    result[valid] = sums.rates(valid)
    return result


def evidence(recording, estimator, arena=BOX, **settings):
    return move_weights(
        clean(recording, arena.geometry, MapSettings(estimator=estimator, **settings))
    )


def read(position, spikes=None, **options):
    return EpochSettings.model_validate({"position": position, "spikes": spikes, **options}).read()


def write_table(path, header, rows, delimiter=","):
    lines = [header, *(["" if value != value else value for value in row] for row in rows)]
    path.write_text("".join(delimiter.join(map(str, line)) + "\n" for line in lines))
    return path


def write_epoch(folder, recording):
    """Plain CSV files, and the settings that name them."""
    folder.mkdir(exist_ok=True)
    frames = np.column_stack([recording.time, recording.position]).tolist()
    spikes = [(t, cell) for cell, train in recording.spikes.items() for t in train.tolist()]
    return {
        "position": str(write_table(folder / "position.csv", ["time", "x", "y"], frames)),
        "spikes": str(write_table(folder / "spikes.csv", ["time", "cell"], spikes)),
    }
