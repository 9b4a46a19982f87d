"""`FlopCounter`, which counts the operations and the memory of any torch code without changing its results."""

import weakref
from collections.abc import Callable, Iterator
from typing import Any, Self

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from hpca_mode.fastpaths import counting

#: For each operator that torch's `flop_registry` lacks, a function of its arguments that counts its multiplications.
_COUNT_MULTIPLICATIONS: dict[str, Callable[..., int]] = {
    "addmm_": lambda total, left, right: left.numel() * right.shape[-1],
    "baddbmm_": lambda total, left, right: left.numel() * right.shape[-1],
    "addmv": lambda total, matrix, vector: matrix.numel(),
    "mv": lambda matrix, vector: matrix.numel(),
    "_embedding_bag": lambda table, indices, *_: indices.numel() * table.shape[1],
    "_embedding_bag_forward_only": lambda table, indices, *_: indices.numel() * table.shape[1],
}


class FlopCounter(TorchDispatchMode):
    """A context manager that counts the floating-point operations of matrix products and convolutions.

    A multiplication and an addition count as two operations. The C routines of the fast paths are included. It also
    tracks the bytes of the tensors that are allocated inside it, each of which counts for as long as it lives. The
    counter may be entered many times, and the counts add up.
    """

    def __init__(self) -> None:
        super().__init__()
        #: The operations that were really carried out. Some fast paths need fewer than the plain equations.
        self.executed_operations = 0
        self._skipped_operations = 0
        self._live_bytes = 0
        self.peak_bytes = 0

    @property
    def operations(self) -> int:
        """The operations of the plain equations, which are the same whichever fast paths were taken."""
        return self.executed_operations + self._skipped_operations

    def __enter__(self) -> Self:
        # Torch's dispatcher does not see the fast paths, so they keep running totals of their multiplications.
        self._compiled_before = counting.compiled
        self._skipped_before = counting.skipped
        return super().__enter__()

    def __exit__(self, *exception_info: Any) -> None:
        self.executed_operations += 2 * (counting.compiled - self._compiled_before)
        self._skipped_operations += 2 * (counting.skipped - self._skipped_before)
        super().__exit__(*exception_info)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        self.executed_operations += _count_operations(func.overloadpacket, args, kwargs, result)
        self._track_allocations(inputs=[args, list(kwargs.values())], result=result)
        return result

    def _track_allocations(self, inputs: Any, result: Any) -> None:
        """Count the storages of the result, except those that it shares with an input, as a view does."""
        # The dictionary keeps the storage objects alive, so that their ids cannot be reused.
        input_storages = {id(storage): storage for storage in _find_storages(inputs)}
        for storage in _find_storages(result):
            if id(storage) not in input_storages:
                self._live_bytes += storage.nbytes()
                weakref.finalize(storage, self._release, storage.nbytes())
        self.peak_bytes = max(self.peak_bytes, self._live_bytes)

    def _release(self, size: int) -> None:
        self._live_bytes -= size


def _count_operations(operator: Any, args: Any, kwargs: dict[str, Any], result: Any) -> int:
    if operator.__name__ in _COUNT_MULTIPLICATIONS:
        return 2 * _COUNT_MULTIPLICATIONS[operator.__name__](*args)
    if operator in flop_registry:
        return flop_registry[operator](*args, **kwargs, out_val=result)
    return 0


def _find_storages(value: Any) -> Iterator[torch.UntypedStorage]:
    """Yield the storage of a plain dense tensor, or those of all such tensors in nested lists and tuples."""
    if type(value) in (Tensor, torch.nn.Parameter) and value.layout == torch.strided:
        yield value.untyped_storage()
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _find_storages(item)
