"""Frozen features, computed once and kept on the device or, past the budget, on disk."""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import torch
from torch import Tensor

from hpca_mode.data.inputs import Inputs
from hpca_mode.errors import Diverged
from hpca_mode.fastpaths.rows import Rows
from hpca_mode.support import console


class InMemory:
    def __init__(self, rows: int, width: int, dtype: torch.dtype, device: torch.device) -> None:
        self.table, self.filled = torch.empty(rows, width, dtype=dtype, device=device), 0

    def append(self, rows: Tensor) -> None:
        self.table[self.filled : self.filled + len(rows)].copy_(rows)
        self.filled += len(rows)

    def take(self, items: Tensor) -> Tensor:
        return self.rows(items).written()

    def rows(self, items: Tensor) -> Rows:
        return Rows(self.table, items)


class OnDisk:
    """Read, not mapped: mapped pages would count against the process, and a full disk would kill it.

    The file has no name, so it vanishes however the process ends.
    """

    def __init__(self, width: int, dtype: torch.dtype, folder: Path | None, stack: ExitStack) -> None:
        self.width, self.dtype = width, dtype
        self.file = stack.enter_context(tempfile.TemporaryFile(dir=folder))  # noqa: SIM115

    def append(self, rows: Tensor) -> None:
        self.file.write(rows.to("cpu", self.dtype).contiguous().view(torch.uint8).numpy().data)

    def take(self, items: Tensor) -> Tensor:
        rows = torch.empty(len(items), self.width, dtype=self.dtype)
        for item, row in zip(items.tolist(), rows.view(torch.uint8).numpy(), strict=True):
            self.file.seek(item * len(row))
            self.file.readinto(row.data)
        return rows.to(items.device).float()

    def rows(self, items: Tensor) -> Rows:
        return Rows(self.take(items))


Store = InMemory | OnDisk


class FeatureStores(ExitStack):
    """Hands out stores within one memory budget, and closes their files."""

    def __init__(self, budget: float, dtype: torch.dtype, folder: Path | None) -> None:
        super().__init__()
        self.budget, self.dtype, self.folder = budget, dtype, folder

    def _make(self, inputs: Inputs, width: int) -> Store:
        size = inputs.items * width * self.dtype.itemsize
        if size > self.budget:
            return OnDisk(width, self.dtype, self.folder, self)
        self.budget -= size
        return InMemory(inputs.items, width, self.dtype, inputs.device)

    @torch.no_grad()
    def compute(
        self, extract: Callable[[Tensor], list[Tensor]], inputs: Inputs, widths: Sequence[int], chunk: int
    ) -> list[Store]:
        """One store for each of the tables that `extract` gives, from one pass."""
        stores, total = [self._make(inputs, width) for width in widths], torch.zeros((), device=inputs.device)
        with console.task("Features", inputs.items) as advance:
            for start in range(0, inputs.items, chunk):
                items = torch.arange(start, min(start + chunk, inputs.items), device=inputs.device)
                for store, rows in zip(stores, extract(inputs.load(items)), strict=True):
                    store.append(rows)
                    total += rows.mean()
                advance(len(items))
        if not total.isfinite():
            raise Diverged("the features are not finite; lower hebbian.rate or network.power")
        return stores
