"""The scored images that a measurement reads. Every condition and seed gets the same ones, in the same blocks."""

from collections.abc import Iterator

import torch
from torch import Tensor

from hpca_mode.data.dataset import Split
from hpca_mode.data.inputs import stratified_order
from hpca_mode.data.preprocessing import unit_range
from hpca_mode.support.seeding import stream

BLOCK = 128


class ScoredImages:
    """All of them, or a stratified sample of `count`, in the split's order."""

    def __init__(self, split: Split, count: int | None) -> None:
        self.split, self.rows = split, torch.from_numpy(split.rows("labelled"))
        labels = torch.from_numpy(split.labels)[self.rows]
        #: Their places among all the scored images.
        self.items = stratified_order(labels, stream(0, "scored"))[:count].sort()[0]
        self.labels = labels[self.items]

    def blocks(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Places among these images, and their pixels on 0–1."""
        for places in torch.arange(len(self.items)).split(BLOCK):
            yield places, unit_range(torch.from_numpy(self.split.take(self.rows[self.items[places]].numpy())))
