"""A digest of a class, function or object in memory, which may have no file: one from a notebook, for example."""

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

_PLAIN = str, bytes, int, float, complex, type(None), range, Path
_INSTALLED = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]


def _is_library(module: str | None) -> bool:
    """Installed code counts by its name alone."""
    if module is None or module in sys.builtin_module_names or module.partition(".")[0] == "hpca_mode":
        return True
    file = getattr(sys.modules.get(module), "__file__", None)
    return bool(file) and module != "__main__" and any(map(Path(str(file)).is_relative_to, _INSTALLED))


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)


class _Walk:
    """Turns a value and all that it reaches into words."""

    def __init__(self, changeable: bool) -> None:
        self.changeable, self.seen = changeable, dict[int, object]()

    def _is_counted(self, value: object) -> bool:
        is_code = inspect.isroutine(value) or inspect.isclass(value)
        return self.changeable or is_code or isinstance(value, (*_PLAIN, tuple))

    def _function(self, function: Any) -> Iterator[str]:
        codes = list(_with_nested(function.__code__))
        steps = [step for code in codes for step in dis.get_instructions(code)]
        for step in steps:
            yield step.opname
            if step.opcode not in dis.hasjrel and not isinstance(step.argval, CodeType):
                yield from self.words(step.argval)
        written = {step.argval for step in steps if step.opname == "STORE_GLOBAL"}
        names = sorted({name for code in codes for name in code.co_names} - written)
        outer = [function.__globals__[name] for name in names if name in function.__globals__]
        for module in [one for one in outer if isinstance(one, ModuleType) and not _is_library(one.__name__)]:
            outer += [vars(module)[name] for name in names if name in vars(module)]
        outer += [cell.cell_contents for cell in function.__closure__ or ()]
        yield from self.words([function.__defaults__, function.__kwdefaults__, *filter(self._is_counted, outer)])

    def words(self, value: Any) -> Iterator[str]:
        if isinstance(value, _PLAIN):
            yield repr(value)
        elif isinstance(value, set | frozenset):
            yield from sorted(" ".join(self.words(item)) for item in value)
        elif id(value) in self.seen and not isinstance(value, tuple):
            yield "again"
        else:
            self.seen[id(value)] = value
            yield from self._parts(value)

    def _parts(self, value: Any) -> Iterator[str]:
        if isinstance(value, ModuleType):
            yield value.__name__
        elif isinstance(value, list | tuple | Mapping):
            for item in value.items() if isinstance(value, Mapping) else value:
                yield from self.words(item)
        elif isinstance(value, staticmethod | classmethod | property | partial):
            inner = (getattr(value, name, None) for name in ("__func__", "fget", "func", "args", "keywords"))
            yield from self.words(list(inner))
        elif inspect.isroutine(value) or inspect.isclass(value):
            yield from self._code(inspect.unwrap(value) if inspect.isroutine(value) else value)
        elif hasattr(value, "tolist"):
            yield hashlib.sha256(repr(value.tolist()).encode()).hexdigest()
        else:
            yield from self.words([type(value), getattr(value, "__dict__", None) or str(value).partition(" at 0x")[0]])

    def _code(self, value: Any) -> Iterator[str]:
        is_compiled = inspect.isroutine(value) and not hasattr(value, "__code__")  # As torch's `one_hot` is.
        if is_compiled or _is_library(getattr(value, "__module__", None)):
            yield getattr(value, "__qualname__", "")
        elif inspect.isclass(value):
            # Names with underscores are Python's and pydantic's, unless they are methods.
            own = {name: item for name, item in vars(value).items() if name[0] != "_" or inspect.isroutine(item)}
            yield from self.words([value.__bases__, {name: own[name] for name in sorted(own)}])
        else:
            yield from self._function(getattr(value, "__func__", value))


def digest(value: object, changeable: bool = True) -> str:
    """Of its bytecode, and of the user's code and values that it reaches. It differs between versions of Python.

    Without `changeable`, global lists, mappings and objects do not count, since a run may have written to them.
    """
    return hashlib.sha256("\n".join(_Walk(changeable).words(value)).encode()).hexdigest()[:16]
