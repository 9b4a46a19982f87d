"""Which weight matrix makes each layer of a module that does not say: the last one on the way to its output."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode


def tensors_in(value: Any) -> Iterator[Tensor]:
    """Yield the tensors at any depth of lists and tuples."""
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from tensors_in(item)


class _Lineage(TorchFunctionMode):
    def __init__(self, matrices: list[Tensor]) -> None:
        super().__init__()
        self.matrices = {matrix.data_ptr(): matrix for matrix in matrices}
        #: The matrices in the order of their use, and each tensor's latest place in it. Tensors hash by identity.
        self.uses: list[Tensor] = []
        self.latest: dict[Tensor, int] = {}

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, places = func(*args, **(kwargs or {})), []
        for given in tensors_in([args, list((kwargs or {}).values())]):
            if given.layout == torch.strided and given.data_ptr() in self.matrices:
                self.uses.append(self.matrices[given.data_ptr()])
                places.append(len(self.uses) - 1)
            elif given in self.latest:
                places.append(self.latest[given])
        if places:
            self.latest |= dict.fromkeys(tensors_in(result), max(places))
        return result


@torch.no_grad()
def last_matrices(
    features: Callable[[Tensor], Iterable[Tensor]], matrices: list[Tensor], images: Tensor
) -> list[Tensor | None]:
    """For each output. A matrix with one row or one column is a gain or an offset, and does not count."""
    with _Lineage([matrix for matrix in matrices if min(matrix.flatten(1).shape) > 1]) as lineage:
        outputs = list(features(images))
    found = [lineage.uses[lineage.latest[one]].flatten(1) if one in lineage.latest else None for one in outputs]
    # Unless its rows are the layer's units, it holds no kernels.
    return [
        matrix if matrix is not None and output.shape[1] % len(matrix) == 0 else None
        for matrix, output in zip(found, outputs, strict=True)
    ]
