"""The test images that a measurement reads, as raw pixels."""

from collections.abc import Iterator

import torch
from torch import Tensor

from hpca_mode.data.loader import stratified_order
from hpca_mode.data.preprocessing import to_unit_range
from hpca_mode.data.split import Split
from hpca_mode.support.seeding import make_generator

#: It is the same on every device, because corruptions and attacks draw their random numbers batch by batch.
BATCH_SIZE = 128


class ScoredImages:
    """The labelled images of a split, or a stratified sample of them, in the split's order.

    The sample does not depend on the trial's seed, so every condition and seed is scored on the same images.

    Args:
        split: The test split, or the validation split that stands in for it.
        sample_size: The number of images to keep, or None for all of them.

    Attributes:
        indices: The position of each kept image among the split's labelled images.
        labels: The label of each kept image.
    """

    def __init__(self, split: Split, sample_size: int | None) -> None:
        self._split = split
        labelled_rows = torch.from_numpy(split.find_rows("labelled"))
        all_labels = torch.from_numpy(split.labels)[labelled_rows]
        order = stratified_order(all_labels, make_generator(0, "scored"))
        self.indices = order[:sample_size].sort().values
        self.labels = all_labels[self.indices]
        self._rows = labelled_rows[self.indices]

    def batches(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield each batch's positions among the kept images, and its pixels as N×C×H×W in [0, 1]."""
        for positions in torch.arange(len(self.indices)).split(BATCH_SIZE):
            raw_images = self._split.take(self._rows[positions].numpy())
            yield positions, to_unit_range(torch.from_numpy(raw_images))
