"""Counts the arithmetic and the memory of whatever torch does inside it, and changes neither."""

import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from hpca_mode.fastpaths import counting

#: Products that torch's own counter lacks → their multiplications, from their arguments.
_MULTIPLICATIONS: dict[str, Callable[..., int]] = {
    "addmm_": lambda total, left, right: left.numel() * right.shape[-1],
    "baddbmm_": lambda total, left, right: left.numel() * right.shape[-1],
    "addmv": lambda total, matrix, vector: matrix.numel(),
    "mv": lambda matrix, vector: matrix.numel(),
    "_embedding_bag": lambda table, indices, *_: indices.numel() * table.shape[1],
    "_embedding_bag_forward_only": lambda table, indices, *_: indices.numel() * table.shape[1],
}


def _storages(value: Any) -> Iterator[torch.UntypedStorage]:
    if type(value) in (Tensor, torch.nn.Parameter) and value.layout == torch.strided:
        yield value.untyped_storage()
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _storages(item)


class FlopCounter(TorchDispatchMode):
    """It may be entered many times. A tensor that was made inside it counts for as long as it lives."""

    def __init__(self) -> None:
        super().__init__()
        #: Of matrix products and convolutions as they were carried out, with a multiplication and an addition as two.
        self.executed_operations = 0
        self._skipped_operations = 0
        self.bytes = 0
        self.peak_bytes = 0

    @property
    def operations(self) -> int:
        """The operations of the plain equations, which are the same whichever fast paths were taken."""
        return self.executed_operations + self._skipped_operations

    def __enter__(self) -> Self:
        self._compiled_before = counting.compiled
        self._skipped_before = counting.skipped
        return super().__enter__()

    def __exit__(self, *error: Any) -> None:
        self.executed_operations += 2 * (counting.compiled - self._compiled_before)
        self._skipped_operations += 2 * (counting.skipped - self._skipped_before)
        super().__exit__(*error)

    def _release(self, size: int) -> None:
        self.bytes -= size

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result, operator = func(*args, **kwargs), func.overloadpacket
        if operator.__name__ in _MULTIPLICATIONS:
            self.executed_operations += 2 * _MULTIPLICATIONS[operator.__name__](*args)
        elif operator in flop_registry:
            self.executed_operations += flop_registry[operator](*args, **kwargs, out_val=result)
        given = {id(storage): storage for storage in _storages([args, list(kwargs.values())])}
        for storage in _storages(result):
            if id(storage) not in given:
                self.bytes += storage.nbytes()
                weakref.finalize(storage, self._release, storage.nbytes())
        self.peak_bytes = max(self.peak_bytes, self.bytes)
        return result


class StageFlopCounter:
    """Of one stage. Counting is slow, so only its opening and its first step are counted; the other steps are alike."""

    def __init__(self, counting: bool = False) -> None:
        self._tally, self._counting = FlopCounter(), counting
        self._of_opening = self._first_rows = self._rows = 0

    def opening(self) -> AbstractContextManager[object]:
        return self._tally if self._counting else nullcontext()

    def step(self, rows: int) -> AbstractContextManager[object]:
        self._rows += rows
        if self._first_rows:
            return nullcontext()
        self._first_rows, self._of_opening = rows, self._tally.operations
        return self.opening()

    @property
    def operations(self) -> int:
        if not self._first_rows:
            return self._tally.operations
        return self._of_opening + (self._tally.operations - self._of_opening) * self._rows // self._first_rows

    @property
    def peak_bytes(self) -> int:
        return self._tally.peak_bytes
