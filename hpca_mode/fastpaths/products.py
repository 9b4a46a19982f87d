"""Matrix products. Large float32 ones on a CPU run in c/product.c, or in c/thin.c if one factor is thin."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag
from torch.overrides import TorchFunctionMode

from hpca_mode.fastpaths import compiled, counting
from hpca_mode.fastpaths.compiled import StructField, TaskArguments, ceil_div
from hpca_mode.fastpaths.rows import MAX_THIN_ROWS, LazyRows

#: With fewer multiplications in one matrix product, calling the C routine costs more than it saves.
_MIN_MULTIPLICATIONS = 2**25
# Limits on the block that one task works on, which keep its part of the left factor in the second-level cache.
_MAX_BLOCK_ROWS = 288
_MAX_BLOCK_DEPTH = 256
_MAX_BLOCK_COLUMNS = 1024
#: The C routine computes this many rows at once.
_ROW_MULTIPLE = 6
#: A product that skips rows keeps a multiple of this many, because torch caches about 1 MB for each bfloat16 shape.
_KEPT_ROWS_MULTIPLE = 32
_PRODUCTS = {torch.matmul, torch.mm, Tensor.matmul, Tensor.mm, Tensor.__matmul__}


def matmul(left: Tensor | LazyRows, right: Tensor | LazyRows) -> Tensor:
    """Return `left @ right`, for matrices or stacks of matrices. A product that needs a gradient is left to torch."""
    if torch.compiler.is_exporting() and isinstance(left, Tensor) and isinstance(right, Tensor):
        return left @ right  # Choosing by the sizes would tie the exported program to one batch size.
    are_matrices = len(left.shape) == len(right.shape) == 2 and left.shape[1] == right.shape[0]
    if are_matrices:
        result = _try_thin_matmul(left, right)
        if result is not None:
            return result
    if isinstance(left, LazyRows):
        left = left.materialize()
    if isinstance(right, LazyRows):
        right = right.materialize()
    if not (are_matrices and left.is_cpu):
        return left @ right

    if is_large_on_cpu(left, right.shape[1]) and compiled.try_use("product", left, right):
        return _blocked_matmul(left, right)
    if right.shape[1] <= MAX_THIN_ROWS < len(left):
        return (right.T @ left.T).T.contiguous()  # Torch takes half the time with the thin factor on the left.
    return left @ right


def sparse_matmul(sparse: Tensor, dense: Tensor) -> Tensor:
    """Return `sparse @ dense`, where `sparse` is an ordinary matrix whose many zeros are skipped."""
    rows, columns = sparse.nonzero(as_tuple=True)
    counting.add_skipped((sparse.numel() - len(columns)) * dense.shape[1])
    row_starts = torch.searchsorted(rows.contiguous(), torch.arange(len(sparse), device=rows.device))
    return embedding_bag(columns, dense, row_starts, mode="sum", per_sample_weights=sparse[rows, columns])


def _matmul_nonzero_rows(left: Tensor, right: Tensor | LazyRows) -> Tensor:
    """Return `left @ right`. If most rows of `left` are zero, a large product on a CPU skips them.

    In the gradient of a layer's weights, those are the units that no item of the batch activates.
    """
    is_large = left.numel() * right.shape[-1] >= _MIN_MULTIPLICATIONS
    if not (is_large and left.is_cpu and left.ndim == 2):
        return matmul(left, right)
    is_nonzero = left.any(dim=1)
    num_kept = ceil_div(int(is_nonzero.sum()), _KEPT_ROWS_MULTIPLE) * _KEPT_ROWS_MULTIPLE
    if 2 * num_kept > len(left):  # Copying the rows could cost more than it saves.
        return matmul(left, right)
    counting.add_skipped((len(left) - num_kept) * right.shape[0] * right.shape[1])
    result = left.new_zeros(len(left), right.shape[1])
    if num_kept:
        kept_rows = is_nonzero.argsort(descending=True, stable=True)[:num_kept]
        result[kept_rows] = matmul(left[kept_rows], right)
    return result


class DifferentiableMatmul(torch.autograd.Function):
    """A form of `matmul` that keeps its fast paths when gradients are needed, in both the forward and backward pass."""

    @staticmethod
    def forward(ctx: Any, left: Tensor | LazyRows, right: Tensor) -> Tensor:
        if isinstance(left, LazyRows):  # `save_for_backward` takes only tensors.
            ctx.lazy_left = left
            ctx.save_for_backward(None, right)
        else:
            ctx.save_for_backward(left, right)
        return matmul(left, right)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        left, right = ctx.saved_tensors
        if left is None:
            left = ctx.lazy_left
        left_needs_gradient, right_needs_gradient = ctx.needs_input_grad
        right_gradient = _matmul_nonzero_rows(gradient.mT, left).mT if right_needs_gradient else None
        left_gradient = matmul(gradient, right.mT) if left_needs_gradient else None
        return left_gradient, right_gradient


class FastProducts(TorchFunctionMode):
    """A context in which the matrix products of a user's code go through `matmul`."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if func in _PRODUCTS and not kwargs and all(isinstance(factor, Tensor) and factor.ndim == 2 for factor in args):
            return matmul(*args)
        return func(*args, **(kwargs or {}))


