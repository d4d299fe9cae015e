"""The pool on a real cluster of several nodes, whose head has no CPU."""

import os
import subprocess
import time
from collections import Counter

import jax
import pytest

import tdray
from tdray.cluster.actors import ATTEMPTS
from tdray.cluster.pool import Work, open_pool
from tdray.core.errors import InputError, WorkError
from tests.cluster import rig, small_jobs

pytestmark = pytest.mark.usefixtures("no_reports")

# Functions that run on actors are nested, so that they are pickled by value.


@pytest.fixture(scope="module")
def cluster():
    with rig.start_nodes() as nodes:
        yield nodes


@pytest.fixture
def empty(cluster):
    for node in cluster.workers:
        cluster.kill(node)
    import ray

    with ray.init(address=cluster.address):
        rig.until(lambda: not ray.cluster_resources().get("CPU"), "the nodes to be missed")
    return cluster


@pytest.fixture
def one_node(cluster):
    if not cluster.workers:
        cluster.add(num_cpus=1)
    return cluster


@pytest.mark.parametrize(("gpus", "kind"), [(None, "CPU"), (1, "GPU")])
@pytest.mark.slow
def test_a_cluster_with_no_fitting_node_is_waited_for_aloud_and_not_for_ever(empty, gpus, kind):
    notes = []
    with (
        pytest.raises(WorkError, match=f"no node of the cluster has had a {kind} for 1 s"),
        open_pool(None, empty.address, notes.append, gpus, wait=1) as pool,
    ):
        pool.call(abs, 1, label="item")
    assert f"Waiting up to 1 s for a node with a {kind} to join" in notes


@pytest.mark.slow
def test_nodes_that_join_later_are_used(empty):
    def where():
        import ray

        time.sleep(0.05)
        return ray.get_runtime_context().get_node_id()

    def note(message):
        if message.startswith("Waiting up to"):
            empty.add(num_cpus=1)

    used = set()
    deadline = time.monotonic() + rig.PATIENCE
    items = iter(lambda: len(used) < 2 and time.monotonic() < deadline, False)
    with open_pool(None, empty.address, note) as pool:
        for outcome in pool.run(Work(where, (), "item") for _ in items):
            used.add(outcome.value)
            if len(empty.workers) == 1:
                empty.add(num_cpus=1)
    assert used == {node.node_id for node in empty.workers}


@pytest.mark.slow
def test_an_actor_then_a_node_killed_mid_run(one_node, tmp_path):
    cluster = one_node
    job = small_jobs.sweep(tmp_path, seeds=4, updates=3000)
    command = [*rig.TDRAY, "run", job, "--out", tmp_path / "hit", "--address", cluster.address]
    with (tmp_path / "log").open("w") as log:
        driver = subprocess.Popen(command, stdout=log, stderr=log)

    def busy():
        assert driver.poll() is None, (tmp_path / "log").read_text()
        pairs = [(n, a) for n in cluster.workers for a in rig.working(cluster.actors(n))]
        return next((pair for pair in pairs if rig.is_alive(pair[1])), None)

    try:
        _, actor = rig.until(busy, "work")
        actor.kill()
        rig.until(lambda: not rig.is_alive(actor), "the actor's end")
        cluster.kill(rig.until(busy, "more work")[0])
        if not cluster.workers:
            cluster.add(num_cpus=1)
        assert driver.wait(rig.PATIENCE) == 0, (tmp_path / "log").read_text()
    finally:
        rig.stop_tree(driver)
    assert (tmp_path / "log").read_text().count("Lost the worker") == 2
    tdray.run(job, tmp_path / "calm", workers=0, quiet=True)
    assert rig.rows(tmp_path / "hit") == rig.rows(tmp_path / "calm")


def test_an_item_that_always_crashes_its_actor_fails_alone(one_node, tmp_path):
    def item(number, shared):
        with (tmp_path / "tries").open("a") as tries:
            tries.write(str(number))
        return os.abort() if number == 1 else shared[number]

    with open_pool(1, one_node.address) as pool:
        shared = pool.share("abc")
        outcomes = list(pool.run(Work(item, (n, shared), "item", n) for n in range(3)))
    assert {each.work.tag: each.value for each in outcomes} == {0: "a", 1: None, 2: "c"}
    [reason] = [each.error for each in outcomes if each.error]
    assert f"died {ATTEMPTS} times (the process crashed" in reason
    assert Counter((tmp_path / "tries").read_text()) == {"0": 1, "1": ATTEMPTS, "2": 1}


