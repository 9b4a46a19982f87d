"""Tables of features in memory and on disk."""

import pytest
import torch

from hpca_mode.errors import DivergenceError
from hpca_mode.evaluation.feature_stores import DiskStore, MemoryStore, StoreAllocator
from tests.helpers.samples import CPU, randn


class TableLoader:
    """Stands in for an `ImageLoader`. Its images are the rows of a table."""

    device = CPU

    def __init__(self, table):
        self.table = table
        self.num_items = len(table)

    def load(self, items):
        return self.table[items]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_store_beyond_the_budget_goes_to_disk_and_gives_the_same_rows(dtype, tmp_path):
    table = randn(10, 3).float()
    items = torch.tensor([9, 0, 4, 4])
    with StoreAllocator(budget=table.numel() * dtype.itemsize, dtype=dtype, folder=tmp_path) as allocator:
        first, second = allocator.compute(lambda rows: [rows, rows], TableLoader(table), [3, 3], batch_size=4)
        assert isinstance(first, MemoryStore)
        assert isinstance(second, DiskStore)
        assert first.read(items).equal(table[items].to(dtype).float())
        assert second.read(items).equal(first.read(items))


def test_one_infinite_feature_raises_an_error():
    table = torch.zeros(10, 3)
    table[5, 1] = torch.inf
    with StoreAllocator(1000, torch.float32, None) as allocator, pytest.raises(DivergenceError, match="not finite"):
        allocator.compute(lambda rows: [rows], TableLoader(table), [3], batch_size=4)
