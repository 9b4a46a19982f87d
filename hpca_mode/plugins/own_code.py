"""The statements that a user's rule can reach, in its own file and in its helpers. Nothing here runs them."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import resolve_name
from pathlib import Path

from hpca_mode.plugins.own_modules import Helpers, source_file

#: Code that uses one of these can reach a definition without naming it.
_REFLECTION = {
    "getattr", "attrgetter", "getmembers", "globals", "vars", "eval", "exec",
    "__dict__", "__subclasses__", "__init_subclass__",
}  # fmt: skip
_IMPORT_FUNCTIONS = {"import_module", "__import__"}


def _statements(path: Path) -> list[ast.stmt]:
    """Without docstrings."""
    tree = ast.parse(path.read_bytes(), path)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node) is not None:
            node.body = node.body[1:]
    return tree.body


def _defines(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    if isinstance(statement, ast.Assign) and all(isinstance(target, ast.Name) for target in statement.targets):
        return {ast.unparse(target) for target in statement.targets}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).split(".")[0] for alias in statement.names} - {"*"}
    return set()


def _narrowed(statement: ast.stmt, needed: set[str]) -> ast.stmt:
    """An import counts by the names that the rule takes from it."""
    if not isinstance(statement, ast.ImportFrom):
        return statement
    taken = [alias for alias in statement.names if (alias.asname or alias.name) in needed | {"*"}]
    return ast.ImportFrom(statement.module, taken, statement.level)


def _as_text(statements: list[ast.stmt]) -> str:
    return "\n".join(map(ast.unparse, statements))


def _reached_in_file(statements: list[ast.stmt], member: str) -> list[ast.stmt]:
    """Stored digests rest on this selection, so it must not change."""
    needed, reached = {member}, list[ast.stmt]()
    while len(more := [one for one in statements if not _defines(one) or _defines(one) & needed]) > len(reached):
        reached = more
        needed |= {node.id for one in reached for node in ast.walk(one) if isinstance(node, ast.Name)}
    return [_narrowed(one, needed) for one in reached]


def own_file(path: Path, member: str) -> str:
    """What the function or class `member` can reach in its file, as text without comments."""
    return _as_text(_reached_in_file(_statements(path), member))


def _runs_on_import(statement: ast.stmt) -> bool:
    return not (isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'")


def _names(statements: list[ast.stmt]) -> Iterator[str]:
    for node in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(node, ast.Name):
            yield node.id
        elif isinstance(node, ast.Attribute):
            yield node.attr
        elif isinstance(node, ast.alias):
            yield node.name


@dataclass(frozen=True)
class _Module:
    package: str
    statements: list[ast.stmt]

    def reached(self, needed: set[str]) -> list[ast.stmt]:
        """A decorated definition always counts, because its decorator may register it somewhere."""
        if needed & _REFLECTION:
            return self.statements
        return [
            _narrowed(one, needed)
            for one in self.statements
            if not _defines(one) or _defines(one) & needed or getattr(one, "decorator_list", None)
        ]

    def imports(self, reached: list[ast.stmt], needed: set[str]) -> Iterator[str]:
        """The dotted names of what may be imported, when this module is or when the reached statements run."""
        at_top = [one for one in self.statements if isinstance(one, ast.Import | ast.ImportFrom)]
        for node in (node for statement in (*at_top, *reached) for node in ast.walk(statement)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                source = self._absolute("." * node.level + (node.module or ""))
                members = {alias.name for alias in node.names}
                yield from (f"{source}.{member}" for member in (needed if "*" in members else members))
            elif isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] in _IMPORT_FUNCTIONS:
                written = (one.value for one in node.args[:1] if isinstance(one, ast.Constant))
                yield from (self._absolute(name) for name in written if isinstance(name, str))

    def _absolute(self, name: str) -> str:
        """Empty for a relative name that Python would refuse."""
        try:
            return resolve_name(name, self.package)
        except ImportError:
            return ""


def _with_packages(name: str) -> list[str]:
    """`a.b.c` → `a`, `a.b` and `a.b.c`."""
    parts = name.split(".")
    return [".".join(parts[:count]) for count in range(1, len(parts) + 1)]


def _read(helpers: Helpers, name: str) -> _Module | None:
    spec = helpers.find(name)
    path = source_file(spec) if spec else None
    return _Module(spec.parent or "", list(filter(_runs_on_import, _statements(path)))) if spec and path else None


def in_helpers(helpers: Helpers, member: str) -> dict[str, str]:
    """Each helper's name → what the rule can reach in it, directly or through other helpers.

    A definition is reached if any reached statement, in any module, uses its name as a variable or an attribute.
    That may take in too much, but needs no knowledge of aliases, and of what each package passes on.
    """
    statements = list(filter(_runs_on_import, _statements(helpers.path)))
    start = _reached_in_file(statements, member)
    needed = {member, "__getattr__", *_names(start)}
    modules: dict[str, _Module | None] = {}
    while True:
        imported = set(_Module(helpers.package, statements).imports(start, needed))
        used, texts = set[str](), {}
        for name, module in sorted(modules.items()):
            if module:
                reached = module.reached(needed)
                imported.update(module.imports(reached, needed))
                used.update(_names(reached))
                texts[name] = _as_text(reached)
        unread = {name for one in imported for name in _with_packages(one)} - modules.keys()
        if not unread and used <= needed:
            return {name: text for name, text in texts.items() if text}
        needed |= used
        modules |= {name: _read(helpers, name) for name in unread}
