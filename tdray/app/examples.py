"""The shipped job files."""

from pathlib import Path

from tdray.core.errors import InputError


def examples() -> dict[str, Path]:
    """By name, such as "quickstart" or "thesis/figure_3_1"."""
    package = Path(__file__).parents[1]
    # A wheel carries the checkout's `jobs` inside the package.
    root = package / "jobs" if (package / "jobs").is_dir() else package.parent / "jobs"
    files = [*sorted(root.glob("*.toml")), *sorted(root.glob("thesis/*.toml"))]
    return {file.relative_to(root).with_suffix("").as_posix(): file for file in files}


def description(file: Path) -> str:
    """A shipped job's first line is a comment that says what it does."""
    return file.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")


def example(name: str) -> str:
    known = examples()
    file = known.get(name.removeprefix("jobs/").removesuffix(".toml"))
    if file is None:
        from tdray.core.settings import suggest  # pydantic is slow to import

        raise InputError(f"no example is called {name!r}; {suggest(name, known)}")
    return file.read_text(encoding="utf-8")
