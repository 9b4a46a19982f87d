"""`ImageRows`: the images of several splits as the rows of one matrix, and the groups that links between rows form."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from hpca_mode.data.pixels import to_unit_range

if TYPE_CHECKING:
    from hpca_mode.data.split import Split


class ImageRows:
    """The flattened images of several splits, which have one shape. They are read only where they are needed."""

    def __init__(self, splits: Sequence["Split"]) -> None:
        self.shape = splits[0].shape
        self.num_pixels = splits[0].values_per_image
        self._arrays = [np.asarray(split.stored).reshape(len(split.stored), self.num_pixels) for split in splits]
        self._array_numbers = np.repeat(np.arange(len(splits)), [len(split) for split in splits])
        self._stored_rows = np.concatenate([split.stored_rows for split in splits])

    def read(self, rows: np.ndarray, pixels: np.ndarray | None = None) -> np.ndarray:
        """Return these rows in the range 0–1, with only the columns `pixels` if those are given."""
        values = np.empty((len(rows), self.num_pixels if pixels is None else len(pixels)), np.float32)
        for number, array in enumerate(self._arrays):
            in_array = self._array_numbers[rows] == number
            stored_rows = self._stored_rows[rows[in_array]]
            stored = array[stored_rows] if pixels is None else array[np.ix_(stored_rows, pixels)]
            values[in_array] = to_unit_range(stored)
        return values


def merge_groups(representatives: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Join the group of each row in `first` with that of its partner in `second`.

    A group is represented by its lowest row. `representatives` has that row for every row, and so has the result.
    """
    count = len(representatives)
    sources = np.concatenate([np.arange(count), first])
    targets = np.concatenate([representatives, second])
    edges = coo_array((np.ones(len(sources), bool), (sources, targets)), shape=(count, count))
    _, components = connected_components(edges, directed=False)
    _, lowest_rows = np.unique(components, return_index=True)
    return lowest_rows[components]
