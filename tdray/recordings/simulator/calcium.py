"""What a microscope would make of the simulated spikes."""

from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import ConfigDict, Field
from scipy.signal import lfilter

from tdray.core.arrays import Floats
from tdray.core.settings import Settings
from tdray.recordings.recording import Activity, Recording
from tdray.recordings.simulator.path import FRAME, Run, slow_noise

UNITS = {"dff": "dF/F", "raw": "a.u.", "events": "a.u."}
TRANSIENT = 0.2  # dF/F of one spike
RAW_BASELINE = 500.0
NEUROPIL_SPEED = 20.0  # cm/s
BASELINE_MEMORY = 100.0  # s
SUBSTEPS = 4  # of a sample, on which spikes are placed


class Imaging(Settings):
    """The settings of the simulator that turn spikes into imaged activity."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    calcium: Literal["dff", "raw", "events"] | None = None
    """Image the cells, and give dff (dF/F), raw (fluorescence) or events in place of spikes."""
    imaging_rate: float = Field(default=30.0, ge=1, le=1000)
    """Imaging frames a second."""
    decay: float = Field(default=0.7, gt=0, le=5)
    """The seconds in which the indicator decays by e. Cells differ by about a fifth."""
    rise: float = Field(default=0.05, gt=0, le=1)
    """The time constant of the indicator's rise, in seconds."""
    saturation: float = Field(default=0.02, ge=0, le=1)
    """The indicator's response to one spike, as a share of its greatest."""
    detected: float = Field(default=1.0, gt=0, le=1)
    """The share of spikes that leave a trace. A small one gives sparse events."""
    imaging_noise: float = Field(default=0.5, ge=0, le=100)
    """The standard deviation of a sample's noise, in one spike's transients."""
    post_noise: float = Field(default=1.0, gt=0, le=100)
    """The noise after learning over that before."""
    day_gain: float = Field(default=0.3, ge=0, le=2)
    """The standard deviation of the log of a cell's brightness, drawn anew for each epoch."""
    bleaching: float = Field(default=0.2, ge=0, le=0.9)
    """The share of raw fluorescence that is lost over an epoch."""
    neuropil: float = Field(default=0.3, ge=0, le=100)
    """What running at 20 cm/s adds to a cell's fluorescence, in one spike's transients."""
    dropped_samples: float = Field(default=0.01, ge=0, le=0.5)
    """The share of imaging frames that are dropped."""


def cell_decays(rng: np.random.Generator, cells: int, settings: Imaging) -> Floats:
    """Return [cell]: each one's decay in seconds, which both epochs share."""
    return np.asarray(settings.decay * rng.lognormal(0, 0.2, cells))


def imaged(
    rng: np.random.Generator,
    recording: Recording,
    run: Run,
    decays: Floats,
    noise: float,
    settings: Imaging,
) -> Recording:
    """Return the `recording` with activity in place of its spikes, on the microscope's clock."""
    step, duration = 1 / settings.imaging_rate, FRAME * len(run.time)
    start, count = rng.uniform(0, 1), int((duration - 2) / step)
    time = start + step * (np.arange(count) + 0.5)
    running = np.interp(time, run.time, np.linalg.norm(run.velocity, axis=1)) / NEUROPIL_SPEED
    values = np.empty((count, len(decays)), np.float32)
    for cell, (train, decay) in enumerate(zip(recording.spikes.values(), decays, strict=True)):
        seen = train[rng.random(len(train)) < settings.detected]
        sizes = rng.lognormal(0, 0.3, len(seen))
        span = start, start + step * count
        spikes = np.histogram(seen, SUBSTEPS * count, span, weights=sizes)[0]
        jitter = noise * rng.standard_normal(count)
        if settings.calcium == "events":  # a deconvolution also makes small events out of noise
            trace = spikes.reshape(count, -1).sum(axis=1) + (jitter - 2 * noise).clip(0)
        else:
            trace = _indicator(spikes, step / SUBSTEPS, decay, settings)[SUBSTEPS // 2 :: SUBSTEPS]
            trace += settings.neuropil * rng.uniform(0.5, 1.5) * _decayed(running, step, decay)
            drift = 0.2 * slow_noise(rng, count, BASELINE_MEMORY / step) + rng.normal(0, 0.3)
            trace = TRANSIENT * (trace + jitter + drift)
        if settings.calcium == "raw":
            trace = RAW_BASELINE * (1 + trace) * (1 - settings.bleaching) ** (time / duration)
        values[:, cell] = trace * rng.lognormal(0, settings.day_gain)
    kept = rng.random(count) >= settings.dropped_samples
    unit = UNITS[settings.calcium or "dff"]
    activity = Activity(time[kept], values[kept], tuple(recording.spikes), unit)
    return replace(recording, spikes={}, activity=activity)


def _decayed(signal: Floats, step: float, seconds: float) -> Floats:
    """Return `signal` through an exponential filter of area 1."""
    keep = np.exp(-step / seconds)
    return np.asarray(lfilter([1 - keep], [1, -keep], signal))


def _indicator(spikes: Floats, step: float, decay: float, settings: Imaging) -> Floats:
    """Return the fluorescence, to which one spike adds about 1."""
    bound = _decayed(_decayed(spikes, step, decay), step, settings.rise) * decay / step
    return np.asarray(bound / (1 + settings.saturation * bound))
