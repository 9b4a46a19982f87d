"""Loading the C routines of the folder c/, and running them on torch's own thread pool.

A routine does one *task*, which is an independent piece of a larger computation. It takes a struct of arguments, the
number of its task, and scratch memory. c/work.c shares the tasks among the threads.
"""

import ctypes
import math
import struct
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from hpca_mode import fastpaths
from hpca_mode.fastpaths import counting
from hpca_mode.fastpaths.library import library_path

#: One field of a C struct, of eight bytes. A tensor becomes a pointer, None a null pointer, and a float a double.
StructField = Tensor | int | float | None
#: Work with fewer multiplications than this runs on one thread, because it ends before another thread could wake up.
_MIN_PARALLEL_MULTIPLICATIONS = 2**22


@cache
def load_library() -> ctypes.CDLL | None:
    """Load the library for the widest vectors that this processor has. Warn and return None if it is not built."""
    for instruction_set in (torch.backends.cpu.get_cpu_capability(), "default"):
        path = library_path(instruction_set)
        if path.exists():
            return ctypes.CDLL(str(path))
    warnings.warn("hpca-mode's C routines are not built, so it runs more slowly; install it again", stacklevel=1)
    return None


@cache
def _load_parallel_for() -> ctypes._CFuncPtr:  # type: ignore[name-defined]
    """Return `torch_parallel_for(begin, end, grain_size, callback, context)`, from torch's stable C interface."""
    candidates = Path(torch.__file__).parent.glob("lib/*torch_cpu.*")
    (path,) = (path for path in candidates if path.suffix != ".lib")
    function = ctypes.CDLL(str(path)).torch_parallel_for
    function.argtypes = (ctypes.c_int64, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)
    return function


@cache
def _routine_address(name: str) -> int | None:
    return ctypes.cast(getattr(load_library(), name), ctypes.c_void_p).value


@cache
def panel_width() -> int:
    """Return the width of a *panel*, which is the group of columns that a C routine works on at once."""
    return ctypes.c_int64.in_dll(load_library(), "panel").value  # type: ignore[arg-type]


def supports_tensor(tensor: Tensor) -> bool:
    """Return whether a C routine can read the tensor: a dense, non-empty float32 CPU tensor that needs no gradient."""
    is_dense = type(tensor) in (Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
    if not (is_dense and tensor.is_cpu and tensor.dtype == torch.float32 and tensor.numel() > 0):
        return False
    return not (tensor.requires_grad and torch.is_grad_enabled())


def can_bypass_torch(*tensors: Tensor) -> bool:
    """Return whether code that is invisible to torch may work on these tensors.

    It may not under `torch.compile`, tracing or autocast.
    """
    torch_must_see_operations = (
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or torch.is_autocast_enabled("cpu")
        or torch.overrides.has_torch_function(tensors)  # This is also true under any torch function mode.
    )
    return not torch_must_see_operations and all(map(supports_tensor, tensors))


def try_use(name: str, *tensors: Tensor) -> bool:
    """Return whether a C routine may work on these tensors, and if so record that the fast path `name` was used."""
    if not (fastpaths.are_enabled() and can_bypass_torch(*tensors)):
        return False
    return load_library() is not None and fastpaths.try_use(name)


def allocate(*shape: int) -> Tensor:
    """Return an uninitialized float32 tensor for a C routine to fill, whatever torch's default dtype and device are."""
    return torch.empty(shape, dtype=torch.float32, device="cpu")


def ceil_div(numerator: int, denominator: int) -> int:
    """Return the quotient, rounded up."""
    return (numerator + denominator - 1) // denominator


def _allocate_aligned(rows: int, columns: int) -> np.ndarray:
    """Return an empty float32 matrix that starts on a 64-byte boundary, as torch's tensors do."""
    values = np.empty(rows * columns + 16, dtype=np.float32)
    start = -values.ctypes.data % 64 // 4
    return values[start : start + rows * columns].reshape(rows, columns)


def _pack_struct(fields: tuple[StructField, ...]) -> ctypes.Array[ctypes.c_char]:
    layout = "".join(["d" if isinstance(field, float) else "q" for field in fields])
    values = [field.data_ptr() if isinstance(field, Tensor) else field or 0 for field in fields]
    return ctypes.create_string_buffer(struct.pack(layout, *values))


class TaskArguments:
    """The struct of arguments that every task of a C routine receives.

    The C code checks nothing, so the caller is responsible for every size and stride.

    Args:
        fields: The fields of the routine's struct, in the order in which the C file declares them.
        scratch: The number of float32 values of working memory that one task needs.
    """

    def __init__(self, *fields: StructField, scratch: int = 0) -> None:
        # NumPy allocates the scratch memory, so that the tensor memory in a record does not grow with the thread count.
        self._scratch = _allocate_aligned(torch.get_num_threads(), math.ceil(scratch / 32) * 32)
        self._fields = fields  # The struct holds bare pointers, so this keeps their tensors alive.
        self._struct = _pack_struct(fields)

    def run(self, routine: str, tasks: int, multiplications: int = 0) -> None:
        """Run all the tasks of a routine, and add `multiplications` to the running total in `counting`."""
        counting.add_compiled(multiplications)
        max_threads, scratch_per_thread = self._scratch.shape
        is_small = 0 < multiplications < _MIN_PARALLEL_MULTIPLICATIONS
        threads = 1 if is_small else max(1, min(max_threads, tasks))
        # This is the struct `Job` of c/work.c. It ends with 64 zeroed bytes per thread, which count its tasks.
        job = struct.pack(
            f"6q{64 * threads}x",
            _routine_address(routine),
            tasks,
            threads,
            self._scratch.ctypes.data,
            scratch_per_thread,
            ctypes.addressof(self._struct),
        )
        _load_parallel_for()(0, threads, 1, _routine_address("work"), ctypes.create_string_buffer(job))
