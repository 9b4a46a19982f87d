"""Matrix products. Large float32 ones go to c/product.c, or to c/thin.c if one factor is thin."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from hpca_mode.fastpaths import compiled, counting
from hpca_mode.fastpaths.rows import THIN, Rows

#: Below this many multiplications in one matrix product, the call costs more than it saves.
_LEAST_WORK = 2**25
#: The rows, inner values and columns of one task, at most. Its block of the left factor stays in the second cache.
_ROWS, _DEPTH, _COLUMNS = 288, 256, 1024


def _split(size: int, most: int, multiple: int) -> int:
    """The size of equal parts of at most `most`."""
    return -(-size // (-(-size // most) * multiple)) * multiple


def _general_product(left: Tensor, right: Tensor) -> Tensor:
    left, right = (side if 1 in side.stride() else side.contiguous() for side in (left, right))
    (rows, inner), columns, panel = left.shape, right.shape[1], compiled.panel()
    task_rows, task_columns, depth = _split(rows, _ROWS, 6), _split(columns, _COLUMNS, panel), _split(inner, _DEPTH, 32)
    # A small result is summed from shares of the inner dimension. They set the rounding, so the threads have no say.
    shares = max(1, min(inner // (4 * depth), 2**18 // (rows * columns), 32))
    task_inner = -(-inner // (shares * depth)) * depth
    shares = -(-inner // task_inner)

    def tasks() -> int:
        return shares * -(-rows // task_rows) * -(-columns // task_columns)

    threads = torch.get_num_threads()
    while threads > 1 and tasks() < 4 * threads and max(task_rows, task_columns) > 96:
        if task_rows > task_columns:
            task_rows = _split(task_rows, task_rows // 2 + 6, 6)
        else:
            task_columns = _split(task_columns, task_columns // 2 + panel, panel)
    width, out = 2**14 // depth // panel * panel, compiled.buffer(shares, rows, columns)
    factors = (field for side in (left, right) for field in (side, side.stride(0), side.stride(1)))
    sizes = rows, inner, columns, task_rows, task_inner, task_columns, depth, width
    job = compiled.TaskArguments(*factors, out, *sizes, scratch=task_rows * (depth + 2 * panel) + (depth + 1) * width)
    job.run("product", tasks(), products=rows * inner * columns)
    return out[0] if shares == 1 else out.sum(0)


def _thin_product(thin: Tensor, large: Tensor | Rows, transposed: bool) -> Tensor | None:
    """`thin @ large`, or with its transpose. None if that is no work for the kernel."""
    if isinstance(large, Tensor) and large.stride(1) != 1:
        large, transposed = large.T, not transposed
    rows = Rows(large) if isinstance(large, Tensor) else large
    if compiled.is_plain(thin) and rows.suits(thin.shape[0]):
        return rows.dots(thin) if transposed else rows.sums(thin)
    return None


def product(left: Tensor | Rows, right: Tensor | Rows) -> Tensor:
    """`left @ right`, for matrices or stacks of them. Whatever needs a gradient is left to torch."""
    are_matrices = len(left.shape) == len(right.shape) == 2 and left.shape[1] == right.shape[0]
    if are_matrices and isinstance(right, Tensor) and (found := _thin_product(right.T, left, True)) is not None:
        return found.T.contiguous()
    if are_matrices and isinstance(left, Tensor) and (found := _thin_product(left, right, False)) is not None:
        return found
    left, right = (side.written() if isinstance(side, Rows) else side for side in (left, right))
    if not (are_matrices and left.is_cpu):
        return left @ right
    # Beyond x86, torch has libraries that use a processor's matrix units, which the kernel does not.
    large = left.numel() * right.shape[1] >= _LEAST_WORK and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if large and compiled.take("product", left, right):
        return _general_product(left, right)
    if right.shape[1] <= THIN < len(left):
        return (right.T @ left.T).T.contiguous()  # Torch takes half the time this way round.
    return left @ right


def sparse_product(sparse: Tensor, dense: Tensor) -> Tensor:
    """`sparse @ dense`, skipping the zeros of the first."""
    rows, columns = sparse.nonzero(as_tuple=True)
    counting.add_skipped((sparse.numel() - len(columns)) * dense.shape[1])
    starts = torch.searchsorted(rows.contiguous(), torch.arange(len(sparse), device=rows.device))
    return embedding_bag(columns, dense, starts, mode="sum", per_sample_weights=sparse[rows, columns])


class TrainedProduct(torch.autograd.Function):
    """`product`, with gradients that are taken by `product` too."""

    @staticmethod
    def forward(context: Any, left: Tensor | Rows, right: Tensor) -> Tensor:
        context.rows = left if isinstance(left, Rows) else None
        context.save_for_backward(None if isinstance(left, Rows) else left, right)
        return product(left, right)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (left, right), (for_left, for_right) = context.saved_tensors, context.needs_input_grad
        of_right = product(gradient.mT, context.rows or left).mT if for_right else None
        return product(gradient, right.mT) if for_left else None, of_right
