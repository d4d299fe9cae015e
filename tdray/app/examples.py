"""The shipped job files."""

from pathlib import Path

from tdray.core.errors import InputError


def examples() -> dict[str, Path]:
    """The shipped job files by name, such as "quickstart" or "thesis/figure-3.2"."""
    package = Path(__file__).parents[1]
    # A wheel carries the checkout's `jobs` inside the package.
    root = package / "jobs" if (package / "jobs").is_dir() else package.parent / "jobs"
    files = [
        *sorted(root.glob("*.toml")),
        *sorted(root.glob("thesis/*.toml")),
        *sorted(root.glob("textbook/*.toml")),
    ]
    return {file.relative_to(root).with_suffix("").as_posix(): file for file in files}


def description(file: Path) -> str:
    """What a shipped job does: the comment on its first line."""
    return file.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")


def example(name: str) -> str:
    """The text of the shipped job called `name`."""
    known = examples()
    file = known.get(name.removeprefix("jobs/").removesuffix(".toml"))
    if file is None:
        from tdray.core.settings import suggest  # pydantic is slow to import

        raise InputError(f"no example is called {name!r}; {suggest(name, known)}")
    return file.read_text(encoding="utf-8")
