from dataclasses import replace

import numpy as np
import pytest

from tdray.core.errors import InputError
from tdray.recordings.rate_maps import in_first_half
from tdray.recordings.recording import EmptyEpochError
from tdray.recordings.selection.roster import Roster
from tdray.recordings.selection.rules import chosen_frames, evenly_reaching, evenly_sampled
from tdray.recordings.settings import MapSettings
from tests.analysis.remapping import small
from tests.recordings.builders import field, imaged, recording, regular, sweep

TIME = np.arange(8000) * 0.04
PATH = sweep(TIME, (25, 25), (125, 125))
BOTH = ("pre", "post")
# Place cells that remap at random, and fire twice as fast after it. Half have a field in one epoch.
NULL = {"cells": 500, "grid_share": 0, "pull": 0, "remapping": 1, "gain": 2, "turnover": 0.5}


def chosen(epochs, compared=(), **rules):
    roster, maps = Roster.by_id(epochs), MapSettings(sigma=5, **rules)
    frames = chosen_frames(
        roster, lambda e: roster.frames(e, epochs[e], small.ARENA.geometry, maps), compared
    )
    return roster, frames


def test_each_rule_leaves_out_its_cells_and_their_spikes():
    noise = np.random.default_rng(0).uniform(0, 320, 600)
    spikes = {
        "field": field(TIME, PATH, (60, 60)),
        "fast": regular(40, TIME),
        "rare": noise[:9],
        "untuned": noise,
    }
    epochs = {"pre": recording(TIME, PATH, **spikes)}
    roster, frames = chosen(epochs, min_rate=0.1, max_rate=20, min_reliability=0.5)
    assert roster.left_out == {"fast": "rate", "rare": "rate", "untuned": "reliability"}
    assert frames["pre"].cells == ("field",)
    assert frames["pre"].tally["spikes_kept"] + frames["pre"].tally["spikes_slow"] == len(
        spikes["field"]
    )
    with pytest.raises(EmptyEpochError, match=r"no cell is left \(left out: 4 by mean rate\)"):
        chosen(epochs, min_rate=100)


@pytest.mark.parametrize(
    "rule", [{"min_rate": 1}, {"max_rate": 1.5}, {"min_reliability": 0.8}], ids=str
)
def test_a_rule_favours_neither_epoch_where_passing_in_either_would(rule):
    rat = small.rat(**NULL, pre_duration=300)
    sites = np.array(rat.rewards).T

    def lean(names):
        """How much more of their true firing the cells have near the rewards after than before."""
        pre, post = ([rat.truth[e][n].rate(*sites).diagonal().mean() for n in names] for e in BOTH)
        return np.mean(post) / NULL["gain"] - np.mean(pre)

    names = chosen(rat.epochs, BOTH, **rule)[0].names
    swapped = dict(zip(BOTH, reversed(rat.epochs.values()), strict=True))
    assert chosen(swapped, BOTH, **rule)[0].names == names
    assert 50 < len(names) < 450
    everyone, naive = lean(rat.epochs["pre"].cells), lean(chosen(rat.epochs, **rule)[0].names)
    assert abs(lean(names) - everyone) < 0.1 < abs(naive - everyone)


@pytest.mark.parametrize("seed", range(5))
def test_the_even_choice_lies_between_both_and_either(seed):
    values = np.random.default_rng(seed).normal([[0], [1]], 1, (2, 40))
    values[0, :3] = np.nan
    passes = values >= 0.5
    count = passes.sum(axis=1).min()
    best = {cell for own in values for cell in np.argsort(-own)[:count]}
    found = evenly_reaching(values, 0.5)
    assert set(np.flatnonzero(found)) == best
    assert (passes.all(axis=0) <= found).all()
    assert (found <= passes.any(axis=0)).all()
    assert not evenly_reaching(values, 9).any()


def test_evenly_sampled_epochs_spend_the_same_time_in_each_square():
    epochs, squares = list(small.epochs().values()), small.ARENA.geometry.rebinned(10)
    pre, post = (
        np.bincount(squares.bin_of(f.place[f.kept]), f.duration[f.kept], len(squares.centres))
        for f in evenly_sampled(epochs, [in_first_half(each) for each in epochs])
    )
    assert pre.sum() > 50
    np.testing.assert_allclose(pre, post, atol=0.06)


def test_a_label_in_one_epoch_serves_both():
    made = recording(TIME, PATH, **{cell: regular(1, TIME) for cell in "abcde"})
    epochs = {
        "pre": replace(made, labels={"a": "good", "b": "good", "c": "noise", "d": "good"}),
        "post": replace(made, labels={"a": "good", "b": "mua", "c": "good", "d": "noise"}),
    }

    def left_out(wanted=None, named=False):
        roster = Roster.by_id(epochs)
        roster.choose_by_label(epochs, wanted, named)
        assert all(
            own.keys() == set("abcde") - roster.left_out.keys() for own in roster.ids.values()
        )
        return roster.left_out

    assert left_out() == {"c": "noise", "d": "noise"}
    assert left_out(["good"]) == {"c": "noise", "d": "noise", "b": "label", "e": "label"}
    assert left_out(["good", "noise"]) == {"b": "label", "e": "label"}
    assert left_out(named=True) == {}
    with pytest.raises(InputError, match=r"known: \['good', 'mua', 'noise'\]"):
        left_out(["god"])


def test_a_cell_that_was_not_imaged_is_missing_and_not_silent():
    values = np.random.default_rng(0).random((len(TIME), 4))
    values[:, 2] = values[:4000, 3] = np.nan
    epochs = {
        "pre": imaged(TIME, PATH, TIME, values, cells="abcd"),
        "post": imaged(TIME, PATH, TIME, values[:, [0, 1, 1, 1]], cells="acde"),
    }
    frames = chosen(epochs)[1]
    assert (frames["pre"].cells, frames["post"].cells) == (tuple("abd"), tuple("acde"))
    roster, frames = chosen(epochs, BOTH)
    assert frames["pre"].cells == frames["post"].cells == ("a",)
    assert roster.left_out == dict.fromkeys("bcde", "missing")


def test_a_rule_on_rates_needs_one_unit():
    epochs = {"pre": recording(TIME, PATH, a=TIME), "post": imaged(TIME, PATH, TIME, PATH, "ab")}
    with pytest.raises(InputError, match=r"one unit.*'Hz', 'a.u.'"):
        chosen(epochs, min_rate=1)
