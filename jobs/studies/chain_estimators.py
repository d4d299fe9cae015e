"""Held-out likelihood of the two behaviour-chain estimators on real paths and a synthetic one.

    python jobs/studies/chain_estimators.py DATA

DATA holds stensola2012-mec/ and alme2014-rat19251/. Blocks of 30 s are dealt to five folds in
turn; each fold's moves between bins are scored by the chain of the other four.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from tdray.geometry.open_field import MOVES
from tdray.recordings.behaviour import crossings, move_chances, move_weights
from tdray.recordings.frames import clean
from tdray.recordings.rate_maps import valid_bins
from tdray.recordings.readers.epoch import EpochSettings
from tdray.recordings.settings import MapSettings
from tdray.recordings.simulator.rat import CHEESEBOARD, Rat, simulate
from tdray.tasks.arena import Arena
from tdray.tasks.states import States

FOLDS, BLOCK = 5, 30.0
FLOOR = 0.01  # of an even choice is mixed in, so that no move is impossible
STRAIGHT = np.abs(MOVES).sum(axis=1) == 1


def paths(data):
    def read(half, **files):
        box = Arena(x=(-half, half), y=(-half, half))
        return EpochSettings.model_validate(files).read(with_spikes=False), box

    yield "Stensola", *read(75, position=data / "stensola2012-mec", position_scale=0.45)
    for name in ("familiar-1", "familiar-2", "novel-1"):
        yield f"Alme {name}", *read(50, position=data / "alme2014-rat19251" / name / "position.csv")
    yield "Synthetic goal runs", simulate(Rat(cells=1), 0).epochs["post"], CHEESEBOARD


def held_out_gain(frames, moves=True):
    """Bits a move over an even choice among the possible `moves`, a mask of MOVES."""
    states = States.of(frames.geometry, valid_bins(frames))
    fold = (frames.time - frames.time[0]) // BLOCK % FOLDS
    even = move_chances(np.zeros((len(frames.geometry.inside), 8)), states)
    gain = count = 0
    for held in range(FOLDS):
        chances = move_chances(move_weights(frames, fold != held), states)
        fitted, blind = ((1 - FLOOR) * chances + FLOOR * even) * moves, even * moves
        seen = crossings(frames, fold == held)[states.bins] * (blind > 0)
        state, move = seen.nonzero()
        odds = fitted[state, move] / fitted.sum(axis=1)[state]
        odds /= blind[state, move] / blind.sum(axis=1)[state]
        gain, count = gain + seen[state, move] @ np.log2(odds), count + seen.sum()
    return gain / count


def main(data):
    print("| Path | chain_sigma | all: crossings | triweight | straight: crossings | triweight |")
    for name, recording, arena in paths(data):
        frames = clean(recording, arena.geometry, MapSettings())
        for sigma in (1, 2, 3, 4):
            gains = [
                held_out_gain(
                    replace(frames, settings=MapSettings(estimator=estimator, chain_sigma=sigma)),
                    moves,
                )
                for moves in (True, STRAIGHT)
                for estimator in ("crossings", "triweight")
            ]
            print(f"| {name} | {sigma} | " + " | ".join(f"{gain:.3f}" for gain in gains) + " |")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
