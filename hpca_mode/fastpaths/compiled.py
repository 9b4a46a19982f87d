"""Calls the kernels in c/ on torch's own threads."""

import ctypes
import math
import struct
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from hpca_mode import fastpaths as kernels
from hpca_mode.fastpaths import counting
from hpca_mode.fastpaths.library import library_path

#: A field of a kernel's struct: a pointer, a whole number or a double. Each takes eight bytes.
Argument = Tensor | int | float | None
#: A job with fewer multiplications is over before another thread has woken.
_LEAST_SHARED = 2**22


@cache
def library() -> ctypes.CDLL | None:
    """For the widest vectors that torch finds in this processor."""
    for path in map(library_path, (torch.backends.cpu.get_cpu_capability(), "default")):
        if path.exists():
            return ctypes.CDLL(str(path))
    warnings.warn("hpca-mode's kernels are not built, so it runs more slowly; install it again", stacklevel=1)
    return None


@cache
def _parallel_for() -> ctypes._CFuncPtr:  # type: ignore[name-defined]
    """Part of torch's stable C interface."""
    (path,) = (path for path in Path(torch.__file__).parent.glob("lib/*torch_cpu.*") if path.suffix != ".lib")
    function = ctypes.CDLL(str(path)).torch_parallel_for
    function.argtypes = *[ctypes.c_int64] * 3, ctypes.c_void_p, ctypes.c_void_p
    return function


@cache
def _address(name: str) -> int | None:
    return ctypes.cast(getattr(library(), name), ctypes.c_void_p).value


@cache
def panel() -> int:
    """The columns that the kernels work on at once."""
    return ctypes.c_int64.in_dll(library(), "panel").value  # type: ignore[arg-type]


def is_plain(tensor: Tensor) -> bool:
    recorded = tensor.requires_grad and torch.is_grad_enabled()
    ordinary = type(tensor) in (Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
    return ordinary and tensor.is_cpu and tensor.dtype == torch.float32 and tensor.numel() > 0 and not recorded


def take(name: str, *tensors: Tensor) -> bool:
    """Whether a compiled kernel does this work: float32 on a CPU, of which torch need not know."""
    watched = torch.compiler.is_compiling() or torch.jit.is_tracing() or torch.is_autocast_enabled("cpu")
    watched |= torch.overrides.has_torch_function(tensors)  # Also true under any mode that looks at torch's calls.
    suits = kernels.are_on() and not watched and all(map(is_plain, tensors))
    return suits and library() is not None and kernels.take(name)


def buffer(*shape: int) -> Tensor:
    return torch.empty(shape, dtype=torch.float32, device="cpu")


def _aligned_rows(rows: int, columns: int) -> np.ndarray:
    """Return an empty float32 matrix that starts on a 64-byte boundary, as torch's tensors do."""
    values = np.empty(rows * columns + 16, dtype=np.float32)
    start = -values.ctypes.data % 64 // 4
    return values[start : start + rows * columns].reshape(rows, columns)


class TaskArguments:
    """The fields of a struct in c/, in order. `scratch` counts the values that one task needs for itself.

    Nothing checks them on the other side, so the caller answers for every size and stride.
    """

    def __init__(self, *arguments: Argument, scratch: int = 0) -> None:
        # NumPy allocates it, so that the tensors that a record counts do not grow with the number of threads.
        self._scratch = _aligned_rows(torch.get_num_threads(), math.ceil(scratch / 32) * 32)
        self._alive = arguments
        layout = "".join(["d" if isinstance(value, float) else "q" for value in arguments])
        fields = [value.data_ptr() if isinstance(value, Tensor) else value or 0 for value in arguments]
        self._fields = ctypes.create_string_buffer(struct.pack(layout, *fields))

    def run(self, kernel: str, tasks: int, products: int = 0) -> None:
        counting.add_compiled(products)
        threads, scratch = self._scratch.shape
        threads = 1 if 0 < products < _LEAST_SHARED else max(1, min(threads, tasks))
        fields = _address(kernel), tasks, threads, self._scratch.ctypes.data, scratch, ctypes.addressof(self._fields)
        job = ctypes.create_string_buffer(struct.pack(f"6q{64 * threads}x", *fields))
        _parallel_for()(0, threads, 1, _address("work"), job)
