"""Small layers and networks, for the tests of layers and of their rules."""

import torch

from hpca_mode.config.changes import parse_changes
from hpca_mode.config.resolve import resolve_settings
from hpca_mode.plugins.registry import Registry
from tests.helpers.samples import layerwise, randn

#: The shape (C, H, W) of the images that most of these tests use. It is not square, so that swapped axes show.
IMAGE_SHAPE = (3, 12, 10)
CIFAR_SHAPE = (3, 32, 32)


def random_images(count, shape=IMAGE_SHAPE, seed=0):
    return randn(count, *shape, seed=seed, dtype=torch.float32)


def build_network(layer, shape=IMAGE_SHAPE, rule="hpca", classes=0):
    """Build a network of one layer with the given settings. The rule may be a name, a mapping or a `Rule` class."""
    registry = Registry()
    changes = parse_changes({"layers": [layer], "rule": registry.register(rule)}, "test")
    settings = resolve_settings([changes], registry).settings
    return layerwise(settings, shape, 0, torch.float32, registry, classes)


def build_layer(layer, shape=IMAGE_SHAPE, rule="hpca", classes=0):
    """Build a single `Block` or `Population` with the given settings."""
    return build_network(layer, shape, rule, classes).layers[0]


def patch_matrix(block, images, training=False):
    """Return the raw patches that a block takes from the images, without changing its running statistics."""
    padded = block.normalize_and_pad(images, training=training, update_statistics=False)
    return block.extract_patches(padded).matrix
