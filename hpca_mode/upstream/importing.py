"""Imports and builds an upstream's code without letting it affect the rest of the process."""

import io
import sys
from collections.abc import Collection, Iterator
from contextlib import chdir, contextmanager, redirect_stdout
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import torch


@cache
def import_upstream(folder: Path, *names: str) -> tuple[Any, ...]:
    """Import the named modules from the folder, and return them in the same order.

    `sys.modules` and `sys.path` are left as they were, since a user may also have modules called `utils` or `model`.
    The upstream gets an empty module for wandb, so that nothing can log in or upload.
    """
    top_level_names = {path.stem for path in folder.iterdir() if path.suffix == ".py" or path.is_dir()} | {"wandb"}
    hidden_modules = _pop_modules(top_level_names)
    sys.modules["wandb"] = ModuleType("wandb")
    for path in folder.iterdir():
        # The upstream's folders have no __init__.py, so a user's package of the same name would otherwise win.
        if path.is_dir() and path.name.isidentifier():
            package = ModuleType(path.name)
            package.__path__ = [str(path)]
            sys.modules[path.name] = package
    try:
        with (
            mock.patch.object(sys, "path", [str(folder), *sys.path]),
            mock.patch.object(sys, "dont_write_bytecode", True),
        ):
            return tuple(import_module(name) for name in names)
    finally:
        _pop_modules(top_level_names)
        sys.modules.update(hidden_modules)


def _pop_modules(top_level_names: Collection[str]) -> dict[str, ModuleType]:
    """Remove these modules and their submodules from `sys.modules`, and return them."""
    names = [name for name in list(sys.modules) if name.split(".")[0] in top_level_names]
    return {name: sys.modules.pop(name) for name in names}


@contextmanager
def isolated_build(folder: Path, seed: int) -> Iterator[None]:
    """Let upstream code build a model in its own folder, silently, and from a seeded global generator.

    The working directory, standard output and the generator are restored afterwards.
    """
    with chdir(folder), redirect_stdout(io.StringIO()), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
