"""What is known of a learner without training it: its sizes, and where its features are read."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from math import prod
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool1d, adaptive_avg_pool2d

from hpca_mode.config.base import Shape
from hpca_mode.layers.interface import feature_rows


def averaged(images: Tensor, rows: int, columns: int) -> Tensor:
    """To a grid, by torch's adaptive pooling. Apple's GPUs lack that where the grid does not divide the sides."""
    height, width = images.shape[2:]
    if images.is_cpu or not (height % rows or width % columns):
        return adaptive_avg_pool2d(images, (rows, columns))
    down, across = (
        adaptive_avg_pool1d(torch.eye(side), cells).to(images) for side, cells in ((height, rows), (width, columns))
    )
    return down.T @ images @ across


class Tap(NamedTuple):
    """One layer's output, counted from 1, averaged to at most `grid` positions a side."""

    layer: int
    grid: int


class CostEstimate(NamedTuple):
    """Roughly what learning takes."""

    #: The values that one step holds.
    values: int
    #: For each layer, its work in forward passes of one image.
    passes: list[float]
    steps: float
    #: Multiplications besides those passes.
    products: float = 0


@dataclass(frozen=True)
class ModelSummary:
    #: For each layer: its output; the grid at which the condition's own readout takes it, or 0;
    #: and the multiplications and the responses for one image.
    outputs: list[Shape]
    grids: list[int]
    products: list[int]
    responses: list[int]
    #: The number of weights in each matrix whose movement is recorded.
    matrices: list[int]
    #: Values that one image holds in a frozen pass, and copies of the weights that exist at the peak.
    passing: int
    copies: int
    #: What to reduce if the weights do not fit.
    size_key: str
    #: Images to a frozen pass on a CPU, where a layer is fastest with a certain number.
    cpu_images: int | None = None

    @property
    def depth(self) -> int:
        return len(self.outputs)

    @property
    def bytes_an_image(self) -> int:
        """In a frozen pass, with its features on their way to a store."""
        return 4 * (self.passing + 6 * self.width())

    @property
    def cpu_chunk(self) -> int:
        """Images at a time on a CPU: few enough that the allocator reuses their buffers."""
        return self.cpu_images or min(4096, max(1, 3 * 2**20 // max(self.responses)))

    def chunk(self, device: torch.device, room: int) -> int:
        """Images to a frozen pass. On an accelerator, as many as `room` bytes hold."""
        if device.type != "cpu":
            return min(4096, max(1, room // self.bytes_an_image))
        # Every pass reads all the weights, so a very large network takes images whose responses are a third of those.
        return self.cpu_images or max(self.cpu_chunk, min(4096, sum(self.matrices) // 3 // max(self.responses)))

    def tap(self, layer: int | None, grid: int) -> Tap | None:
        """None where the layer is just what the condition's own readout takes."""
        if layer is None or (layer == self.depth and not any(self.grids[:-1])):
            return None
        return Tap(layer, grid)

    def width(self, tap: Tap | None = None) -> int:
        """The number of features."""
        if tap:
            channels, *sides = self.outputs[tap.layer - 1]
            return channels * prod(min(side, tap.grid) for side in sides)
        tapped = sum(output[0] * grid**2 for output, grid in zip(self.outputs, self.grids, strict=True))
        return tapped if self.grids[-1] else tapped + prod(self.outputs[-1])

    def verdict_layer(self, classes: int, grid: int) -> int | None:
        """Return the last layer with more features than there are classes, or None for the usual features.

        A layer of class scores is a bottleneck. Any learning beats a random one, whatever the layers below do.
        """
        if self.width() > classes:
            return None
        wide = [layer for layer in range(1, self.depth) if self.width(Tap(layer, grid)) > classes]
        return max(wide, default=None)

    def read(self, outputs: Iterable[Tensor], taps: Sequence[Tap | None]) -> list[Tensor]:
        """The layers' outputs → a row of features an image, at each tap. No layer above the highest is asked for."""
        own: list[Tensor] = []
        found: dict[Tap | None, Tensor] = {}
        highest = max(self.depth if tap is None else tap.layer for tap in taps)
        for number, (output, grid) in enumerate(zip(islice(outputs, highest), self.grids, strict=False), 1):
            if None in taps and (grid or number == self.depth):
                own.append(feature_rows(averaged(output, grid, grid) if grid else output))
            for tap in taps:
                if tap is not None and tap.layer == number:
                    rows, columns = (min(side, tap.grid) for side in output.shape[2:])
                    found[tap] = feature_rows(averaged(output, rows, columns))
        if own:
            found[None] = own[0] if len(own) == 1 else torch.cat(own, 1)
        return [found[tap] for tap in taps]
