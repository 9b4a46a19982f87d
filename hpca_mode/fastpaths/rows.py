"""Rows of a feature table that are selected, standardized and dropped out only as they are read.

A linear readout multiplies a large matrix of features by a *thin* one, which has a row per class. The time goes into
memory traffic, so c/thin.c computes that product straight from the table, and never builds the processed rows.
"""

from functools import cache
from math import prod
from typing import NamedTuple, Self

import torch
from torch import Tensor

from hpca_mode.fastpaths import compiled
from hpca_mode.fastpaths.compiled import StructField, TaskArguments, ceil_div

#: A matrix with up to this many rows counts as thin.
MAX_THIN_ROWS = 16
_ROWS_PER_TASK = 512
#: This many values of the thin matrix, or of the result, stay in the CPU's first-level cache.
_CACHED_VALUES = 5120
#: With fewer values in the rows, calling the C routine costs more than it saves.
_MIN_VALUES = 2**16


@cache
def _dropout_factors_by_byte() -> Tensor:
    """Return a 256×8 table that holds, for each byte, 2.0 where a bit is set and 0.0 where it is not."""
    bits = (torch.arange(256).unsqueeze(1) >> torch.arange(8)) & 1
    return bits * 2.0


class ThinProductCall(NamedTuple):
    """A call of the routines in c/thin.c that is ready to run."""

    arguments: TaskArguments
    tasks: int
    #: The tasks fill these matrices, whose sum over the first dimension is the product.
    partial_results: Tensor


class LazyRows(NamedTuple):
    """Rows of a table, together with the operations that have yet to be applied to them, in this order."""

    table: Tensor
    #: The indices of the rows to select, or None for all rows.
    items: Tensor | None = None
    #: A mean to subtract from each column, and a factor by which to multiply the difference.
    scaling: tuple[Tensor, Tensor] | None = None
    #: Bytes that hold one bit per value, row by row. A 1 doubles the value, and a 0 drops it.
    dropout_bits: Tensor | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of selected rows and of columns."""
        selected = self.table if self.items is None else self.items
        return selected.shape[0], self.table.shape[1]

    def with_half_dropout(self, generator: torch.Generator) -> Self:
        """Return the same rows under dropout with probability 0.5. They must be on the CPU."""
        word_count = ceil_div(prod(self.shape), 64)
        words = torch.empty(word_count + 2, dtype=torch.int64)  # The C routine reads a little past the last bit.
        words[:word_count].random_(-(2**63), None, generator=generator)
        return self._replace(dropout_bits=words.view(torch.uint8))

    def materialize(self, dtype: torch.dtype = torch.float32) -> Tensor:
        """Apply the pending operations in float32, and return the rows. With none, this may be the table itself."""
        rows = self.table if self.items is None else self.table.index_select(0, self.items)
        if self.scaling:
            mean, factor = self.scaling
            rows = (rows.float() - mean).mul_(factor)
        if self.dropout_bits is not None:
            mask = _dropout_factors_by_byte().index_select(0, self.dropout_bits.int()).flatten()
            rows = mask[: rows.numel()].view(rows.shape).mul_(rows)
        return rows.to(dtype)

    def try_thin_product(self, thin_rows: int) -> bool:
        """Return whether c/thin.c may multiply these rows by a matrix of `thin_rows` rows, and if so record its use."""
        if thin_rows > MAX_THIN_ROWS or prod(self.shape) < _MIN_VALUES or self.table.stride(1) != 1:
            return False
        return compiled.try_use("thin-product", self.table)

    def prepare_for_matmul(self, thin_rows: int) -> "Tensor | LazyRows":
        """Return these rows if the C routine can read them, and otherwise materialize them once for all products."""
        return self if self.try_thin_product(thin_rows) else self.materialize()

    def dot_products(self, thin: Tensor) -> Tensor:
        """Return `thin @ rows.T`. Check `try_thin_product` first."""
        if thin.stride(1) != 1:
            thin = thin.contiguous()
        return self._multiply("thin_dots", thin, sum_over_rows=False)

    def weighted_sums(self, thin: Tensor) -> Tensor:
        """Return `thin @ rows`. Check `try_thin_product` first."""
        return self._multiply("thin_sums", thin, sum_over_rows=True)

    def prepare_call(
        self, thin: Tensor, *extra_fields: StructField, sum_over_rows: bool, rows_per_task: int
    ) -> ThinProductCall:
        """Pack the arguments of a product with a thin matrix.

        Args:
            thin: The thin matrix, with a row per output.
            extra_fields: The fields that follow the struct `Thin`, for a routine whose own struct starts with it.
            sum_over_rows: True for `thin @ rows`, and False for `thin @ rows.T`.
            rows_per_task: The number of rows that one task reads.
        """
        rows, columns = self.shape
        outputs = thin.shape[0]
        assert thin.shape[1] == (rows if sum_over_rows else columns)
        assert sum_over_rows or thin.stride(1) == 1 or columns == 1

        columns_per_task = _CACHED_VALUES // max(outputs, 5) // 32 * 32
        row_blocks = ceil_div(rows, rows_per_task)
        column_blocks = ceil_div(columns, columns_per_task)
        if sum_over_rows:
            partial_results = compiled.allocate(row_blocks, outputs, columns)
        else:
            partial_results = compiled.allocate(column_blocks, outputs, rows)
        arguments = TaskArguments(
            *self._table_fields(),
            thin,
            outputs,
            *thin.stride(),
            partial_results,
            rows_per_task,
            columns_per_task,
            *extra_fields,
            scratch=(MAX_THIN_ROWS + 5) * columns_per_task,
        )
        return ThinProductCall(arguments, row_blocks * column_blocks, partial_results)

    def _table_fields(self) -> list[StructField]:
        """Return the first fields of the struct `Thin`, after checking that the C code will stay within bounds."""
        rows, columns = self.shape
        assert compiled.supports_tensor(self.table)
        assert self.table.stride(1) == 1 or columns == 1
        assert self.dropout_bits is None or 8 * self.dropout_bits.numel() >= rows * columns + 128
        items = None if self.items is None else self._checked_indices(self.items)
        mean = None
        factor = None
        if self.scaling:
            mean, factor = (values.float().expand(columns).contiguous() for values in self.scaling)
        return [self.table, self.table.stride(0), rows, columns, items, mean, factor, self.dropout_bits]

    def _checked_indices(self, indices: Tensor) -> Tensor:
        indices = indices.long().contiguous()
        values = indices.tolist()
        table_rows = self.table.shape[0]
        if min(values) < 0 or max(values) >= table_rows:
            raise IndexError(f"indices from {min(values)} to {max(values)} do not fit a table of {table_rows} rows")
        return indices

    def _multiply(self, routine: str, thin: Tensor, sum_over_rows: bool) -> Tensor:
        call = self.prepare_call(thin, sum_over_rows=sum_over_rows, rows_per_task=_ROWS_PER_TASK)
        call.arguments.run(routine, call.tasks, multiplications=prod(self.shape) * thin.shape[0])
        if call.partial_results.shape[0] == 1:
            return call.partial_results[0]
        return call.partial_results.sum(0)
