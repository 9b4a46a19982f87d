"""`Network.layer_kernels`, which gives a measure the kernels of one layer."""

import pytest
import torch
from torch import nn
from torch.nn.functional import conv2d

import hpca_mode
from hpca_mode.config.changes import parse_changes
from hpca_mode.config.resolve import resolve_settings
from hpca_mode.plugins.registry import Registry
from hpca_mode.training.runtime import Runtime
from tests.helpers.samples import layered, layerwise

SHAPE = (3, 6, 6)


@pytest.mark.parametrize(
    ("layer", "matrix_shapes"),
    [
        ({"kind": "conv", "channels": 4}, [(4, 27)]),
        ({"kind": "local", "channels": 4}, [(4, 27)] * 36),
        ({"kind": "dense", "channels": 4}, [(4, 108)]),
        ({"kind": "population", "channels": 40, "connectivity": "full", "grid": 2, "kernel": 3}, [(40, 108)]),
    ],
)
def test_kernels_that_read_the_same_inputs_share_a_matrix(layer, matrix_shapes):
    network = layerwise(layered(layer), SHAPE, 0)
    assert [matrix.shape for matrix in network.layer_kernels(0, SHAPE)] == matrix_shapes


def test_a_locally_connected_population_has_a_matrix_for_each_position():
    network = layerwise(layered({"kind": "population", "channels": 40, "grid": 2, "kernel": 3}), SHAPE, 0)
    units_per_position = network.layers[0].place.bincount().tolist()
    assert [len(matrix) for matrix in network.layer_kernels(0, SHAPE)] == units_per_position


class OutOfOrder(hpca_mode.Learner):
    """Its matrices are registered in a different order from the one they are used in, beside a head and a gain."""

    def build(self, shape, classes):
        self.head = nn.Linear(8, classes)
        self.upper = nn.Conv2d(4, 8, 3)
        self.lower = nn.Parameter(torch.randn(4, shape[0], 3, 3))
        self.gain = nn.Parameter(torch.ones(4, 1, 1))

    def features(self, images):
        lower = self.gain * conv2d(images, self.lower / self.lower.norm()).relu().detach()
        return [images, lower, self.upper(lower).flatten(1)]

    def learn(self, views, labels):
        self.lower.data[1] = self.lower.data[0]


def test_a_learners_kernels_are_the_last_matrix_on_the_way_to_the_layer():
    shape = (3, 8, 8)
    registry = Registry()
    settings = resolve_settings([parse_changes({"learner": registry.register(OutOfOrder)}, "test")], registry).settings
    network = Runtime(registry=registry).build(settings, shape, 0, 3)
    (lower,) = network.layer_kernels(1, shape)
    (upper,) = network.layer_kernels(2, shape)
    assert not network.layer_kernels(0, shape)  # The first layer is the images themselves.
    assert lower.equal(network.module.lower.flatten(1))
    assert upper.equal(network.module.upper.weight.flatten(1))
