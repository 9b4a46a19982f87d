"""The digests that formats 3 and 4 hold for a user's code in a file.

They cover only the top-level statements that the named class or function can reach. Format 3 looked at its file alone.
Format 4 added its helpers, which are the modules beside that file and the package that it is part of. No code is run.
"""

import ast
import hashlib
import json
import sys
import sysconfig
from importlib import machinery
from importlib.util import resolve_name
from pathlib import Path
from typing import NamedTuple

#: Code that uses one of these names can reach a definition without naming it.
_REFLECTION = {
    "getattr", "attrgetter", "getmembers", "globals", "vars", "eval", "exec",
    "__dict__", "__subclasses__", "__init_subclass__",
}  # fmt: skip


class FileDigests(NamedTuple):
    """The two digests of one class or function. They are equal if it uses no helper."""

    without_helpers: str
    with_helpers: str


class _Module(NamedTuple):
    package: str
    statements: list[ast.stmt]


def earlier_file_digests(name: str, file: Path) -> FileDigests:
    """Return the digests of `file.py:NAME` or `package.module:NAME`, whose source is in `file`.

    They are empty if a file cannot be parsed, since no earlier release accepted such code.
    """
    location, _, member = name.rpartition(":")
    module_name = file.stem.replace(".", "_") if location.endswith(".py") else location
    try:
        statements = _read_statements(file)
        helper_texts = _reached_in_helpers(_HelperFinder(file, module_name), statements, member)
    except (SyntaxError, ValueError):
        return FileDigests("", "")
    file_digest = _hash(_unparse(_reached_in_file(statements, member)))
    if not helper_texts:
        return FileDigests(file_digest, file_digest)
    return FileDigests(file_digest, _hash(json.dumps([file_digest, helper_texts], sort_keys=True)))


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _unparse(statements: list[ast.stmt]) -> str:
    return "\n".join(ast.unparse(statement) for statement in statements)


def _read_statements(file: Path) -> list[ast.stmt]:
    """Return a file's top-level statements, with all docstrings removed."""
    tree = ast.parse(file.read_bytes(), file)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node) is not None:
            node.body = node.body[1:]
    return tree.body


def _without_main_block(statements: list[ast.stmt]) -> list[ast.stmt]:
    main_test = "__name__ == '__main__'"
    return [node for node in statements if not (isinstance(node, ast.If) and ast.unparse(node.test) == main_test)]


def _walk(statements: list[ast.stmt]) -> list[ast.AST]:
    return [node for statement in statements for node in ast.walk(statement)]


def _defined_names(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    if isinstance(statement, ast.Assign) and all(isinstance(target, ast.Name) for target in statement.targets):
        return {ast.unparse(target) for target in statement.targets}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).split(".")[0] for alias in statement.names} - {"*"}
    return set()


def _used_names(statements: list[ast.stmt]) -> set[str]:
    names = set()
    for node in _walk(statements):
        if isinstance(node, ast.Name):
            names.add(node.id)
        elif isinstance(node, ast.Attribute):
            names.add(node.attr)
        elif isinstance(node, ast.alias):
            names.add(node.name)
    return names


def _is_reached(statement: ast.stmt, needed: set[str]) -> bool:
    """Return whether the statement defines a needed name, or defines nothing and so may have any effect."""
    defined = _defined_names(statement)
    return not defined or bool(defined & needed)


def _without_unneeded_imports(statement: ast.stmt, needed: set[str]) -> ast.stmt:
    if not isinstance(statement, ast.ImportFrom):
        return statement
    aliases = [alias for alias in statement.names if (alias.asname or alias.name) in needed | {"*"}]
    return ast.ImportFrom(statement.module, aliases, statement.level)


def _reached_in_file(statements: list[ast.stmt], member: str) -> list[ast.stmt]:
    needed = {member}
    while True:
        reached = [statement for statement in statements if _is_reached(statement, needed)]
        variables = {node.id for node in _walk(reached) if isinstance(node, ast.Name)}
        if variables <= needed:
            return [_without_unneeded_imports(statement, needed) for statement in reached]
        needed |= variables


def _reached_in_helper(statements: list[ast.stmt], needed: set[str]) -> list[ast.stmt]:
    if needed & _REFLECTION:
        return statements
    reached = []
    for statement in statements:
        # A decorated definition always counts, because its decorator may register it somewhere.
        if _is_reached(statement, needed) or getattr(statement, "decorator_list", None):
            reached.append(_without_unneeded_imports(statement, needed))
    return reached


