"""The user's modules behind an environment: found, read once, and run from that very text.

So the code that is hashed is the code that runs, on every worker, even if a file is edited
meanwhile or a node lacks it.
"""

import ast
import importlib
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType

NEVER_THE_USERS = {*sys.stdlib_module_names, "__main__", "gymnasium", "tdray"}


@dataclass(frozen=True)
class ModuleSource:
    """One module as it was read. It is also the loader of that module."""

    file: Path | None  # None for a package without an __init__.py
    text: bytes
    folders: tuple[str, ...] | None  # those of a package
    place: str  # "beside" the job, elsewhere but "local", or "installed"

    def create_module(self, _spec: ModuleSpec) -> None:
        """None, so that Python makes an ordinary module."""
        return None

    def exec_module(self, module: ModuleType) -> None:
        """Run the text that was read as the body of `module`."""
        # Not through a .pyc file, which misses an edit of the same size in the same second.
        exec(compile(self.text, str(self.file), "exec", dont_inherit=True), vars(module))

    def imports(self, name: str) -> Iterator[str]:
        """The names that this module, called `name`, may import, within functions too."""
        package = name if self.folders is not None else name.rpartition(".")[0]
        # A module that cannot be parsed says so when it is imported.
        with suppress(SyntaxError, ValueError):
            for node in ast.walk(ast.parse(self.text)):
                for imported in _imported_by(node):
                    with suppress(ImportError):
                        yield resolve_name(imported, package)


def _imported_by(node: ast.AST) -> list[str]:
    match node:
        case ast.Import(names):
            return [alias.name for alias in names]
        case ast.ImportFrom(module, names, level):
            base = "." * level + (module or "")
            return [base, *(f"{base}{'.' if module else ''}{alias.name}" for alias in names)]
        case ast.Call(
            ast.Name("import_module") | ast.Attribute(attr="import_module"),
            [ast.Constant(str(name)), *_],
        ):
            return [name]
    return []


def top_of(name: str) -> str:
    """The top-level package of the module `name`."""
    return name.partition(".")[0]


def is_installed(name: str, file: str) -> bool:
    """Whether module `name`, with this file or folder, was put there by an installer."""
    path = Path(file)
    if {"site-packages", "dist-packages"} & set(path.parts):
        return True
    depth = name.count(".") + (path.stem == "__init__")
    return any(root.exists() and any(root.glob("*.dist-info")) for root in path.parents[depth:][:1])


def lies_in(folder: Path, name: str) -> bool:
    """Whether module `name` would be taken from `folder`."""
    importlib.invalidate_caches()
    found = Modules(folder).find(name)
    return found is not None and found[1] == "beside"


@dataclass
class Modules:
    """Modules by name. While they are `importable`, this is a finder in `sys.meta_path`."""

    folder: Path | None  # the job's, which is searched first
    sources: dict[str, ModuleSource] = field(default_factory=dict)

    def add(self, names: Iterable[str], follow_installed: bool = True) -> None:
        """Read these modules and those that they import, but not other installed packages."""
        importlib.invalidate_caches()
        waiting, tried = list(names), set(self.sources)
        packages = set(map(top_of, waiting)) if follow_installed else set()
        while waiting:
            name = waiting.pop()
            if name in tried:
                continue
            tried.add(name)
            found = self.find(name)
            if found is None or (found[1] == "installed" and top_of(name) not in packages):
                continue
            spec, place = found
            file = Path(spec.origin) if spec.origin else None
            inside = spec.submodule_search_locations
            text = file.read_bytes() if file else b""
            self.sources[name] = ModuleSource(file, text, inside and tuple(inside), place)  # type: ignore[arg-type]
            waiting += [name.rpartition(".")[0], *self.sources[name].imports(name)]

    def find(self, name: str) -> tuple[ModuleSpec, str] | None:
        """Where Python would find a module, without running it or asking `sys.modules`."""
        if not name or top_of(name) in NEVER_THE_USERS:
            return None
        parent, _, last = name.rpartition(".")
        if parent:
            above = self.find(parent)
            folders = above and above[0].submodule_search_locations
            spec = PathFinder.find_spec(last, list(folders)) if folders else None
            return (spec, above[1]) if spec and above else None
        beside = self.folder and PathFinder.find_spec(name, [str(self.folder)])
        if not (beside and beside.origin):  # a mere folder of that name yields to any module
            specs = (finder.find_spec(name, None) for finder in sys.meta_path if finder is not self)
            if spec := next(filter(None, specs), None):
                file = spec.origin or next(iter(spec.submodule_search_locations or ()), "")
                if not Path(file).exists():  # built in, or in an archive
                    return None
                if spec.origin or not beside:
                    return spec, "installed" if is_installed(name, file) else "local"
        return (beside, "beside") if beside else None

    def _served(self, name: str) -> ModuleSource | None:
        """The source of a module that is run from here. A node may have its own local ones."""
        source = self.sources.get(name)
        if source is None or source.place == "installed":
            return None
        if source.file is None:
            return source if source.place == "beside" else None
        here = source.place == "beside" or source.file.exists()
        return source if here and source.file.suffix == ".py" else None

    def find_spec(self, name: str, _path: object, _target: object = None) -> ModuleSpec | None:
        """How Python should load the module `name`; None leaves it to the other finders."""
        if (source := self._served(name)) is None:
            return None
        spec = ModuleSpec(name, source, origin=source.file and str(source.file))  # type: ignore[arg-type]
        spec.has_location = source.file is not None
        spec.submodule_search_locations = source.folders and list(source.folders)  # type: ignore[assignment]
        return spec

    def forget_others(self) -> None:
        """Take out of `sys.modules` what was run from other text: an older one, another job's."""
        loaders = {
            name: getattr(object.__getattribute__(module, "__dict__").get("__spec__"), "loader", 0)
            for name, module in list(sys.modules.items())
            if issubclass(type(module), ModuleType)  # asking a lazy module would load it
        }
        ours = {name for name in self.sources if name in loaders and self._served(name)}
        others = {
            name for name, loader in loaders.items() if isinstance(loader, ModuleSource)
        } - ours
        changed = others or any(loaders[name] != self.sources[name] for name in ours)
        for name in others | ours if changed else ():
            del sys.modules[name]

    @contextmanager
    def importable(self) -> Iterator[None]:
        """Within this, these modules are imported from the text that was read."""
        self.forget_others()
        # For the names that only running the code reveals.
        folders = [str(self.folder)] if self.folder and str(self.folder) not in sys.path else []
        sys.meta_path.insert(0, self)
        sys.path += folders
        try:
            yield
        finally:
            sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not self]
            sys.path[:] = [entry for entry in sys.path if entry not in folders]
