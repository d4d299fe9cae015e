"""What the pool promises to experiments, checked in the calling process."""

import gc
import os
import subprocess
import sys
import weakref

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

from tdray.cluster.pool import Work, open_pool
from tdray.core.errors import InputError, WorkError
from tests.cluster.rig import free_port


class Box:
    unpickled = weakref.WeakSet()

    def __init__(self):
        Box.unpickled.add(self)

    def __reduce__(self):
        return Box, ()


def refuse():
    raise InputError("q_table.npy: wrong shape")


@pytest.fixture
def pool():
    with open_pool(0) as opened:
        yield opened


def test_items_are_pulled_lazily_and_follow_ups_go_first(pool):
    pulled = []

    def items():
        for number in range(3):
            pulled.append(number)
            yield Work(abs, (-number,), "item", tag=number)

    seen = []
    for outcome in pool.run(items()):
        seen.append((outcome.value, len(pulled)))
        if outcome.work.tag == 0:
            pool.add(Work(abs, (-10,), "follow-up"))
    assert seen == [(0, 1), (10, 1), (1, 2), (2, 3)]


@given(st.lists(st.integers(0, 4), max_size=6))
def test_every_item_and_follow_up_has_exactly_one_outcome(depths):
    with open_pool(0) as pool:
        seen = []
        items = (Work(abs, (depth,), "item", tag=i) for i, depth in enumerate(depths))
        for outcome in pool.run(items):
            seen.append((outcome.work.tag, pool.call(abs, outcome.value, label="nested")))
            if outcome.value:
                pool.add(Work(abs, (outcome.value - 1,), "follow-up", outcome.work.tag))
    assert sorted(seen) == [(i, n) for i, depth in enumerate(depths) for n in range(depth + 1)]


def test_an_item_that_raises_fails_alone(pool):
    outcomes = list(pool.run(Work(divmod, (1, n), "item") for n in (1, 0, 2)))
    assert [outcome.value for outcome in outcomes] == [(1, 0), None, (0, 1)]
    assert outcomes[1].error.startswith("ZeroDivisionError")
    with pytest.raises(WorkError, match="the division: ZeroDivisionError"):
        pool.call(divmod, 1, 0, label="the division")


def test_bad_input_found_by_an_item_is_raised_on_the_driver(pool):
    with pytest.raises(InputError, match=r"^q_table.npy: wrong shape$"):
        pool.call(refuse, label="item")


def test_a_shared_value_is_unpacked_once_and_dropped_with_its_handle(pool):
    shared = pool.share(Box())
    assert len({pool.call(id, shared, label="item") for _ in range(3)}) == 1
    assert len(Box.unpickled) == 1
    del shared
    gc.collect()
    assert len(Box.unpickled) == 0


def test_an_item_cannot_change_the_drivers_arrays(pool):
    values = np.ones(3)
    pool.call(np.ndarray.fill, values, 7, label="item")
    assert values.tolist() == [1, 1, 1]


def test_items_run_in_float32_whatever_the_caller_has_set(pool):
    with jax.enable_x64(True):
        assert pool.call(lambda: str(jax.numpy.ones(1).dtype), label="item") == "float32"


def test_thread_limits_last_only_as_long_as_the_pool(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    with threadpool_limits(2):
        before = dict(os.environ), threadpool_info()
        with open_pool(0) as pool:
            assert {each["num_threads"] for each in pool.call(threadpool_info, label="i")} == {1}
        assert (dict(os.environ), threadpool_info()[: len(before[1])]) == before


def test_ray_is_not_imported_for_no_workers_or_for_no_work():
    script = """
import sys
from tdray.cluster.pool import open_pool
with open_pool(2) as pool:
    assert list(pool.run([])) == []
with open_pool(0) as pool:
    assert pool.call(abs, -1, label="item") == 1
assert "ray" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": -1}, "--workers should be 0 or more"),
        ({"gpus_per_worker": 2}, "--gpus-per-worker should be"),
        ({"gpus_per_worker": float("nan")}, "--gpus-per-worker should be"),
        ({"wait": 0}, "--wait should be"),
        ({"workers": 0, "address": "auto"}, "cannot go with --address"),
        ({"address": "http://127.0.0.1:8265"}, "use `tdray submit"),
        ({"address": "127.0.0.1"}, "a host and a port"),
        ({"address": "127.0.0.1:port"}, "a host and a port"),
    ],
)
def test_a_wrong_request_is_refused_before_any_work(options, message):
    with pytest.raises(InputError, match=message), open_pool(**options):
        pass


def test_a_dead_address_is_named():
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(InputError, match=f"nothing answers at {address}"), open_pool(1, address):
        pass


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="this machine has a GPU")
@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.slow
def test_a_gpu_asked_for_where_there_is_none(workers):
    with pytest.raises(InputError, match="asks for a GPU"), open_pool(workers, None, print, 1) as p:
        p.call(abs, 1, label="item")


def test_a_matrix_shared_in_place_is_read_where_it_lies_and_cannot_be_changed(pool):
    matrix = np.ones((3, 4), order="F")
    shared = pool.share(matrix, in_place=True)
    np.testing.assert_array_equal(shared.pickled.load(), matrix)
    assert pool.call(lambda seen: seen.ctypes.data, shared, label="item") == matrix.ctypes.data
    with pytest.raises(WorkError, match="read-only"):
        pool.call(np.ndarray.fill, shared, 7, label="item")