def _imported_modules(module: _Module, reached: list[ast.stmt], needed: set[str]) -> set[str]:
    """Return the absolute names that the top-level imports or the reached statements may import, with their parents."""
    top_level = [statement for statement in module.statements if isinstance(statement, ast.Import | ast.ImportFrom)]
    written = []
    for node in _walk([*top_level, *reached]):
        if isinstance(node, ast.Import):
            written += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            source = _resolve("." * node.level + (node.module or ""), module.package)
            members = {alias.name for alias in node.names}
            written += [f"{source}.{member}" for member in (needed if "*" in members else members)]
        elif isinstance(node, ast.Call) and node.args:
            is_import = ast.unparse(node.func).rpartition(".")[2] in ("import_module", "__import__")
            argument = node.args[0]
            if is_import and isinstance(argument, ast.Constant) and isinstance(argument.value, str):
                written.append(_resolve(argument.value, module.package))

    names = set()
    for name in written:
        parts = name.split(".")
        names |= {".".join(parts[:length]) for length in range(1, len(parts) + 1)}
    return names


def _resolve(name: str, package: str) -> str:
    try:
        return resolve_name(name, package)
    except ImportError:
        return ""


def _reached_in_helpers(finder: "_HelperFinder", statements: list[ast.stmt], member: str) -> dict[str, str]:
    """Return the text of the reached statements of each helper, by the helper's name.

    A definition is reached if any reached statement, in any module, uses its name as a variable or an attribute.
    """
    named_module = _Module(finder.package, _without_main_block(statements))
    start = _reached_in_file(named_module.statements, member)
    needed = {member, "__getattr__", *_used_names(start)}
    helpers: dict[str, _Module | None] = {}
    while True:
        imported = _imported_modules(named_module, start, needed)
        used = set()
        texts = {}
        for name, helper in helpers.items():
            if helper:
                reached = _reached_in_helper(helper.statements, needed)
                imported |= _imported_modules(helper, reached, needed)
                used |= _used_names(reached)
                texts[name] = _unparse(reached)
        unread = imported - helpers.keys()
        if not unread and used <= needed:
            return {name: text for name, text in texts.items() if text}
        needed |= used
        helpers |= {name: finder.read(name) for name in unread}


def _is_installed(path: Path) -> bool:
    in_site_packages = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return in_site_packages or path.is_relative_to(sysconfig.get_path("stdlib"))


def _find_in_folder(name: str, folder: Path | str) -> machinery.ModuleSpec | None:
    extensions = (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES)
    sources = (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES)
    return machinery.FileFinder(str(folder), extensions, sources).find_spec(name)


class _HelperFinder:
    """Finds the helpers of the module with this file and dotted name."""

    def __init__(self, file: Path, module_name: str) -> None:
        self._file = file
        self._has_helpers = not module_name.startswith("hpca_mode.") and not _is_installed(file)
        is_package = file.name == "__init__.py" and module_name != "__init__"
        self.package = module_name if is_package else module_name.rpartition(".")[0]
        #: The folder that holds the file, or its outermost package.
        self._root = file.parents[len(self.package.split(".")) if self.package else 0]

    def read(self, name: str) -> _Module | None:
        spec = self._find(name)
        if spec is None or not spec.origin or not spec.origin.endswith(".py"):
            return None
        return _Module(spec.parent or "", _without_main_block(_read_statements(Path(spec.origin))))

    def _find(self, name: str) -> machinery.ModuleSpec | None:
        if not name or name == "hpca_mode" or not self._has_helpers:
            return None
        parent_name = name.rpartition(".")[0]
        if not parent_name:
            return self._find_top_level(name)
        parent = self._find(parent_name)
        folders = parent.submodule_search_locations if parent else None
        return next(filter(None, (_find_in_folder(name, folder) for folder in folders or [])), None)

    def _find_top_level(self, name: str) -> machinery.ModuleSpec | None:
        beside = _find_in_folder(name, self._root)
        if beside is None and name not in self._file.parts:
            return None
        specs = (finder.find_spec(name, None) for finder in sys.meta_path if hasattr(finder, "find_spec"))
        on_path = next(filter(None, specs), None)
        if on_path is None:
            return beside

        locations = [Path(folder) for folder in on_path.submodule_search_locations or []]
        if not locations and on_path.has_location:
            locations = [Path(str(on_path.origin))]
        if not locations or any(_is_installed(location) for location in locations):
            return None
        if beside and (beside.origin or not on_path.origin):  # A bare folder gives way to a module, as in Python.
            return beside
        contains_the_file = any(self._file.is_relative_to(location) for location in locations)
        return on_path if contains_the_file else None
