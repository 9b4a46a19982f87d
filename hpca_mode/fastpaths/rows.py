"""Rows of stored features, and their products with a thin matrix by c/thin.c, which never writes them out."""

from functools import cache
from math import prod
from typing import NamedTuple, Self

import torch
from torch import Tensor

from hpca_mode.fastpaths import compiled
from hpca_mode.fastpaths.compiled import Argument

#: A matrix with up to this many rows is thin.
THIN = 16
#: The rows of one task.
_ROWS = 512
#: Values of the thin matrix, or of the result, that stay in the nearest cache.
_CACHED = 5120
#: Below this many values in the rows, the call costs more than it saves.
_LEAST_VALUES = 2**16


@cache
def _byte_masks() -> Tensor:
    return (torch.arange(256).unsqueeze(1) >> torch.arange(8) & 1) * 2.0


class Rows(NamedTuple):
    """Rows of a table, with what is yet to be done to them."""

    table: Tensor
    items: Tensor | None = None
    #: A mean to take off each column, and a gain for what is left.
    scaling: tuple[Tensor, Tensor] | None = None
    #: Bytes with a bit for each value, row by row, which doubles the value or drops it.
    kept: Tensor | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return (self.table if self.items is None else self.items).shape[0], self.table.shape[1]

    def halved(self, generator: torch.Generator) -> Self:
        """Under dropout of one half, on a CPU."""
        count = -(-self.shape[0] * self.shape[1] // 64)
        words = torch.empty(count + 2, dtype=torch.int64)  # The kernel reads a little past the last bit.
        words[:count].random_(-(2**63), None, generator=generator)
        return self._replace(kept=words.view(torch.uint8))

    def written(self) -> Tensor:
        """The table itself, if nothing is to be done to it."""
        rows = (self.table if self.items is None else self.table.index_select(0, self.items)).float()
        if self.scaling:
            rows = (rows - self.scaling[0]).mul_(self.scaling[1])
        if self.kept is not None:
            mask = _byte_masks().index_select(0, self.kept.int()).flatten()
            rows = mask[: rows.numel()].view(rows.shape).mul_(rows)
        return rows

    def suits(self, outputs: int) -> bool:
        """Whether the kernel takes their products with a matrix of this many rows."""
        large = outputs <= THIN and self.shape[0] * self.shape[1] >= _LEAST_VALUES and self.table.stride(1) == 1
        return large and compiled.take("thin-product", self.table)

    def for_products(self, outputs: int) -> "Tensor | Rows":
        """For several such products: written out once, unless the kernel will read them."""
        return self if self.suits(outputs) else self.written()

    def job(
        self, thin: Tensor, sums_rows: bool, task_rows: int, *more: Argument
    ) -> tuple[compiled.TaskArguments, int, Tensor]:
        """Of the struct `Thin` and `more` fields. With its number of tasks, and the shares of its result."""
        (rows, columns), outputs, (table, items, scaling, kept) = self.shape, thin.shape[0], self
        assert thin.shape[1] == (rows if sums_rows else columns) and (sums_rows or thin.stride(1) == 1)
        assert compiled.is_plain(table) and (table.stride(1) == 1 or columns == 1)
        assert kept is None or 8 * kept.numel() >= rows * columns + 128
        if items is not None:
            items = items.long().contiguous()
            numbers = items.tolist()
            if not 0 <= min(numbers) <= max(numbers) < table.shape[0]:
                raise IndexError(f"a table of {table.shape[0]} rows has not all of {min(numbers)} to {max(numbers)}")
        mean, gain = (part.float().expand(columns).contiguous() for part in scaling) if scaling else (None, None)
        width = _CACHED // max(outputs, 5) // 32 * 32
        down, across = -(-rows // task_rows), -(-columns // width)
        out = compiled.buffer(down, outputs, columns) if sums_rows else compiled.buffer(across, outputs, rows)
        of_table = table, table.stride(0), rows, columns, items, mean, gain, kept
        of_thin: tuple[Argument, ...] = thin, outputs, *thin.stride(), out, task_rows, width
        return compiled.TaskArguments(*of_table, *of_thin, *more, scratch=(THIN + 5) * width), down * across, out

    def _product(self, kernel: str, thin: Tensor, sums_rows: bool) -> Tensor:
        job, tasks, shares = self.job(thin, sums_rows, _ROWS)
        job.run(kernel, tasks, products=prod(self.shape) * thin.shape[0])
        return shares[0] if shares.shape[0] == 1 else shares.sum(0)

    def dots(self, thin: Tensor) -> Tensor:
        """`thin @ rows.T`"""
        return self._product("thin_dots", thin if thin.stride(1) == 1 else thin.contiguous(), sums_rows=False)

    def sums(self, thin: Tensor) -> Tensor:
        """`thin @ rows`"""
        return self._product("thin_sums", thin, sums_rows=True)
