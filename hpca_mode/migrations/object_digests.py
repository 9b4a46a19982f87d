"""The digest that format 4 holds for a class or function that was given as an object.

It covers the bytecode, and the user's code and global values that the bytecode names. It differs between versions of
Python.
"""

import dis
import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

_SCALARS = (str, bytes, int, float, complex, type(None), range, Path)


def _is_library(module_name: str | None) -> bool:
    if module_name is None or module_name in sys.builtin_module_names or module_name.partition(".")[0] == "hpca_mode":
        return True
    file = getattr(sys.modules.get(module_name), "__file__", None)
    if not file or module_name == "__main__":
        return False
    return any(Path(file).is_relative_to(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib"))


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested_code(constant)


class _Tokenizer:
    """Converts a value, and everything that it refers to, into a sequence of strings."""

    def __init__(self, include_mutable: bool) -> None:
        self._include_mutable = include_mutable
        self._visited: dict[int, object] = {}

    def tokenize(self, value: Any) -> Iterator[str]:
        if isinstance(value, _SCALARS):
            yield repr(value)
        elif isinstance(value, set | frozenset):
            yield from sorted(" ".join(self.tokenize(item)) for item in value)
        elif id(value) in self._visited and not isinstance(value, tuple):
            yield "again"
        else:
            self._visited[id(value)] = value
            yield from self._tokenize_object(value)

    def _tokenize_object(self, value: Any) -> Iterator[str]:
        if isinstance(value, ModuleType):
            yield value.__name__
        elif isinstance(value, list | tuple | Mapping):
            for item in value.items() if isinstance(value, Mapping) else value:
                yield from self.tokenize(item)
        elif isinstance(value, staticmethod | classmethod | property | partial):
            parts = [getattr(value, name, None) for name in ("__func__", "fget", "func", "args", "keywords")]
            yield from self.tokenize(parts)
        elif inspect.isroutine(value):
            yield from self._tokenize_code(inspect.unwrap(value))
        elif inspect.isclass(value):
            yield from self._tokenize_code(value)
        elif hasattr(value, "tolist"):
            yield hashlib.sha256(repr(value.tolist()).encode()).hexdigest()
        else:
            state = getattr(value, "__dict__", None) or str(value).partition(" at 0x")[0]
            yield from self.tokenize([type(value), state])

    def _tokenize_code(self, value: Any) -> Iterator[str]:
        is_compiled = inspect.isroutine(value) and not hasattr(value, "__code__")
        if is_compiled or _is_library(getattr(value, "__module__", None)):
            yield getattr(value, "__qualname__", "")
        elif inspect.isclass(value):
            members = sorted(vars(value).items())
            attributes = {name: item for name, item in members if name[0] != "_" or inspect.isroutine(item)}
            yield from self.tokenize([value.__bases__, attributes])
        else:
            yield from self._tokenize_function(getattr(value, "__func__", value))

    def _tokenize_function(self, function: Any) -> Iterator[str]:
        codes = list(_nested_code(function.__code__))
        instructions = [instruction for code in codes for instruction in dis.get_instructions(code)]
        for instruction in instructions:
            yield instruction.opname
            if instruction.opcode not in dis.hasjrel and not isinstance(instruction.argval, CodeType):
                yield from self.tokenize(instruction.argval)

        assigned = {instruction.argval for instruction in instructions if instruction.opname == "STORE_GLOBAL"}
        names = sorted({name for code in codes for name in code.co_names} - assigned)
        values = [function.__globals__[name] for name in names if name in function.__globals__]
        user_modules = [value for value in values if isinstance(value, ModuleType) and not _is_library(value.__name__)]
        for module in user_modules:
            values += [vars(module)[name] for name in names if name in vars(module)]
        values += [cell.cell_contents for cell in function.__closure__ or ()]
        yield from self.tokenize([function.__defaults__, function.__kwdefaults__, *filter(self._counts, values)])

    def _counts(self, value: object) -> bool:
        is_code = inspect.isroutine(value) or inspect.isclass(value)
        return self._include_mutable or is_code or isinstance(value, (*_SCALARS, tuple))


def earlier_object_digest(value: object, include_mutable: bool = True) -> str:
    """Return the digest. Models stored it without `include_mutable`, which leaves out global lists and objects."""
    text = "\n".join(_Tokenizer(include_mutable).tokenize(value))
    return hashlib.sha256(text.encode()).hexdigest()[:16]
