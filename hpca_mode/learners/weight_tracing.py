"""Finds the weight matrix behind each output of a user's `Learner`, by tracing a forward pass.

A learner does not say which of its weights belong to which layer. A layer's matrix is taken to be the last one that
is used on the way to its output.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode


def iterate_tensors(value: Any) -> Iterator[Tensor]:
    """Yield the tensors at any depth of nested lists and tuples."""
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from iterate_tensors(item)


class _WeightTracer(TorchFunctionMode):
    """While it is active, records for each new tensor the latest use of a weight matrix that the tensor depends on."""

    def __init__(self, matrices: list[Tensor]) -> None:
        super().__init__()
        self._matrices_by_address = {matrix.data_ptr(): matrix for matrix in matrices}
        #: A matrix for each use of one, in order.
        self._uses: list[Tensor] = []
        #: For each tensor, an index into `_uses`. Tensors hash by identity.
        self._latest_use: dict[Tensor, int] = {}

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        use_indices = []
        for argument in iterate_tensors([args, list(kwargs.values())]):
            if argument.layout == torch.strided and argument.data_ptr() in self._matrices_by_address:
                use_indices.append(len(self._uses))
                self._uses.append(self._matrices_by_address[argument.data_ptr()])
            elif argument in self._latest_use:
                use_indices.append(self._latest_use[argument])
        if use_indices:
            for tensor in iterate_tensors(result):
                self._latest_use[tensor] = max(use_indices)
        return result

    def last_matrix(self, tensor: Tensor) -> Tensor | None:
        """Return the last matrix that was used on the way to the tensor, or None if there was none."""
        if tensor not in self._latest_use:
            return None
        return self._uses[self._latest_use[tensor]]


@torch.no_grad()
def trace_layer_kernels(
    features: Callable[[Tensor], Iterable[Tensor]], weights: list[Tensor], images: Tensor
) -> list[Tensor | None]:
    """Return, for each N×C×H×W output of `features`, its kernels as units×inputs, or None if they are not found."""
    # A tensor with one row or one column is a gain or an offset.
    matrices = [weight for weight in weights if min(weight.flatten(1).shape) > 1]
    with _WeightTracer(matrices) as tracer:
        outputs = list(features(images))
    kernels: list[Tensor | None] = []
    for output in outputs:
        matrix = tracer.last_matrix(output)
        # A matrix holds the layer's kernels only if its rows can be the layer's units.
        if matrix is not None and output.shape[1] % len(matrix) == 0:
            kernels.append(matrix.flatten(1))
        else:
            kernels.append(None)
    return kernels
