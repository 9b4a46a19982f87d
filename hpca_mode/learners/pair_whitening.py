"""Fits the whitening of a layer's pair pooling to the training images, once the layer has learned."""

from collections.abc import Iterator
from math import ceil, prod

from torch import Tensor

from hpca_mode.layers.block import Block
from hpca_mode.layers.interface import Forward, chain, to_channels_last
from hpca_mode.learners.batches import Batches

#: The covariance is estimated from about this many positions, and from at least `_MIN_IMAGES` images.
_COVARIANCE_POSITIONS = 2**16
_MIN_IMAGES = 64
#: The online rule takes this many steps, each on the positions of this many images.
_ONLINE_STEPS = 1000
_ONLINE_BATCH_SIZE = 4


def fit_pair_whitening(block: Block, lower_layers: Forward, batches: Batches) -> None:
    """Set the mean and the whitening matrix of the block's pair pooling. `lower_layers` gives the block's input."""
    assert block.pairs is not None
    settings = block.settings
    loader = batches.loader
    forward = chain([lower_layers, block.frozen_forward_before_pairs(), to_channels_last])
    items = loader.epoch_order("pairs")
    generator = batches.augmentation_generator()

    def iterate_positions(items: Tensor, images_per_batch: int) -> Iterator[Tensor]:
        """Yield the channels at every position of each batch of these images, as positions×channels."""
        for chunk in items.split(images_per_batch * max(1, batches.chunk_size // images_per_batch)):
            for maps in forward(loader.load(chunk, generator)).split(images_per_batch):
                yield maps.flatten(0, 2)

    if settings.pair_whitening == "eigen":
        image_count = max(_MIN_IMAGES, ceil(_COVARIANCE_POSITIONS / prod(block.response_size)))
        positions = iterate_positions(items[:image_count], batches.chunk_size)
        block.pairs.fit_by_eigendecomposition(positions, settings.pair_epsilon)
    else:
        image_count = _ONLINE_STEPS * _ONLINE_BATCH_SIZE
        items = items.repeat(ceil(image_count / len(items)))[:image_count]  # A small data set is shown several times.
        block.pairs.fit_online(iterate_positions(items, _ONLINE_BATCH_SIZE), settings.pair_epsilon, _ONLINE_STEPS)
