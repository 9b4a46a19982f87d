"""`rule: file.py:function` or `rule: package.module:function`."""

import hashlib
import importlib
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hpca_mode.errors import HpcaError, unknown


def load_rule(name: str, folder: Path) -> tuple[Callable[..., Any], str]:
    """The function, and a digest of its file. A relative file is looked for in `folder`."""
    where, _, function = name.rpartition(":")
    path = folder / where
    if where.endswith(".py") and not path.is_file():
        raise HpcaError(f"the rule's file {path} does not exist")
    try:
        if where.endswith(".py"):
            module = type(sys)(f"hpca_rule_{path.stem}")
            module.__file__, sys.modules[module.__name__] = str(path), module
            sys.path.append(str(path.parent))  # It may import its neighbours, as a script would.
            # Compiled afresh: Python's bytecode cache misses an edit that keeps the size and the second.
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
        else:
            module = importlib.import_module(where)
    except Exception as error:
        raise HpcaError(f"the rule {name} cannot be loaded: {type(error).__name__}: {error}") from error
    rule = getattr(module, function, None)
    if not callable(rule):
        functions = [key for key, value in vars(module).items() if inspect.isfunction(value)]
        raise HpcaError(f"{where}: {unknown('function', function, functions)}")
    try:
        inspect.signature(rule).bind("patches", "activity", "weight")
    except (TypeError, ValueError) as error:
        raise HpcaError(f"the rule {name} must take (patches, activity, weight): {error}") from error
    return rule, hashlib.sha256(Path(str(module.__file__)).read_bytes()).hexdigest()[:16]
