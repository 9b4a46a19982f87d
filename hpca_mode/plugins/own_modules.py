"""The modules that belong with a user's rule: which they are, and how to import fresh copies of them.

A rule's helpers are the modules and packages beside its file, and the package that it is part of. Installed
libraries are never among them.
"""

import builtins
import importlib
import importlib.util
import sys
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import machinery
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

_LOADERS = (
    (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
    (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
)


def _is_installed(path: Path) -> bool:
    if {"site-packages", "dist-packages"} & set(path.parts):
        return True
    return path.is_relative_to(sysconfig.get_path("stdlib"))


def _on_search_path(name: str) -> machinery.ModuleSpec | None:
    """What Python would import under a top-level name, whatever it has imported already."""
    found = (finder.find_spec(name, None) for finder in sys.meta_path if hasattr(finder, "find_spec"))
    return next(filter(None, found), None)


def _locations(spec: machinery.ModuleSpec) -> list[Path]:
    """A package's folders, or a module's file. A module that is built into Python has none."""
    if spec.submodule_search_locations:
        return [Path(folder) for folder in spec.submodule_search_locations]
    return [Path(str(spec.origin))] if spec.has_location else []


def source_file(spec: machinery.ModuleSpec) -> Path | None:
    """None for a compiled extension, and for a folder without `__init__.py`."""
    return Path(spec.origin) if spec.origin and spec.origin.endswith(".py") else None


@dataclass(frozen=True)
class Helpers:
    #: The rule's file, as an absolute path, and its module's dotted name.
    path: Path
    module: str
    #: Finders of our own, since Python's remember what each folder held before.
    _finders: dict[Path, machinery.FileFinder] = field(default_factory=dict)

    @property
    def package(self) -> str:
        is_package = self.path.name == "__init__.py" and self.module != "__init__"
        return self.module if is_package else self.module.rpartition(".")[0]

    @property
    def _root(self) -> Path:
        """The folder that holds the rule's file, or its outermost package."""
        return self.path.parents[len(self.package.split(".")) if self.package else 0]

    def _in_folder(self, name: str, folder: Path) -> machinery.ModuleSpec | None:
        return self._finders.setdefault(folder, machinery.FileFinder(str(folder), *_LOADERS)).find_spec(name)

    def _top_level(self, name: str) -> machinery.ModuleSpec | None:
        if name == "hpca_mode" or self.module.startswith("hpca_mode.") or _is_installed(self.path):
            return None
        beside = self._in_folder(name, self._root)
        if beside is None and name not in self.path.parts:
            return None
        usual = _on_search_path(name)
        if usual is None:
            return beside
        locations = _locations(usual)
        if not locations or any(map(_is_installed, locations)):
            return None
        if beside and (beside.origin or not usual.origin):  # A bare folder gives way to a module, as in Python.
            return beside
        holds_the_rule = any(self.path.is_relative_to(location) for location in locations)
        return usual if holds_the_rule else None

    def find(self, name: str) -> machinery.ModuleSpec | None:
        """The helper with this dotted name, if there is one. Nothing is run."""
        parent = name.rpartition(".")[0]
        if not parent:
            return self._top_level(name) if name else None
        package = self.find(parent)
        folders = package.submodule_search_locations if package else None
        return next(filter(None, (self._in_folder(name, Path(folder)) for folder in folders or [])), None)


class FreshModules:
    """One private copy of a rule's module and of its helpers, compiled from their files as they are now.

    Python's own import would serve a module from before an edit, or another rule's helper of the same name, and its
    bytecode cache misses an edit that keeps the size and the second. So these modules get an `__import__` of their
    own, which also serves the imports inside their functions.
    """

    def __init__(self, helpers: Helpers) -> None:
        self._helpers = helpers
        self._copies: dict[str, ModuleType] = {}
        self._libraries: set[str] = set()
        self._builtins = vars(builtins) | {"__import__": self._import}

    def rule_module(self) -> ModuleType:
        helpers = self._helpers
        found = helpers.find(helpers.module)
        if found and source_file(found) == helpers.path:
            return self._import_module(helpers.module)
        module = self._new_module(helpers.module, helpers.package)
        self._run(module, helpers.path)
        return module

    def _new_module(self, name: str, package: str) -> ModuleType:
        module = ModuleType(f"hpca_rule_{name}")
        vars(module).update(__package__=package, __builtins__=self._builtins)
        sys.modules[module.__name__] = module  # dataclasses, pydantic and pickle look for a class's module there.
        return module

    @staticmethod
    def _run(module: ModuleType, path: Path) -> None:
        module.__file__ = str(path)
        exec(compile(path.read_bytes(), path, "exec"), vars(module))

    def _is_helper(self, name: str) -> bool:
        """Answers are kept, because an import inside `update` runs at every step."""
        top = name.partition(".")[0]
        if top not in self._copies and top not in self._libraries and self._helpers.find(top) is None:
            self._libraries.add(top)
        return top not in self._libraries

    def _import_module(self, name: str, package: str | None = None) -> ModuleType:
        """In place of `importlib.import_module`."""
        name = importlib.util.resolve_name(name, package)
        if not self._is_helper(name):
            return importlib.import_module(name)
        parent_name, _, child = name.rpartition(".")
        parent = self._import_module(parent_name) if parent_name else None
        if name not in self._copies:
            self._copy(name)
            if parent:
                setattr(parent, child, self._copies[name])
        return self._copies[name]

    def _copy(self, name: str) -> None:
        spec = self._helpers.find(name)
        if spec is None:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        path = source_file(spec)
        if spec.origin and not path:  # A compiled extension cannot be loaded twice.
            self._copies[name] = importlib.import_module(name)
            return
        module = self._copies[name] = self._new_module(name, spec.parent or "")
        if spec.submodule_search_locations:
            module.__path__ = list(spec.submodule_search_locations)
        try:
            if path:
                self._run(module, path)
        except BaseException:
            del self._copies[name]
            raise

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
    ) -> Any:
        """In place of `__import__`, whose argument names these are."""
        absolute = importlib.util.resolve_name("." * level + name, globals["__package__"]) if level else name
        if not self._is_helper(absolute):
            library = builtins.__import__(name, globals, locals, fromlist, level)
            if library is importlib:
                return SimpleNamespace(**vars(importlib) | {"import_module": self._import_module})
            return library
        module = self._import_module(absolute)
        if not fromlist:
            return self._import_module(absolute.partition(".")[0])
        for member in getattr(module, "__all__", ()) if "*" in fromlist else fromlist:
            if not hasattr(module, member) and self._helpers.find(f"{absolute}.{member}"):
                self._import_module(f"{absolute}.{member}")
        return module
