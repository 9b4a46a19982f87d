"""The fingerprint of source files, which changes with any edit but one to comments, docstrings or formatting.

Run folders and models store it, so it must never change for the same code. It depends neither on where the files lie
nor on the version of Python.
"""

import ast
import hashlib
from functools import lru_cache
from pathlib import Path
from typing import Any

from hpca_mode.support.files import fingerprint

#: `kind` tells `u"a"` from `"a"`, which is formatting.
_IGNORED_FIELDS = ("kind", "type_comment", "type_ignores")


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)


def _is_empty_string(node: Any) -> bool:
    return isinstance(node, ast.Constant) and node.value == ""


def _serialize(node: Any) -> Any:
    """Convert a syntax tree to lists and text. `ast.dump` would not do, since its output differs between Pythons."""
    if isinstance(node, list):
        return [_serialize(item) for item in node if not _is_docstring(item)]
    if not isinstance(node, ast.AST):
        return ascii(node)
    if isinstance(node, ast.JoinedStr):
        # Some versions of Python put empty strings between the parts of an f-string.
        return ["JoinedStr", [_serialize(part) for part in node.values if not _is_empty_string(part)]]

    fields = {}
    for name, value in ast.iter_fields(node):
        serialized = _serialize(value)
        # Empty fields are left out, because a new version of Python adds fields that are empty for existing syntax.
        if name not in _IGNORED_FIELDS and value is not None and serialized != []:
            fields[name] = serialized
    return [type(node).__name__, fields]


@lru_cache(maxsize=4096)  # Every trial checks the same files.
def _fingerprint_source(source: bytes) -> str:
    try:
        return fingerprint(_serialize(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError):
        # The file may never be run, so this is no error yet. Every byte of it counts instead.
        return hashlib.sha256(source).hexdigest()


def fingerprint_file(file: Path) -> str:
    """Return the fingerprint of one file's syntax tree."""
    return _fingerprint_source(file.read_bytes())


def fingerprint_files(files: dict[str, Path]) -> str:
    """Return one fingerprint of these files, which are given by their module names. A deleted file changes it."""
    return fingerprint({name: fingerprint_file(file) if file.is_file() else None for name, file in files.items()})
