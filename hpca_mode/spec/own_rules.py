"""A user's rule, named `file.py:NAME` or `package.module:NAME`: loading it, and noticing when it changes."""

import ast
import hashlib
import importlib.util
import inspect
import sys
from pathlib import Path
from typing import Any

from hpca_mode.errors import HpcaError, unknown


def source_of(name: str, folder: Path) -> Path:
    """A relative file is looked for in `folder`."""
    where = name.rpartition(":")[0]
    if where.endswith(".py"):
        if not (folder / where).is_file():
            raise HpcaError(f"the rule's file {folder / where} does not exist")
        return folder / where
    try:
        found = importlib.util.find_spec(where)
    except Exception as error:
        raise HpcaError(f"the rule {name} cannot be loaded: {type(error).__name__}: {error}") from error
    if found is None or not (found.origin or "").endswith(".py"):
        raise HpcaError(f"the rule {name} cannot be loaded: Python finds no source of a module {where!r}")
    return Path(str(found.origin))


def load(name: str, folder: Path) -> Any:
    """The function or class, from a fresh copy of its module, so that no global outlives a trial."""
    where, _, member = name.rpartition(":")
    path, is_file = source_of(name, folder), where.endswith(".py")
    module = type(sys)(f"hpca_rule_{path.stem}")
    module.__file__, sys.modules[module.__name__] = str(path), module
    if not is_file:
        module.__package__ = where if path.name == "__init__.py" else where.rpartition(".")[0]
    elif str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # It may import its neighbours, as a script would.
    before = set(sys.modules)
    try:
        # Compiled afresh: Python's bytecode cache misses an edit that keeps the size and the second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except Exception as error:
        raise HpcaError(f"the rule {name} cannot be loaded: {type(error).__name__}: {error}") from error
    finally:
        for added in set(sys.modules) - before:  # Its neighbours' globals must not last either.
            if Path(getattr(sys.modules[added], "__file__", None) or "/").parent == path.parent:
                del sys.modules[added]
    if not callable(found := getattr(module, member, None)):
        ours = [key for key, value in vars(module).items() if inspect.isfunction(value) or inspect.isclass(value)]
        raise HpcaError(f"{where}: {unknown('function or class', member, ours)}")
    return found


def _defines(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    if isinstance(statement, ast.Assign) and all(isinstance(target, ast.Name) for target in statement.targets):
        return {ast.unparse(target) for target in statement.targets}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).split(".")[0] for alias in statement.names} - {"*"}
    return set()


def digest(name: str, folder: Path) -> str:
    """Of the statements that the rule can reach. Comments, docstrings and the file's other rules do not count."""
    try:
        tree = ast.parse(source_of(name, folder).read_bytes())
    except (SyntaxError, ValueError) as error:
        raise HpcaError(f"the rule {name} cannot be loaded: {type(error).__name__}: {error}") from error
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node) is not None:
            node.body = node.body[1:]
    needed, reached = {name.rpartition(":")[2]}, list[ast.stmt]()
    while len(more := [one for one in tree.body if not _defines(one) or _defines(one) & needed]) > len(reached):
        reached = more
        needed |= {node.id for one in reached for node in ast.walk(one) if isinstance(node, ast.Name)}
    # An import counts by the names that the rule takes from it.
    for one in reached:
        if isinstance(one, ast.ImportFrom):
            one.names = [alias for alias in one.names if (alias.asname or alias.name) in needed | {"*"}]
    return hashlib.sha256("\n".join(map(ast.unparse, reached)).encode()).hexdigest()[:16]
