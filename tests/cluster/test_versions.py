"""The versions of Ray, Python and other packages that are refused."""

import subprocess
import sys
import tomllib
from importlib import metadata

import pytest

from tdray.app.remote.archive import package
from tdray.cluster.launch import unmet_requirements
from tdray.cluster.pool import open_pool
from tdray.cluster.versions import NEWEST_RAY, OLDEST_RAY, check_ray
from tdray.core.errors import InputError
from tests.cluster import rig


def test_the_package_and_the_code_allow_the_same_six_versions(repository):
    (major, oldest), newest = OLDEST_RAY, NEWEST_RAY[1]
    project = tomllib.loads((repository / "pyproject.toml").read_text())["project"]
    assert f"ray[default]>={major}.{oldest},<{major}.{newest + 1}" in project["dependencies"]
    assert newest - oldest == 5
    for minor in range(oldest, newest + 1):
        check_ray(f"{major}.{minor}.0", "here")


def test_an_unsupported_ray_is_not_started(monkeypatch):
    monkeypatch.setattr("tdray.cluster.connection.version", lambda _: "2.62.0")
    with pytest.raises(InputError, match=r"this Python has Ray 2\.62\.0"), open_pool(1) as pool:
        pool.call(abs, 1, label="item")


@pytest.mark.slow
def test_a_cluster_of_another_version_is_refused_and_the_process_can_go_on():
    with rig.start_nodes() as nodes, pytest.MonkeyPatch.context() as patch:
        patch.setattr("ray.__version__", "2.57.9")
        both = f"Ray: {metadata.version('ray')} .* Ray: 2.57.9 .*tdray submit"
        with pytest.raises(InputError, match=both), open_pool(1, nodes.address) as pool:
            pool.call(abs, 1, label="item")
    with open_pool(1) as pool:
        assert pool.call(abs, -1, label="item") == 1


def test_the_entry_point_can_be_imported_with_no_package_installed(repository):
    bare = [sys.executable, "-S", "-c", "import tdray.cluster.launch"]
    subprocess.run(bare, cwd=repository, check=True)


def test_a_head_is_told_what_its_python_lacks(tmp_path, monkeypatch):
    shipped = package()["tdray.dist-info/METADATA"]
    (tmp_path / "METADATA").write_bytes(shipped)
    assert list(unmet_requirements(metadata.PathDistribution(tmp_path))) == []

    more = b"Requires-Dist: numpy>=99\nRequires-Dist: absent>=1\nRequires-Dist: x; extra == 'x'\n"
    (tmp_path / "METADATA").write_bytes(shipped + more)
    monkeypatch.setattr("platform.python_version", lambda: "3.10.9")
    assert list(unmet_requirements(metadata.PathDistribution(tmp_path))) == [
        "Python<3.14,>=3.11 (it has 3.10.9)",
        f"numpy>=99 (it has {metadata.version('numpy')})",
        "absent>=1",
    ]
