"""The import of the classes and functions that `config.builtin_names` lists."""

from importlib import import_module
from typing import Any


def import_builtin(package: str, path: str) -> Any:
    """Import `module:member` from one of our packages, as in `import_builtin("rules", "oja:Oja")`."""
    module_name, member = path.split(":")
    module = import_module(f"hpca_mode.{package}.{module_name}")
    return getattr(module, member)
