"""The fingerprint of a class or function that was given as an object, for example from a notebook.

Such code may have no file, or a file that has been edited since it was imported. So the fingerprint describes what is
in memory: the bytecode, and the user's functions, classes and global values that the bytecode reads. A library's code
counts by its name alone. Bytecode differs between versions of Python, and so does this fingerprint.
"""

import dis
import hashlib
import inspect
import logging
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from hpca_mode.plugins.file_fingerprint import fingerprint_files
from hpca_mode.plugins.user_modules import (
    expand_import,
    find_source_files,
    is_library_name,
    is_user_module,
    is_user_path,
    top_level_name,
)
from hpca_mode.support.files import fingerprint

_SCALARS = (str, bytes, int, float, complex, type(None), range, Path)


def _is_library_module(name: str) -> bool:
    if name == "__main__":
        return False
    spec = getattr(sys.modules.get(name), "__spec__", None)
    return is_library_name(name) or (spec is not None and not is_user_module(spec))


def _is_user_function(value: Any) -> bool:
    if not isinstance(value, FunctionType):
        return False
    # A decorator copies `__module__` from the function that it wraps, so look at where the code really is.
    return is_user_path(value.__code__.co_filename) and not is_library_name(value.__globals__.get("__name__", ""))


def _nested_code(code: CodeType) -> list[CodeType]:
    """Return a function's code, and that of the functions and comprehensions within it."""
    nested = [code]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            nested += _nested_code(constant)
    return nested


def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [instruction for instruction in dis.get_instructions(code) if instruction.opname != "EXTENDED_ARG"]


def _imported_names(code: CodeType, package: str) -> set[str]:
    names = set()
    instructions = _instructions(code)
    for index, instruction in enumerate(instructions):
        if instruction.opname == "IMPORT_NAME":
            # The two instructions before it load the number of leading dots, and the names after `import`.
            dots = "." * instructions[index - 2].argval
            members = instructions[index - 1].argval or ()
            names |= expand_import(dots + instruction.argval, members, package)
    return names


