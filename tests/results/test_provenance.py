import numpy as np
import pytest

from tdray.core.errors import InputError
from tdray.core.inputs import Input
from tdray.core.settings import Settings
from tdray.results.provenance import Provenance
from tdray.results.store import open_store
from tests.results.ledgers import LEDGER, rows


class Task(Settings):
    type: str = "chain"
    file: Input
    width: float = 1


class Job(Settings):
    kind: str = "sweep"
    task: Task


def made_from(file, numerics=1, kind="sweep", more=(), **settings):
    job = Job(kind=kind, task=Task(file=file, **settings))
    return Provenance.of(job, {"task": job.task, **dict(more)}, numerics)


@pytest.fixture
def chain(tmp_path):
    (tmp_path / "chain.npz").write_bytes(b"first")
    return tmp_path / "chain.npz"


def run(folder, provenance, *ids):
    with open_store(folder / "out", provenance, {}) as store:
        store.add(LEDGER, rows(*ids))
        return store.results()


def test_an_input_counts_by_content_and_not_by_path(chain, tmp_path):
    run(tmp_path, made_from(chain), "a")
    moved = chain.rename(tmp_path / "staged.npz")
    results = run(tmp_path, made_from(moved), "b")
    assert results.table("units").num_rows == 2
    assert results.job["task"] == {"type": "chain", "file": str(moved), "width": 1}
    assert results.manifest.inputs[str(moved)] == results.manifest.inputs[str(chain)]
    moved.write_bytes(b"second")
    with pytest.raises(InputError, match=r"contents of \S*staged\.npz \(task\.file\) have changed"):
        run(tmp_path, made_from(moved), "c")
    assert results.table("units").num_rows == 2


def test_changed_arrays_are_refused(tmp_path):
    run(tmp_path, made_from(np.ones(3)), "a")
    run(tmp_path, made_from(np.ones(3)), "b")
    with pytest.raises(InputError, match="contents of the arrays given as 'file'"):
        run(tmp_path, made_from(np.zeros(3)), "c")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"width": 2}, r"task\.width was 1\.0 and is now 2\.0"),
        ({"type": "maze"}, "task was 'chain' and is now 'maze'"),
        ({"numerics": 2}, "numerics version 1, and this tdray has version 2"),
        ({"kind": "maps"}, "kind was 'sweep' and is now 'maps'"),
    ],
)
def test_a_changed_setting_is_refused_by_name(chain, tmp_path, change, message):
    run(tmp_path, made_from(chain), "a")
    with pytest.raises(InputError, match=message):
        run(tmp_path, made_from(chain, **change), "b")


def test_a_condition_still_binds_after_a_run_without_it(chain, tmp_path):
    run(tmp_path, made_from(chain, more={"features.a": (1, np.int64(2))}), "a")
    run(tmp_path, made_from(chain, more={"features.b": 3}), "b")
    run(tmp_path, made_from(chain, more={"features.a": [1, 2]}), "c")
    with pytest.raises(InputError, match=r"features\.b was 3"):
        run(tmp_path, made_from(chain, more={"features.b": 4}), "d")


def test_a_run_that_stored_nothing_binds_nothing(chain, tmp_path):
    def false_start():
        with open_store(tmp_path / "out", made_from(chain), {}) as store:
            store.add(LEDGER, rows("a", failed={"a"}))
            raise InputError("found by the first work item")

    with pytest.raises(InputError, match="first work item"):
        false_start()
    results = run(tmp_path, made_from(chain, width=2), "b")
    assert results.table("units")["id"].to_pylist() == ["b"]
