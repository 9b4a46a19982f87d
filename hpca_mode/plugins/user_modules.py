"""Which modules are the user's own, and which of them a source file imports. Nothing here runs a module.

A module is the user's if it belongs neither to the standard library nor to an installed package. It may lie beside
a rule's file, for example, or in a repository on `sys.path`.
"""

import ast
import importlib.util
import sys
from collections.abc import Iterable
from functools import cache, lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import distributions
from pathlib import Path
from typing import NamedTuple

from hpca_mode.errors import is_users_file

#: These are never the user's, even if they run from a checkout. A process cannot import them a second time.
_LIBRARIES = {"hpca_mode", "torch", "torchvision", "numpy", "scipy", "pandas", "pydantic", *sys.stdlib_module_names}
_IMPORT_FUNCTIONS = ("import_module", "__import__")


@cache
def _list_installed_names(folder: Path) -> set[str]:
    """Return the names of the files and folders that an installer has put directly into this folder."""
    names = set()
    for distribution in distributions(path=[str(folder)]):
        if distribution.read_text("INSTALLER"):  # The egg-info that a build leaves in a repository has no such file.
            names |= {file.parts[0] for file in distribution.files or []}
    return names


@cache
def is_user_path(path: str) -> bool:
    """Return whether a file or folder is the user's own. A package from `pip install --target` is not."""
    if not is_users_file(path):
        return False
    return not any(entry.name in _list_installed_names(entry.parent) for entry in (Path(path), *Path(path).parents))


def top_level_name(module_name: str) -> str:
    """Return the first part of a dotted name."""
    return module_name.partition(".")[0]


def is_library_name(module_name: str) -> bool:
    """Return whether the name belongs to the standard library, to hpca-mode, or to a library that it is built on."""
    return top_level_name(module_name) in _LIBRARIES


def is_user_module(spec: ModuleSpec) -> bool:
    """Return whether the module or package is the user's own."""
    if is_library_name(spec.name):
        return False
    if spec.has_location:
        return is_user_path(str(spec.origin))
    folders = list(spec.submodule_search_locations or [])  # A folder without `__init__.py` has only these.
    return bool(folders) and all(is_user_path(folder) for folder in folders)


def normalize_path(file: Path) -> Path:
    """Return an absolute path without `..`. A link to a file is not followed, since its helpers lie beside the link."""
    return file.parent.resolve() / file.name


def source_file(spec: ModuleSpec) -> Path | None:
    """Return the module's .py file. A compiled extension and a folder without `__init__.py` have none."""
    if spec.origin and spec.origin.endswith(".py"):
        return normalize_path(Path(spec.origin))
    return None


class ImportedNames(NamedTuple):
    """The absolute names of the modules that a file may import. Some are attributes of modules instead."""

    anywhere: frozenset[str]
    #: Those that are imported inside a function, and so only when that function runs.
    in_functions: frozenset[str]


def expand_import(module: str, members: Iterable[str], package: str) -> set[str]:
    """Return the absolute name of everything that `from module import members` may import, parent packages included.

    `module` may start with dots, and is then relative to `package`.
    """
    try:
        absolute = importlib.util.resolve_name(module, package)
    except ImportError:
        return set()  # Python would reject this relative import too.
    parts = absolute.split(".")
    names = {".".join(parts[:length]) for length in range(1, len(parts) + 1)}
    return names | {f"{absolute}.{member}" for member in members}


def _is_import_call(node: ast.Call) -> bool:
    """Return whether the call is like `importlib.import_module("name")`, with the name written out."""
    function_name = ast.unparse(node.func).rpartition(".")[2]
    return function_name in _IMPORT_FUNCTIONS and bool(node.args) and isinstance(node.args[0], ast.Constant)


def _names_imported_below(root: ast.AST, package: str) -> set[str]:
    names = set()
    for node in ast.walk(root):
        if isinstance(node, ast.Import):
            for alias in node.names:
                names |= expand_import(alias.name, [], package)
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            names |= expand_import(module, [alias.name for alias in node.names], package)
        elif isinstance(node, ast.Call) and _is_import_call(node):
            names |= expand_import(str(ast.literal_eval(node.args[0])), [], package)
    return names


@lru_cache(maxsize=4096)  # A run loads the same files many times.
def _parse_imports(source: bytes, package: str) -> ImportedNames:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return ImportedNames(frozenset(), frozenset())  # Python reports the error if the file is ever run.
    in_functions = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            in_functions |= _names_imported_below(node, package)
    return ImportedNames(frozenset(_names_imported_below(tree, package)), frozenset(in_functions))


def read_imports(module_name: str, file: Path) -> ImportedNames:
    """Return what the file of this module may import."""
    is_package = file.name == "__init__.py"
    package = module_name if is_package else module_name.rpartition(".")[0]
    return _parse_imports(file.read_bytes(), package)


def find_user_module(name: str) -> ModuleSpec | None:
    """Return the module that Python would import under this name, if it exists and is the user's."""
    if not name or is_library_name(name):
        return None
    parent_name, _, child_name = name.rpartition(".")
    if parent_name:
        # `importlib.util.find_spec` would run the parent package, so look in the parent's folders instead.
        parent = find_user_module(parent_name)
        if parent is None or not parent.submodule_search_locations:
            return None
        return PathFinder.find_spec(child_name, list(parent.submodule_search_locations))
    try:
        spec = importlib.util.find_spec(name)
    except ValueError:
        return None  # The module was made in memory, and has no spec.
    return spec if spec and is_user_module(spec) else None


def find_source_files(module_names: Iterable[str]) -> dict[str, Path]:
    """Return the files of the user's modules among these, and of all that they import, directly or not, by name."""
    files = {}
    visited = set()
    pending = list(module_names)
    while pending:
        name = pending.pop()
        if name in visited:
            continue
        visited.add(name)
        spec = find_user_module(name)
        file = source_file(spec) if spec else None
        if file:
            files[name] = file
            pending.extend(read_imports(name, file).anywhere)
    return files