def is_large_on_cpu(left: Tensor, columns: int) -> bool:
    """Return whether the product with a matrix of this many columns is large enough for the C routine to pay."""
    return left.is_cpu and left.numel() * columns >= _MIN_MULTIPLICATIONS and _has_x86_vectors()


def _has_x86_vectors() -> bool:
    """Return whether the CPU has AVX. Elsewhere, torch's libraries use matrix units that the C routine does not."""
    return torch.backends.cpu.get_cpu_capability().startswith("AVX")


def _try_thin_matmul(left: Tensor | LazyRows, right: Tensor | LazyRows) -> Tensor | None:
    """Return `left @ right` if either factor is thin and c/thin.c supports the product, and otherwise None."""
    if isinstance(right, Tensor):
        transposed_result = _try_thin_on_left(right.T, left, transpose_large=True)
        if transposed_result is not None:
            return transposed_result.T.contiguous()
    if isinstance(left, Tensor):
        return _try_thin_on_left(left, right, transpose_large=False)
    return None


def _try_thin_on_left(thin: Tensor, large: Tensor | LazyRows, transpose_large: bool) -> Tensor | None:
    """Return `thin @ large` or `thin @ large.T`, or None if c/thin.c does not support the product."""
    if isinstance(large, Tensor):
        if large.stride(1) != 1:  # The C routine reads along rows, so give it the transpose of a column-major matrix.
            large = large.T
            transpose_large = not transpose_large
        large = LazyRows(large)
    if not (compiled.supports_tensor(thin) and large.try_thin_product(thin.shape[0])):
        return None
    return large.dot_products(thin) if transpose_large else large.weighted_sums(thin)


def _block_size(size: int, max_size: int, multiple: int) -> int:
    """Return the size of the fewest equal blocks of at most `max_size` that cover `size`, rounded up to `multiple`."""
    blocks = ceil_div(size, max_size)
    return ceil_div(size, blocks * multiple) * multiple


def _choose_task_shape(rows: int, columns: int, inner_parts: int) -> tuple[int, int, int]:
    """Return the rows and columns of the block of the result that one task fills, and the number of tasks.

    The blocks are halved until each thread has about four tasks. Their size does not affect the result.
    """
    panel = compiled.panel_width()
    threads = torch.get_num_threads()
    task_rows = _block_size(rows, _MAX_BLOCK_ROWS, _ROW_MULTIPLE)
    task_columns = _block_size(columns, _MAX_BLOCK_COLUMNS, panel)
    while True:
        tasks = inner_parts * ceil_div(rows, task_rows) * ceil_div(columns, task_columns)
        if threads == 1 or tasks >= 4 * threads or max(task_rows, task_columns) <= 96:
            return task_rows, task_columns, tasks
        if task_rows > task_columns:
            task_rows = _block_size(task_rows, task_rows // 2 + _ROW_MULTIPLE, _ROW_MULTIPLE)
        else:
            task_columns = _block_size(task_columns, task_columns // 2 + panel, panel)


def _blocked_matmul(left: Tensor, right: Tensor) -> Tensor:
    """Multiply two matrices with c/product.c."""
    if 1 not in left.stride():
        left = left.contiguous()
    if 1 not in right.stride():
        right = right.contiguous()
    rows, inner = left.shape
    columns = right.shape[1]
    panel = compiled.panel_width()

    # A block of depth×width values of the right factor is in the cache at a time.
    depth = _block_size(inner, _MAX_BLOCK_DEPTH, multiple=32)
    width = 2**14 // depth // panel * panel

    # A small result has too few blocks to keep the threads busy, so the inner dimension is split too, and the partial
    # results are summed. That split affects the rounding, so it must not depend on the number of threads.
    max_inner_parts = max(1, min(inner // (4 * depth), 2**18 // (rows * columns), 32))
    task_inner = ceil_div(inner, max_inner_parts * depth) * depth
    inner_parts = ceil_div(inner, task_inner)
    task_rows, task_columns, tasks = _choose_task_shape(rows, columns, inner_parts)

    partial_results = compiled.allocate(inner_parts, rows, columns)
    factors: list[StructField] = [left, *left.stride(), right, *right.stride()]
    sizes = (rows, inner, columns, task_rows, task_inner, task_columns, depth, width)
    scratch = task_rows * (depth + 2 * panel) + (depth + 1) * width
    arguments = TaskArguments(*factors, partial_results, *sizes, scratch=scratch)
    arguments.run("product", tasks, multiplications=rows * inner * columns)
    return partial_results[0] if inner_parts == 1 else partial_results.sum(0)
