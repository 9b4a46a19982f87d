"""The loading of a user's class or function from a name such as `file.py:NAME` or `package.module:NAME`."""

import importlib
import importlib.util
import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from hpca_mode.errors import HpcaError, describe_error_location, describe_unknown_name
from hpca_mode.plugins.fresh_imports import SourceLoader, fresh_imports, imported_user_modules, reserve_deferred_imports
from hpca_mode.plugins.user_modules import (
    find_source_files,
    find_user_module,
    is_user_module,
    normalize_path,
    read_imports,
    source_file,
    top_level_name,
)

#: The start of the module name of a file that is loaded by its path. It keeps `random.py` from replacing `random`.
_PRIVATE_PREFIX = "hpca_user_"


class LoadedCode(NamedTuple):
    """A user's class or function, and the source files that it may depend on."""

    value: Any
    #: The named file and the user's files that it imports, directly or not, by module name.
    files: dict[str, Path]


@contextmanager
def _explain_errors(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        location = (
            "" if isinstance(error, SyntaxError) else describe_error_location(error)
        )  # A SyntaxError names its own line.
        raise HpcaError(f"{name} cannot be loaded: {type(error).__name__}: {error}{location}") from error


def _locate(name: str, folder: Path) -> Path:
    location = name.rpartition(":")[0]
    if location.endswith(".py"):
        if not (folder / location).is_file():
            raise HpcaError(f"the file {folder / location} does not exist")
        return normalize_path(folder / location)
    with _explain_errors(name):
        spec = importlib.util.find_spec(location)
    file = source_file(spec) if spec else None
    if file is None:
        raise HpcaError(f"{name} cannot be loaded: Python finds no source of a module {location!r}")
    return file


def find_named_file(name: str, folder: Path) -> Path:
    """Return the file that a name points to, or raise HpcaError. A relative path starts from `folder`.

    The file is not run, though the packages that contain a named module are.
    """
    with fresh_imports(folder=None):
        return _locate(name, folder)


def _create_private_module(file: Path, package: str = "") -> ModuleType:
    module_name = _PRIVATE_PREFIX + file.stem.replace(".", "_")
    if package:
        module_name = f"{package}.{module_name}"
    loader = SourceLoader(module_name, str(file))
    spec = importlib.util.spec_from_file_location(module_name, file, loader=loader, submodule_search_locations=None)
    assert spec is not None
    module = importlib.util.module_from_spec(spec)
    sys.modules[module_name] = module
    return module


def _run_file(file: Path) -> ModuleType:
    module = _create_private_module(file)
    namesake = find_user_module(file.stem)
    is_importable = namesake is not None and source_file(namesake) == file
    if is_importable:
        sys.modules[file.stem] = module  # A helper that imports this file in turn must not run it a second time.
    try:
        module.__loader__.exec_module(module)  # type: ignore[union-attr]
    finally:
        if is_importable:
            sys.modules.pop(file.stem, None)
    return module


def _run_module(module_name: str, file: Path) -> ModuleType:
    spec = importlib.util.find_spec(module_name)
    assert spec is not None
    if is_user_module(spec):
        return importlib.import_module(module_name)
    # An installed package is imported only once. The named module still gets a copy, so that its globals start afresh.
    module = _create_private_module(file, package=spec.parent or "")
    module.__loader__.exec_module(module)  # type: ignore[union-attr]
    return module


def _find_dependencies(module: ModuleType, file: Path) -> dict[str, Path]:
    """Return the file of a module that has just run, and those of the user's modules that it may import."""
    if top_level_name(module.__name__) == "hpca_mode":
        return {}
    files = find_source_files([top_level_name(module.__name__), *read_imports(module.__name__, file).anywhere])

    # Add what was imported under a computed name. A package that only a library has imported is left out, since that
    # would not have happened if the library had been imported before.
    packages = {top_level_name(name) for name in files}
    computed_names = []
    for name, imported in imported_user_modules().items():
        is_nearby = Path(getattr(imported, "__file__", None) or "").is_relative_to(file.parent)
        if is_nearby or top_level_name(name) in packages:
            computed_names.append(name)
    return files | find_source_files(computed_names) | {module.__name__: file}


def _find_deferred_files(files: dict[str, Path]) -> dict[str, Path]:
    """Return the files that are imported inside functions of these files, with all that those import."""
    names: set[str] = set()
    for module_name, file in files.items():
        names |= read_imports(module_name, file).in_functions
    return find_source_files(names)


def lay_out_by_module(files: dict[str, Path]) -> dict[str, Path]:
    """Return the user's own files, by the relative paths under which one folder gives them the same module names."""
    layout = {}
    for module_name, file in files.items():
        if module_name.startswith(_PRIVATE_PREFIX):
            layout[file.name] = file
        elif _PRIVATE_PREFIX not in module_name:  # Otherwise it is the private copy of an installed module.
            suffix = "/__init__.py" if file.name == "__init__.py" else ".py"
            layout[module_name.replace(".", "/") + suffix] = file
    return layout


def load_user_code(name: str, folder: Path, owner: object, is_stored_copy: bool = False) -> LoadedCode:
    """Run a fresh copy of the named file and of the user's modules that it imports, and return the named member.

    So an edit takes effect without a restart, and no global variable carries over from one trial to the next.

    Args:
        name: `file.py:NAME` or `package.module:NAME`.
        folder: The folder that a relative path starts from.
        owner: An object that lives for as long as the code is in use. See `reserve_deferred_imports`.
        is_stored_copy: Whether `folder` has the layout of `lay_out_by_module`, and so holds the named module too.

    Raises:
        HpcaError: If the file or the member does not exist, or running the file raises an error.
    """
    location, _, member = name.rpartition(":")
    is_path = location.endswith(".py")
    search_first = _locate(name, folder).parent if is_path else None
    if is_stored_copy:
        search_first = folder
    with fresh_imports(search_first) as deferred_files:
        file = _locate(name, folder)
        with _explain_errors(name):
            module = _run_file(file) if is_path else _run_module(location, file)
        files = _find_dependencies(module, file)
        needed_later = _find_deferred_files(files)
        reserve_deferred_imports(needed_later, owner)
        deferred_files.update(needed_later)

    if not hasattr(module, member):
        members = [key for key, value in vars(module).items() if inspect.isfunction(value) or inspect.isclass(value)]
        raise HpcaError(f"{location}: {describe_unknown_name('function or class', member, members)}")
    return LoadedCode(getattr(module, member), files)
