"""The directions in which packages may import one another; docs/architecture.md draws them."""

import ast
import re
from pathlib import Path

import networkx as nx
import pytest

import tdray

PACKAGE = Path(tdray.__file__).parent
NUMERICAL = {"geometry", "tasks", "features", "td", "theory", "search", "agents", "analysis"}
MAY_IMPORT = {  # and `core`
    "core": set(),
    "geometry": set(),
    "tasks": {"geometry"},
    "features": {"geometry", "tasks"},
    "td": {"tasks"},
    "theory": {"tasks", "td"},
    "search": set(),
    "agents": {"geometry", "tasks"},
    "recordings": {"geometry", "tasks", "features"},
    "analysis": {"geometry", "tasks", "td", "theory", "recordings"},
    "results": set(),
    "cluster": set(),
    "report": {"results"},
    "experiments": {*NUMERICAL, "recordings", "results", "cluster", "report"},
}
MAY_IMPORT["app"] = set(MAY_IMPORT)
ONLY_IN = {"ray": "cluster", "pyarrow.fs": "results"}


def imports(tree):
    """Every module that is named, within functions and for type checking too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = "tdray.<relative>" if node.level else node.module
            yield from (f"{module}.{alias.name}" for alias in node.names)


def faults(part, source, draws=False):
    tree = ast.parse(source)
    for module in imports(tree):
        top, _, rest = module.partition(".")
        allowed = {part, "core", *MAY_IMPORT.get(part, ())}
        if top == "matplotlib" and not draws:
            yield module
        if top == "tdray" and rest and part in MAY_IMPORT and rest.partition(".")[0] not in allowed:
            yield module
        for library, home in ONLY_IN.items():
            if f"{module}.".startswith(f"{library}.") and part != home:
                yield module
    if part in NUMERICAL:
        calls = (node.func for node in ast.walk(tree) if isinstance(node, ast.Call))
        yield from (call.id for call in calls if getattr(call, "id", "") in ("print", "open"))


def test_imports_follow_the_design():
    found = {}
    for file in PACKAGE.rglob("*.py"):
        name = file.relative_to(PACKAGE)
        part = name.parts[0].removesuffix(".py")
        assert len(name.parts) == 1 or part in MAY_IMPORT, f"{part} has no place in the design"
        draws = "report" in name.with_suffix("").parts
        if wrong := list(faults(part, file.read_text(encoding="utf-8"), draws)):
            found[str(name)] = wrong
    assert found == {}


def test_one_module_holds_all_use_of_rays_private_api():
    private = re.compile(r"ray\._|from ray\S* import .*\b_|_do_request|_temp_dir|\bRAY_[a-z]")
    users = [f.name for f in PACKAGE.rglob("*.py") if private.search(f.read_text(encoding="utf-8"))]
    assert users == ["internals.py"]


def test_no_package_is_spelled_as_a_prefix():
    for file in PACKAGE.rglob("*.py"):
        prefixed = list(file.parent.glob(f"{file.stem}_*.py"))
        assert len(prefixed) < 2, (
            f"{file.stem} and {[each.stem for each in prefixed]} are a package"
        )


def test_there_is_no_import_cycle():
    """Imports within functions count, and those for type checking too."""
    files = {
        ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts): file
        for file in PACKAGE.rglob("*.py")
    }
    graph = nx.DiGraph()
    for module, file in files.items():
        for name in imports(ast.parse(file.read_text(encoding="utf-8"))):
            graph.add_edge(module, name if name in files else name.rpartition(".")[0])
    cycles = [cycle for cycle in nx.strongly_connected_components(graph) if len(cycle) > 1]
    assert not cycles, str(cycles)


@pytest.mark.parametrize(
    ("part", "source"),
    [
        ("td", "from tdray.features.base import FeatureSettings"),
        ("experiments", "import matplotlib"),
        ("report", "def late():\n    from tdray import theory"),
        ("experiments", "import tdray.app.job"),
        ("experiments", "import ray.util"),
        ("app", "from pyarrow import fs"),
        ("tasks", "from ..td import x"),
        ("theory", "print(1)"),
    ],
)
def test_a_wrong_import_would_be_found(part, source):
    assert list(faults(part, source))
