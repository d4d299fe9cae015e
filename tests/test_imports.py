"""The directions in which packages may import one another; docs/architecture.md draws them."""

import ast
from pathlib import Path

import pytest

import tdray

PACKAGE = Path(tdray.__file__).parent
LEAVES = {"arrays", "errors", "inputs", "settings", "terminal"}
NUMERICAL = {"tasks", "features", "td", "theory", "search"}
MAY_IMPORT = {
    **{leaf: set() for leaf in LEAVES},
    "tasks": set(),
    "features": set(),
    "td": set(),
    "theory": {"tasks"},
    "search": set(),
    "recordings": {"tasks"},
    "results": set(),
    "cluster": set(),
    "experiments": {*NUMERICAL, "recordings", "results", "cluster"},
    "report": {"results"},
}
ONLY_IN = {"ray": "cluster", "pyarrow.fs": "results", "matplotlib": "report"}


def imports(tree):
    """Every module that is named, within functions and for type checking too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = "tdray.<relative>" if node.level else node.module
            yield from (f"{module}.{alias.name}" for alias in node.names)


def faults(part, source):
    tree = ast.parse(source)
    for module in imports(tree):
        top, _, rest = module.partition(".")
        allowed = {part, *LEAVES, *MAY_IMPORT.get(part, ())}
        if top == "tdray" and part in MAY_IMPORT and rest.partition(".")[0] not in allowed:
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
        if wrong := list(faults(part, file.read_text(encoding="utf-8"))):
            found[str(name)] = wrong
    assert found == {}


@pytest.mark.parametrize(
    ("part", "source"),
    [
        ("td", "from tdray.tasks.base import Task"),
        ("report", "def late():\n    from tdray import theory"),
        ("experiments", "import tdray.job"),
        ("experiments", "import ray.util"),
        ("submit", "from pyarrow import fs"),
        ("tasks", "from ..td import x"),
        ("theory", "print(1)"),
    ],
)
def test_a_wrong_import_would_be_found(part, source):
    assert list(faults(part, source))
