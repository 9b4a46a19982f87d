"""What is known about a network without training it: its sizes, its cost, and where its features are read."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from math import prod
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool1d, adaptive_avg_pool2d

from hpca_mode.config.base import Shape
from hpca_mode.config.pairs import PairWindows
from hpca_mode.layers.interface import flatten_features, to_channels_first, to_channels_last
from hpca_mode.layers.pair_pooling import pool_pairs

#: A forward pass never takes more images than this at a time.
_MAX_CHUNK_SIZE = 4096
#: On a CPU, the largest layer holds about this many responses at a time, so that the allocator reuses their buffers.
_CPU_CHUNK_RESPONSES = 3 * 2**20
#: It also holds no more pooled pairs than this.
_CPU_CHUNK_PAIRS = 2**24


def average_to_grid(images: Tensor, rows: int, columns: int) -> Tensor:
    """Average N×C×H×W maps to N×C×rows×columns, as torch's adaptive pooling does."""
    height, width = images.shape[2:]
    divides_evenly = height % rows == 0 and width % columns == 0
    if images.is_cpu or divides_evenly:
        return adaptive_avg_pool2d(images, (rows, columns))
    # Apple's GPUs lack adaptive pooling for this case, so it is written as two matrix products.
    row_weights = adaptive_avg_pool1d(torch.eye(height), rows).to(images)
    column_weights = adaptive_avg_pool1d(torch.eye(width), columns).to(images)
    return row_weights.T @ images @ column_weights


class PooledLayer(NamedTuple):
    """A choice of features: the output of one layer, averaged to at most `grid` positions per side.

    Wherever a PooledLayer is optional, None stands for the default features, which the condition's own readout takes.
    """

    #: The layer's number, counted from 1.
    layer: int
    grid: int


class PairMap(NamedTuple):
    """The whitened map whose pairs the last layer pools. It is smaller than the features, and can stand for them."""

    height: int
    width: int
    channels: int
    windows: PairWindows

    @property
    def size(self) -> int:
        """The number of values in one image's map."""
        return self.height * self.width * self.channels


class CostEstimate(NamedTuple):
    """A rough estimate of the memory and the work that learning takes."""

    #: The number of values that one step holds in memory.
    step_values: int
    #: For each layer, all of its work, in units of one image's forward pass through it.
    forward_passes: list[float]
    steps: float
    #: The multiplications that `forward_passes` does not cover.
    extra_multiplications: float = 0


