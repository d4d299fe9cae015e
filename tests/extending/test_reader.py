"""A file format from outside the package takes one module, jsonl_tracker.py, and one line."""

import json

import pytest

import tdray
from tdray.core.errors import InputError
from tdray.recordings.readers.source import FORMATS
from tests.recordings.readers.formats import POSITION, SPIKES, TIME


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(FORMATS, "jsonl", "tests.extending.jsonl_tracker:JsonLines")


def maps(out, **epoch):
    job = {"kind": "maps", "arena": {"x": [0, 150], "y": [0, 150], "bin": 6}}
    job["recording"] = {"name": "made up", "pre": {"spikes": SPIKES, "window": [1, 30], **epoch}}
    results = tdray.run(job, out, workers=0, quiet=True, report=False)
    return results.sql("select rate from rate_maps order by cell, x, y")["rate"].to_pylist()


def test_a_toy_format_is_found_by_its_ending_or_by_name_and_gets_every_common_key(tmp_path):
    frames = zip((TIME * 1000).tolist(), (POSITION * 2).tolist(), strict=True)
    text = "".join(json.dumps({"tick": tick, "at": at}) + "\n" for tick, at in frames)
    expected = maps(tmp_path / "arrays", position={"time": TIME, "position": POSITION})
    keys = {"time_scale": 0.001, "position_scale": 0.5}
    for name, chosen in (("rat.jsonl", None), ("rat.log", "jsonl")):
        (tmp_path / name).write_text(text)
        found = maps(tmp_path / f"out-{name}", position=tmp_path / name, format=chosen, **keys)
        assert found == pytest.approx(expected, rel=1e-5, abs=1e-9)
    with pytest.raises(InputError, match="`body_part` does not apply"):
        maps(tmp_path / "refused", position=tmp_path / "rat.jsonl", body_part="head", **keys)
