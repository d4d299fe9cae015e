"""Agents' steps a second on one core, against a bare NumPy loop of the same arithmetic.

    python jobs/benchmarks/agents.py [whole] [shapes] [memory] [--seconds 60]

`whole` and `memory` time `tdray run --workers 0` from its start to its report. All times are CPU's.
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
import time
from bisect import bisect
from itertools import accumulate
from pathlib import Path

import numpy as np
from common import print_ratio

import tdray

JOB = Path(__file__).parents[1] / "agent.toml"
OPEN = {
    "arena": {"x": [0, 200], "y": [0, 200]},
    "task.starts": [[25, 25]],
    "task.rewards": [[150, 150]],
    "task.reward_width": 10,
    "features.width": 20,
}


def bare_numpy(count=64, axes=1, noise=0.0, steps=10_000):
    """Steps a second of one agent, with nothing checked and nothing recorded."""
    rng, moves = np.random.default_rng(0), np.vstack([-np.eye(axes), np.eye(axes)])
    if axes == 1:  # plain numbers, on which Python is faster than NumPy
        moves, c, start, site = [-1.0, 1.0], np.linspace(-1, 1, count), -0.75, 0.5
    else:
        c, start, site = rng.uniform(-1, 1, (2, count)), np.full((2, 1), -0.75), 0.5
        moves = moves[..., None]
    square = (lambda d: d * d) if axes == 1 else (lambda d: (d * d).sum(axis=0))
    number = float if axes == 1 else np.ndarray.item
    beyond = (lambda x: abs(x) > 1) if axes == 1 else (lambda x: abs(x).max() > 1)
    s, a = np.full(count, 0.1 * axes), np.full(count, 0.5)
    w, big_w = np.zeros(count), np.zeros((2 * axes, count))
    x, u, total, t = start, 0.0, 0.0, 0
    began = time.process_time()
    for draw in rng.random(steps).tolist():
        d, inverse, peak = x - c, 1 / (s * s), a * a
        z = square(d) * inverse
        phi = peak * np.exp(-0.5 * z)
        odds = list(map(math.exp, big_w.dot(phi).tolist()))
        *below, whole = accumulate(odds)
        action = bisect(below, draw * whole)
        u = u + 0.2 * (0.1 * moves[action] - u)
        if beyond(ahead := x + u):
            ahead, u = x, 0.0
        r = math.exp(-200 * number(square(ahead - site)))
        delta = r + float(w.dot(0.9 * peak * np.exp(-0.5 * square(ahead - c) * inverse) - phi))
        e = np.array([(n == action) - own / whole for n, own in enumerate(odds)])
        k = 1e-4 * delta * phi * (w + e.dot(big_w))
        c += k * d * inverse
        s += k * z / s
        a += 2 * k / a
        credit = 0.01 * delta * phi
        w += credit
        big_w += e[:, None] * credit
        if noise:
            drawn = rng.normal(0, noise, (axes + 2, count))
            c += drawn[0] if axes == 1 else drawn[:2]
            s += drawn[-2]
            a += drawn[-1]
        x, total, t = ahead, total + r, t + 1
        if total >= 5 or t == 100:
            x, u, total, t = start, 0.0, 0.0, 0
    return steps / (time.process_time() - began)


def baseline(*shape):
    return max(bare_numpy(*shape, steps=5000) for _ in range(3))


def command(*changes):
    """The steps, CPU seconds and peak bytes of one `tdray run`."""
    with tempfile.TemporaryDirectory() as out:
        words = [sys.executable, "-m", "tdray", "run", JOB, "--out", out, "--workers=0", "--quiet"]
        child = subprocess.Popen(
            [*words, *(f"--set={each}" for each in changes)], stdout=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            sys.exit(f"the job with {changes} failed")
        [(steps,)] = tdray.open_results(out).rows("select sum(steps) from agents")[1]
    return steps, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024


def whole(seconds):
    for agents, trials, noise in ((1000, 200, 0), (100, 1200, 5e-4), (1, 250_000, 0)):
        trials = round(trials * seconds)
        steps, taken, peak = command(
            f"seeds={agents}", f"agent.trials={trials}", f"agent.noise={noise}"
        )
        label = f"{agents:,} x {trials:,} trials, noise {noise}, {taken:.0f} s, {peak / 1e9:.2f} GB"
        print_ratio(label, steps / taken, baseline(64, 1, noise), "steps/s", "NumPy")


def shapes(_seconds):
    """Through `tdray.act`, once it has compiled."""
    for axes in (1, 2):
        for count in (16, 64, 256, 1024):
            for noise in (0, 5e-4):
                changes = {"features.count": count} | (OPEN if axes == 2 else {})
                job = tdray.load_job(JOB, changes).model_dump(exclude_unset=True)
                keys = {"arena": job["arena"], "noise": noise, "record": 0}
                tdray.act(job["task"], job["features"], trials=1, **keys)
                began = time.process_time()
                acted = tdray.act(
                    job["task"], job["features"], trials=2**20 // (count + 64), **keys
                )
                rate = (
                    acted.steps[0, 0]
                    @ np.diff(acted.trials, prepend=0)
                    / (time.process_time() - began)
                )
                label = f"{axes}-D, {count:,} fields, noise {noise}"
                print_ratio(label, rate, baseline(count, axes, noise), "steps/s", "NumPy")


def memory(_seconds):
    _, taken, peak = command("seeds=1", "agent.trials=250000", "features.count=1024", "block=1")
    print(f"250,000 trials of 1,024 fields, a row for each: {peak / 1e9:.2f} GB, {taken:.0f} s")


def main():
    parts = {part.__name__: part for part in (whole, shapes, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="by default all")
    parser.add_argument("--seconds", type=float, default=60, help="roughly, of each whole job")
    options = parser.parse_args()
    for name in options.parts or parts:
        parts[name](options.seconds)


if __name__ == "__main__":
    main()
