"""The import of a user's modules from their files as they are now.

A plain `import` is not enough for that. It returns the module in `sys.modules`, which may be from before an edit or
from another folder, and its bytecode cache misses an edit that keeps a file's size and modification second.
"""

import gc
import importlib
import inspect
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from weakref import WeakKeyDictionary

from hpca_mode.errors import HpcaError
from hpca_mode.plugins.user_modules import is_library_name, is_user_module, source_file, top_level_name


@lru_cache(maxsize=4096)  # A run loads the same files many times.
def _compile(source: bytes, path: str) -> CodeType:
    return compile(source, path, "exec", dont_inherit=True)


class SourceLoader(SourceFileLoader):
    """A loader that always reads the source file, and neither reads nor writes `__pycache__`."""

    def get_code(self, fullname: str) -> CodeType:
        """Return the code that the file holds now."""
        return _compile(self.get_data(self.path), self.path)


class _SourceFinder:
    """Finds modules as Python does, and gives the user's a `SourceLoader`. It is active within `fresh_imports`."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if path is None and self._folder:
            # The folder is first on `sys.path`, but a file such as `profile.py` in it must not hide a library.
            namesake = PathFinder.find_spec(name, [entry for entry in sys.path if entry != str(self._folder)])
            if namesake and namesake.origin and not is_user_module(namesake):
                return namesake
        for finder in sys.meta_path:
            if isinstance(finder, _SourceFinder | _DeferredFinder) or not hasattr(finder, "find_spec"):
                continue
            spec = finder.find_spec(name, path, target)
            if spec is None:
                continue
            if source_file(spec) and is_user_module(spec):
                spec.loader = SourceLoader(name, str(spec.origin))
            return spec
        return None


class _DeferredFinder:
    """Finds the modules that loaded code imports inside its functions, which run after `fresh_imports` has ended."""

    def __init__(self) -> None:
        #: The files by module name, for each owner of loaded code that is still alive.
        self.files_by_owner: WeakKeyDictionary[object, dict[str, Path]] = WeakKeyDictionary()
        #: The same for the code that was loaded last, which may outlive its owner.
        self.latest_files: dict[str, Path] = {}

    def files_in_use(self) -> dict[str, Path]:
        return {name: file for files in self.files_by_owner.values() for name, file in files.items()}

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if any(isinstance(finder, _SourceFinder) for finder in sys.meta_path):
            return None  # Code that is being loaded must not find the modules of earlier code.
        file = self.latest_files.get(name) or self.files_in_use().get(name)
        if file is None:
            return None
        return spec_from_file_location(name, file, loader=SourceLoader(name, str(file)))


_deferred_finder = _DeferredFinder()
#: The entries that earlier loads have left on `sys.path`.
_added_paths: list[str] = []


def imported_user_modules() -> dict[str, ModuleType]:
    """Return the entries of `sys.modules` that are the user's modules and packages, apart from the running script."""
    modules = dict(sys.modules)
    user_packages = set()
    for name, module in modules.items():
        if "." in name or name in ("__main__", "__mp_main__") or is_library_name(name):
            continue
        spec = inspect.getattr_static(module, "__spec__", None)  # Plain `getattr` would run a lazily loaded module.
        if isinstance(spec, ModuleSpec) and is_user_module(spec):
            user_packages.add(name)
    return {name: module for name, module in modules.items() if top_level_name(name) in user_packages}


def _remove_user_modules() -> dict[str, dict[str, ModuleType]]:
    """Take the user's modules out of `sys.modules`, and return them grouped by their top-level names."""
    packages: dict[str, dict[str, ModuleType]] = {}
    for name in imported_user_modules():
        packages.setdefault(top_level_name(name), {})[name] = sys.modules.pop(name)
    return packages


def _was_loaded_here(package: dict[str, ModuleType]) -> bool:
    return any(isinstance(getattr(module, "__loader__", None), SourceLoader) for module in package.values())


@contextmanager
def _without_user_modules(deferred_files: dict[str, Path]) -> Iterator[None]:
    """Hide the user's imported modules, and afterwards decide for each name whether the old or the new copy stays."""
    earlier = _remove_user_modules()
    try:
        yield
    finally:
        fresh = _remove_user_modules()
        needed_by_new_code = {top_level_name(name) for name in deferred_files}
        needed_by_earlier_code = {top_level_name(name) for name in _deferred_finder.files_in_use()}
        for name in earlier.keys() | fresh.keys():
            imported_by_caller = name in earlier and not _was_loaded_here(earlier[name])
            if name in needed_by_new_code:
                sys.modules.update(fresh.get(name, {}))
            elif name in needed_by_earlier_code or imported_by_caller or name not in fresh:
                sys.modules.update(earlier.get(name, {}))
            else:
                sys.modules.update(fresh[name])  # pickle and type hints look up a class's module by its name.


@contextmanager
def _search_first(folder: Path | None) -> Iterator[None]:
    """Put the folder first on `sys.path`, and hide what earlier loads added. Afterwards, all additions come last."""
    outer_path = list(sys.path)
    # Entries are compared by identity, because the caller may have added an equal one.
    callers_path = [entry for entry in outer_path if not any(entry is added for added in _added_paths)]
    sys.path[:] = [str(folder), *callers_path] if folder else callers_path
    try:
        yield
    finally:
        additions = [entry for entry in dict.fromkeys(sys.path) if entry not in outer_path]
        _added_paths.extend(additions)
        sys.path[:] = outer_path + additions  # For pickle, and for imports whose names are computed later.


@contextmanager
def fresh_imports(folder: Path | None) -> Iterator[dict[str, Path]]:
    """Import the user's modules within this block as a new process would, searching `folder` first.

    Yields:
        A dictionary for the block to fill with the files that the loaded code will import later, by module name.
    """
    deferred_files: dict[str, Path] = {}
    finder = _SourceFinder(folder)
    with _without_user_modules(deferred_files), _search_first(folder):
        importlib.invalidate_caches()  # Python remembers which files each folder held.
        sys.meta_path.insert(0, finder)
        try:
            yield deferred_files
        finally:
            sys.meta_path.remove(finder)


def _find_clash(files: dict[str, Path]) -> str | None:
    in_use = _deferred_finder.files_in_use()
    for name, file in sorted(files.items()):
        if name in in_use and in_use[name] != file:
            return f"{in_use[name]} and {file} are both imported as {name!r} inside a function"
    return None


def reserve_deferred_imports(files: dict[str, Path], owner: object) -> None:
    """Make these module names import these files, for as long as the owner of the loaded code is alive.

    Raises:
        HpcaError: If other code that is still in use needs another file under one of the names. A process has only one
            module of each name, so one of the two would silently get the wrong file.
    """
    if _find_clash(files):
        gc.collect()  # The other code's owner may be garbage that has not been collected yet.
    clash = _find_clash(files)
    if clash:
        raise HpcaError(f"{clash}, so they would be mixed up; move that import to the top of its file, or rename one")
    _deferred_finder.files_by_owner.setdefault(owner, {}).update(files)
    _deferred_finder.latest_files = files
    if files and _deferred_finder not in sys.meta_path:
        sys.meta_path.insert(0, _deferred_finder)