@pytest.mark.slow
def test_a_learner_that_crashes_is_failed_and_a_later_run_tries_it_again(
    one_node, tmp_path, monkeypatch
):
    from tdray.cluster import actors, pool

    def ticket(work, batch):
        made = real(work, batch)
        if "seed 1" in work.label:
            made.call = real(Work(os.abort, (), ""), type(batch)()).call
        return made

    for name in ("td.plan.CALL_SECONDS", "experiments.sweep.plan.ITEM_SECONDS"):
        monkeypatch.setattr(f"tdray.{name}", 0)  # an item for each seed
    real, job = pool.Ticket, small_jobs.sweep(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(pool, "Ticket", ticket)
        patch.setattr(actors, "ATTEMPTS", 1)
        with pytest.raises(WorkError, match="died"):
            tdray.run(job, tmp_path / "hit", workers=1, address=one_node.address, quiet=True)
    found = tdray.open_results(tmp_path / "hit").table("learners").to_pylist()
    assert {(row["seed"], row["status"]) for row in found} == {(0, "ok"), (1, "failed"), (2, "ok")}
    assert all("crashed" in row["reason"] for row in found if row["seed"] == 1)
    for out in ("hit", "calm"):
        tdray.run(job, tmp_path / out, workers=0, quiet=True)
    assert rig.rows(tmp_path / "hit") == rig.rows(tmp_path / "calm")


def test_the_callers_own_ray_is_used_and_left_alone(one_node, tmp_path, monkeypatch):
    import ray

    monkeypatch.chdir(tmp_path)  # Ray puts the driver's folder on the workers' path

    def origin():
        import tdray

        return tdray.__file__

    with ray.init(address=one_node.address):
        theirs = ray.put("the user's object")
        with open_pool(1) as pool:
            assert "runtime_resources" in pool.call(origin, label="item"), "not the shipped package"
        assert ray.get(theirs) == "the user's object"
        rig.until(lambda: ray.available_resources().get("CPU") == len(one_node.workers), "cores")


@pytest.mark.slow
def test_a_slow_item_and_workers_without_room_are_spoken_of(one_node, monkeypatch):
    monkeypatch.setattr("tdray.cluster.actors.REVIEW_SECONDS", 0.5)
    notes = []
    with open_pool(4, one_node.address, notes.append) as pool:
        pool.call(time.sleep, 2.5, label="the slow one")
    assert any(note.startswith("Still waiting for the slow one") for note in notes)
    assert any(note.startswith("The cluster has no room yet for") for note in notes)


def test_a_wrong_token_is_named(cluster, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "wrong")
    script = (
        "from tdray.cluster.pool import *\nwith open_pool(1, %r) as p: p.call(abs, 1, label='')"
    )
    command = [rig.TDRAY[0], "-c", script % cluster.address]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=rig.PATIENCE)
    assert "InputError: the Ray at" in ended.stderr
    assert "refused us: put the cluster's token in RAY_AUTH_TOKEN" in ended.stderr


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="the node's GPU must be a pretence")
@pytest.mark.slow
class TestWithAPretendedGpu:
    @pytest.fixture(scope="class")
    @staticmethod
    def address(cluster):
        node = cluster.add(num_cpus=1, num_gpus=1)
        yield cluster.address
        cluster.kill(node)

    @pytest.fixture(autouse=True)
    def _any_platform(self, monkeypatch):
        monkeypatch.delenv("JAX_PLATFORMS", raising=False)

    @pytest.mark.parametrize(("share", "count"), [(None, 1), (0.5, 2)])
    def test_actors_take_whole_or_shared_cards(self, address, share, count):
        import ray

        from tdray.cluster.placement import Placement
        from tdray.cluster.work import Request

        with ray.init(address=address):
            placement = Placement(Request(gpus_per_worker=share), False, print)
            assert placement.capacity() == count
            handles = placement.spawn(count)
            read = [each.__ray_call__.remote(lambda _: dict(os.environ)) for each in handles]
            for variables in ray.get(read, timeout=rig.PATIENCE):
                assert variables["CUDA_VISIBLE_DEVICES"] == "0"
                assert float(variables["XLA_PYTHON_CLIENT_MEM_FRACTION"]) == 0.9 / count

    def test_one_that_was_asked_for_is_an_error(self, address):
        with (
            pytest.raises(InputError, match="JAX cannot use"),
            open_pool(1, address, print, 1) as p,
        ):
            p.call(abs, 1, label="item")

    def test_by_default_the_run_says_so_and_takes_cpus(self, address):
        notes = []
        with open_pool(1, address, notes.append) as pool:
            assert pool.call(abs, -1, label="item") == 1
            assert [device[:4] for device in pool.devices] == ["cpu:"]
        assert any("Running on CPUs" in note for note in notes)