class _Describer:
    """Converts a value, and everything of the user's that it refers to, into nested lists of text."""

    def __init__(self, include_mutable: bool) -> None:
        self._include_mutable = include_mutable
        #: Each visited object with its number, by id. Holding the object keeps its id from being reused.
        self._visited: dict[int, tuple[int, object]] = {}

    def describe(self, value: Any) -> Any:
        if isinstance(value, _SCALARS):
            return repr(value)
        if isinstance(value, tuple):
            return [self.describe(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(repr(self.describe(item)) for item in value)
        if id(value) in self._visited:
            number, _ = self._visited[id(value)]
            return f"object {number}"
        self._visited[id(value)] = (len(self._visited), value)
        return self._describe_object(value)

    def _describe_object(self, value: Any) -> Any:
        if isinstance(value, list):
            return self.describe(tuple(value))
        if isinstance(value, Mapping):
            return self.describe(tuple(value.items()))
        if isinstance(value, ModuleType):
            return value.__name__
        if isinstance(value, logging.Logger):
            return "logger"  # It refers to every other logger in the process.
        if isinstance(value, staticmethod | classmethod):
            return self.describe(value.__func__)
        if isinstance(value, MethodType):
            return self.describe((value.__func__, value.__self__ if self._counts(value.__self__) else None))
        if isinstance(value, property):
            return self.describe((value.fget, value.fset))
        if isinstance(value, partial):
            return self.describe((value.func, value.args, value.keywords))
        if _is_user_function(value):
            return self._describe_function(value)
        if inspect.isclass(value) and not _is_library_module(value.__module__):
            return self._describe_class(value)
        if inspect.isclass(value) or inspect.isroutine(value):
            return self._describe_library_code(value)
        if hasattr(value, "tolist"):  # An array or a tensor.
            return hashlib.sha256(repr(value.tolist()).encode()).hexdigest()
        text_without_address = "" if getattr(value, "__dict__", None) else str(value).partition(" at 0x")[0]
        return self.describe((type(value), getattr(value, "__dict__", None), text_without_address))

    def _counts(self, value: object) -> bool:
        """Return whether a value that the code reads is part of the fingerprint."""
        is_code = inspect.isroutine(value) or isinstance(value, type | ModuleType | property | partial)
        return self._include_mutable or is_code or isinstance(value, (*_SCALARS, tuple))

    def _describe_library_code(self, value: Any) -> Any:
        # A library's decorator, such as `torch.no_grad()` or `functools.cached_property`, may wrap the user's code.
        wrapped = getattr(value, "__wrapped__", None) or getattr(value, "func", None)
        if inspect.isroutine(wrapped):
            return self.describe(wrapped)
        package = top_level_name(getattr(value, "__module__", None) or "")
        return [package, getattr(value, "__qualname__", "")]

    def _describe_class(self, user_class: type) -> Any:
        attributes = {}
        for name, value in sorted(vars(user_class).items()):
            is_bookkeeping = name.startswith(("__", "_abc_")) and not inspect.isroutine(value)
            is_ignored_cache = name.startswith("_") and not self._counts(value)
            if not is_bookkeeping and not is_ignored_cache:
                attributes[name] = value
        # pydantic moves a rule's private attributes here.
        for name, private in vars(user_class).get("__private_attributes__", {}).items():
            attributes[name] = private.default_factory or private.default
        return self.describe((user_class.__bases__, attributes))

    def _describe_function(self, function: FunctionType) -> Any:
        codes = _nested_code(function.__code__)
        package = function.__globals__.get("__package__") or ""
        imported_names = {name for code in codes for name in _imported_names(code, package)}
        values_read = [value for value in self._values_read(function, codes) if self._counts(value)]
        return [
            [self._describe_code(code) for code in codes],
            self.describe((function.__defaults__, function.__kwdefaults__, *values_read)),
            # A module that is imported inside the function may not be in memory yet, so its file counts instead.
            fingerprint_files(find_source_files(imported_names)),
        ]

    def _describe_code(self, code: CodeType) -> Any:
        """Describe the instructions by their arguments' values, so that line numbers and docstrings do not count."""
        description = [code.co_varnames, code.co_exceptiontable.hex()]
        for instruction in _instructions(code):
            argument = instruction.argval
            if instruction.opcode in dis.hasconst and instruction.arg is not None:
                argument = code.co_consts[instruction.arg]  # Python 3.11's `argval` lacks a call's keyword names.
            if isinstance(argument, CodeType):
                argument = None  # It is described in its own turn.
            description.append((instruction.opname, self.describe(argument)))
        return description

    @staticmethod
    def _values_read(function: FunctionType, codes: list[CodeType]) -> list[Any]:
        """Return the globals and closure variables that a function reads, and the attributes of the user's modules."""
        instructions = [instruction for code in codes for instruction in _instructions(code)]
        loaded = {step.argval for step in instructions if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        # A global that the function assigns to, such as a counter, is its state and not part of its definition.
        assigned = {step.argval for step in instructions if step.opname == "STORE_GLOBAL"}
        values = [function.__globals__[name] for name in sorted(loaded - assigned) if name in function.__globals__]
        values += [cell.cell_contents for cell in function.__closure__ or ()]

        # For `kit.maths.gain()`, follow every name in the code through the user's modules.
        attribute_names = sorted({name for code in codes for name in code.co_names})
        searched_modules = []
        for value in values:  # The list grows as modules are searched.
            if not isinstance(value, ModuleType) or value in searched_modules or _is_library_module(value.__name__):
                continue
            searched_modules.append(value)
            values.extend(vars(value)[name] for name in attribute_names if name in vars(value))
        return values


def fingerprint_object(value: object, include_mutable: bool = True) -> str:
    """Return the fingerprint of a class, a function or a callable object.

    Args:
        value: The object.
        include_mutable: Whether global lists, dictionaries and other objects count. Saved models leave them out,
            because training may have written to them before the model is saved.
    """
    return fingerprint(_Describer(include_mutable).describe(value))
