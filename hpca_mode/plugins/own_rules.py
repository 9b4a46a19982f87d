"""A user's rule or learner, named `file.py:NAME` or `package.module:NAME`: loading it, and noticing when it changes."""

import hashlib
import importlib.util
import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hpca_mode.errors import HpcaError, place_of, unknown
from hpca_mode.plugins import own_code
from hpca_mode.plugins.own_modules import FreshModules, Helpers
from hpca_mode.support.files import fingerprint


@contextmanager
def _loading(name: str, *errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except errors as error:
        place = "" if isinstance(error, SyntaxError) else place_of(error)  # That error names its own place.
        raise HpcaError(f"{name} cannot be loaded: {type(error).__name__}: {error}{place}") from error


def source_of(name: str, folder: Path) -> Path:
    """A relative file is looked for in `folder`."""
    where = name.rpartition(":")[0]
    if where.endswith(".py"):
        if not (folder / where).is_file():
            raise HpcaError(f"the file {folder / where} does not exist")
        return folder / where
    with _loading(name, Exception):
        found = importlib.util.find_spec(where)
    if found is None or not (found.origin or "").endswith(".py"):
        raise HpcaError(f"{name} cannot be loaded: Python finds no source of a module {where!r}")
    return Path(str(found.origin))


def _helpers(name: str, folder: Path) -> Helpers:
    where, path = name.rpartition(":")[0], source_of(name, folder).absolute()
    return Helpers(path, path.stem.replace(".", "_") if where.endswith(".py") else where)


def load(name: str, folder: Path) -> Any:
    """What the name stands for, in a fresh copy of its module and its helpers, so that no global outlives a trial."""
    where, _, member = name.rpartition(":")
    helpers = _helpers(name, folder)
    if where.endswith(".py") and str(helpers.path.parent) not in sys.path:
        sys.path.append(str(helpers.path.parent))  # For a library, such as pickle, that imports a helper by name.
    with _loading(name, Exception):
        module = FreshModules(helpers).rule_module()
    if not hasattr(module, member):
        ours = [key for key, value in vars(module).items() if inspect.isfunction(value) or inspect.isclass(value)]
        raise HpcaError(f"{where}: {unknown('function or class', member, ours)}")
    return getattr(module, member)


def file_digest(name: str, folder: Path) -> str:
    """Of the statements that the rule can reach in its file. Comments, docstrings and other rules do not count.

    Earlier run folders and models of format 3 hold this one, even for a rule that has helpers.
    """
    with _loading(name, SyntaxError, ValueError):
        code = own_code.own_file(source_of(name, folder), name.rpartition(":")[2])
    return hashlib.sha256(code.encode()).hexdigest()[:16]


def digest(name: str, folder: Path) -> str:
    """Of the statements that the rule can reach, in its file and in its helpers."""
    with _loading(name, SyntaxError, ValueError):
        in_helpers = own_code.in_helpers(_helpers(name, folder), name.rpartition(":")[2])
    return fingerprint(file_digest(name, folder), in_helpers) if in_helpers else file_digest(name, folder)
