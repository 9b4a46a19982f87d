"""Tables of frozen features, which are kept on the device while a memory budget lasts and on disk after that.

A store has one row per item. An item is one image, or one fixed view of it under augmentation (see `ImageLoader`).
"""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import torch
from torch import Tensor

from hpca_mode.data.loader import ImageLoader
from hpca_mode.errors import DivergenceError
from hpca_mode.fastpaths.rows import LazyRows
from hpca_mode.support import console


class MemoryStore:
    """A table of features in the device's memory, which is allocated whole and then filled from the top."""

    def __init__(self, num_rows: int, num_features: int, dtype: torch.dtype, device: torch.device) -> None:
        self.table = torch.empty(num_rows, num_features, dtype=dtype, device=device)
        self.num_features = num_features
        self._num_filled = 0

    def append(self, features: Tensor) -> None:
        """Copy N×D features into the next N rows."""
        end = self._num_filled + len(features)
        self.table[self._num_filled : end].copy_(features)
        self._num_filled = end

    def read(self, items: Tensor) -> Tensor:
        """Return a float32 copy of the rows with these indices."""
        return self.lazy_rows(items).materialize()

    def lazy_rows(self, items: Tensor) -> LazyRows:
        """Return the rows with these indices without copying them, so that a fast path can read them in place."""
        return LazyRows(self.table, items)


class DiskStore:
    """A table of features in a binary file, with the same methods as `MemoryStore`.

    The file is read, not memory-mapped. Mapped pages would count against the process's memory limit, and a full disk
    would kill the process instead of raising an error.
    """

    def __init__(self, file: IO[bytes], num_features: int, dtype: torch.dtype) -> None:
        self._file = file
        self.num_features = num_features
        self._dtype = dtype

    def append(self, features: Tensor) -> None:
        """Write N×D features at the end of the file. All rows must be written before any is read."""
        values = features.to("cpu", self._dtype).contiguous()
        self._file.write(values.view(torch.uint8).numpy().data)

    def read(self, items: Tensor) -> Tensor:
        """Return the rows with these indices as float32, on the device of `items`."""
        features = torch.empty(len(items), self.num_features, dtype=self._dtype)
        for item, row_bytes in zip(items.tolist(), features.view(torch.uint8).numpy(), strict=True):
            self._file.seek(item * len(row_bytes))
            self._file.readinto(row_bytes.data)  # type: ignore[attr-defined]
        return features.to(items.device).float()

    def lazy_rows(self, items: Tensor) -> LazyRows:
        """Return what `read` does, wrapped as `LazyRows`."""
        return LazyRows(self.read(items))


class ExpandingStore:
    """A table of features that is kept in a smaller form, and computed from that whenever rows are read.

    Args:
        compact: The filled store of the smaller form.
        expand: A function from its rows to the features.
        num_features: The number of those features in a row.
    """

    def __init__(self, compact: MemoryStore | DiskStore, expand: Callable[[Tensor], Tensor], num_features: int) -> None:
        self.num_features = num_features
        self._compact = compact
        self._expand = expand

    def read(self, items: Tensor) -> Tensor:
        """Return the float32 features of the rows with these indices."""
        return self._expand(self._compact.read(items))

    def lazy_rows(self, items: Tensor) -> LazyRows:
        """Return what `read` does, wrapped as `LazyRows`."""
        return LazyRows(self.read(items))


FeatureStore = MemoryStore | DiskStore | ExpandingStore


class StoreAllocator(ExitStack):
    """Creates feature stores within one memory budget. Closing it closes the files of those that went to disk.

    Args:
        budget: The bytes that are left for stores in memory. Each such store reduces it.
        dtype: The type in which features are stored.
        folder: The folder for stores on disk, or None for the system's temporary folder.
    """

    def __init__(self, budget: float, dtype: torch.dtype, folder: Path | None) -> None:
        super().__init__()
        self.budget = budget
        self.dtype = dtype
        self.folder = folder

    def fits_in_memory(self, num_values: int) -> bool:
        """Return whether a store of this many values would be kept in memory."""
        return num_values * self.dtype.itemsize <= self.budget

    def _allocate(self, num_rows: int, num_features: int, device: torch.device) -> MemoryStore | DiskStore:
        if not self.fits_in_memory(num_rows * num_features):
            # The file has no name, so it disappears however the process ends.
            file = self.enter_context(tempfile.TemporaryFile(dir=self.folder))  # noqa: SIM115
            return DiskStore(file, num_features, self.dtype)
        self.budget -= num_rows * num_features * self.dtype.itemsize
        return MemoryStore(num_rows, num_features, self.dtype, device)

    @torch.no_grad()
    def compute(
        self, extract: Callable[[Tensor], list[Tensor]], loader: ImageLoader, widths: Sequence[int], batch_size: int
    ) -> list[MemoryStore | DiskStore]:
        """Pass all the images through `extract` once, and return a filled store for each of its outputs.

        Args:
            extract: A function from N preprocessed images to a list of N×D tables of features.
            loader: The images.
            widths: The D of each table.
            batch_size: The number of images that `extract` takes at once.

        Raises:
            DivergenceError: If any feature is not finite.
        """
        stores = [self._allocate(loader.num_items, width, loader.device) for width in widths]
        # The sum is finite only if every feature is. Testing it once, at the end, avoids waiting for a GPU per batch.
        sum_of_means = torch.zeros((), device=loader.device)
        with console.task("Features", loader.num_items) as advance:
            for start in range(0, loader.num_items, batch_size):
                items = torch.arange(start, min(start + batch_size, loader.num_items), device=loader.device)
                for store, features in zip(stores, extract(loader.load(items)), strict=True):
                    store.append(features)
                    sum_of_means += features.mean()
                advance(len(items))
        if not sum_of_means.isfinite():
            raise DivergenceError("the features are not finite; lower hebbian.rate or network.power")
        return stores