@dataclass(frozen=True)
class ModelSummary:
    """The sizes of a network. They plan its memory and time, and turn its layers' outputs into features."""

    #: For each layer, the (C, H, W) of its output.
    output_shapes: list[Shape]
    #: For each layer, the side of the grid at which it joins the default features. With 0, a lower layer is left out,
    #: and the last layer is taken whole.
    readout_grids: list[int]
    #: For each layer, the number of multiplications for one image.
    multiplications: list[int]
    #: For each layer, the number of responses to one image, before pooling.
    response_counts: list[int]
    #: The number of weights in each matrix whose change is recorded.
    matrix_sizes: list[int]
    #: The number of values that one image holds at the peak of a forward pass.
    values_per_image: int
    #: The number of copies of the weights that exist at the peak of learning.
    weight_copies: int
    #: What an error message tells the user to reduce if the weights do not fit in memory.
    size_setting: str
    #: The number of images per forward pass on a CPU, if the layers are fastest with a particular number.
    preferred_cpu_chunk_size: int | None = None
    #: The map that the default features are pooled from, if they end in pair pooling.
    pair_map: PairMap | None = None

    @property
    def depth(self) -> int:
        """The number of layers."""
        return len(self.output_shapes)

    @property
    def bytes_per_image(self) -> int:
        """The memory that one image takes in a forward pass, including its features on their way to a store."""
        return 4 * (self.values_per_image + 6 * self.feature_count())

    @property
    def cpu_chunk_size(self) -> int:
        """A number of images that a CPU processes efficiently. It does not depend on the free memory."""
        if self.preferred_cpu_chunk_size:
            return self.preferred_cpu_chunk_size
        images = _CPU_CHUNK_RESPONSES // max(self.response_counts)
        # Only pair pooling gives so many more outputs than responses that this is the lower limit.
        return _limit_chunk_size(min(images, _CPU_CHUNK_PAIRS // max(map(prod, self.output_shapes))))

    def chunk_size(self, device: torch.device, memory_budget: int) -> int:
        """Return the number of images per forward pass. On an accelerator, they fill `memory_budget` bytes."""
        if device.type != "cpu":
            return _limit_chunk_size(memory_budget // self.bytes_per_image)
        if self.preferred_cpu_chunk_size:
            return self.preferred_cpu_chunk_size
        # Every pass reads all the weights. To spread that cost, a very large network takes enough images for their
        # responses to number a third of its weights.
        amortizing_size = sum(self.matrix_sizes) // 3 // max(self.response_counts)
        return max(self.cpu_chunk_size, _limit_chunk_size(amortizing_size))

    def pooled_layer(self, layer: int | None, grid: int) -> PooledLayer | None:
        """Return the choice of this layer, or None if there is no layer or it alone makes the default features."""
        if layer is None:
            return None
        if layer == self.depth and not any(self.readout_grids[:-1]):
            return None
        return PooledLayer(layer, grid)

    def feature_count(self, pooled_layer: PooledLayer | None = None) -> int:
        """Return the number of features per image, of the given layer or else of the default features."""
        if pooled_layer is not None:
            channels, height, width = self.output_shapes[pooled_layer.layer - 1]
            return channels * min(height, pooled_layer.grid) * min(width, pooled_layer.grid)
        count = sum(shape[0] * grid**2 for shape, grid in zip(self.output_shapes, self.readout_grids, strict=True))
        if not self.readout_grids[-1]:
            count += prod(self.output_shapes[-1])
        return count

    def compact_feature_count(self, mirror: bool) -> int:
        """Return the number of values per image from which `expand_features` computes the default features."""
        assert self.pair_map is not None
        tapped_features = self.feature_count() - prod(self.output_shapes[-1])
        return (2 if mirror else 1) * (tapped_features + self.pair_map.size)

    def verdict_layer(self, classes: int, grid: int) -> int | None:
        """Return the layer that a verdict should read, counted from 1, or None for the default features.

        Features that are no more than class scores are a bottleneck: any learning beats a random layer of them,
        whatever the layers below do. In that case the verdict reads the last layer with more features than classes.
        """
        if self.feature_count() > classes:
            return None
        for layer in reversed(range(1, self.depth)):
            if self.feature_count(PooledLayer(layer, grid)) > classes:
                return layer
        return None

    def read_features(
        self, outputs: Iterable[Tensor], pooled_layers: Sequence[PooledLayer | None], compact: bool = False
    ) -> list[Tensor]:
        """Return an N×features matrix for each entry of `pooled_layers`, given the layers' N×C×H×W outputs.

        `outputs` may be lazy. No layer above the highest that is needed is taken from it.

        With `compact`, the last output is the `pair_map`. The default features then hold that map in place of its
        pairs, until `expand_features` pools them.
        """
        default_parts: list[Tensor] = []
        features: dict[PooledLayer | None, Tensor] = {}
        highest = max(self.depth if choice is None else choice.layer for choice in pooled_layers)
        for number, output in enumerate(islice(outputs, min(highest, self.depth)), start=1):
            if None in pooled_layers:
                grid = self.readout_grids[number - 1]
                if grid and not (compact and number == self.depth):
                    default_parts.append(flatten_features(average_to_grid(output, grid, grid)))
                elif number == self.depth:
                    default_parts.append(flatten_features(output))
            if compact and number == self.depth and any(choice and choice.layer == number for choice in pooled_layers):
                output = to_channels_first(self._pool_pairs(to_channels_last(output).unsqueeze(1)))
            for choice in pooled_layers:
                if choice is not None and choice.layer == number:
                    rows = min(output.shape[2], choice.grid)
                    columns = min(output.shape[3], choice.grid)
                    features[choice] = flatten_features(average_to_grid(output, rows, columns))
        if len(default_parts) == 1:
            features[None] = default_parts[0]  # `cat` would copy it.
        elif default_parts:
            features[None] = torch.cat(default_parts, dim=1)
        return [features[choice] for choice in pooled_layers]

    def expand_features(self, views: Tensor) -> Tensor:
        """Turn the compact features of each view (N×views×values) into default features, averaged over the views."""
        assert self.pair_map is not None
        height, width, channels, _ = self.pair_map
        tapped, maps = views.tensor_split([-self.pair_map.size], dim=2)
        pairs = self._pool_pairs(maps.unflatten(2, (height, width, channels))).flatten(1)
        return torch.cat([tapped.mean(1), pairs], dim=1) if tapped.shape[2] else pairs

    def _pool_pairs(self, maps: Tensor) -> Tensor:
        assert self.pair_map is not None
        return pool_pairs(maps, self.pair_map.windows)


def _limit_chunk_size(images: int) -> int:
    return min(_MAX_CHUNK_SIZE, max(1, images))
