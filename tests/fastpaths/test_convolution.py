"""The fused convolution agrees with the products of the patch matrix, and with a block's plain forward pass."""

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from hpca_mode.fastpaths.convolution import FusedConvolution
from hpca_mode.layers.patches import ImagePatches, PatchMatrix
from tests.helpers.fastpaths import SIZES, fast_and_plain, guarded_randn
from tests.helpers.layers import build_layer
from tests.helpers.samples import relative

pytestmark = pytest.mark.usefixtures("instruction_set")

LAYER_OPTIONS = {
    "channels": [2, 9, 33],
    "kernel": [1, 3, 3, 5],
    "stride": [1, 1, 2],
    "padding": ["reflect", "zeros", "none"],
    "norm": ["batch", "sample", "none"],
    "activation": ["triangle", "relu", "abs", "none"],
    "power": [0.7, 1, 1.4],
    "pool": ["none", "max4", "avg4", "max2", "avg2"],
    "contrast": [0, 0.5],
    "lateral": [False, True],
    "lateral_size": [3, 7],
}


@pytest.mark.medium
@settings(max_examples=60)
@given(st.integers(1, 3), st.integers(3, 13), st.integers(3, 13), st.sampled_from([16, 19, 40]), SIZES)
@example(70, 8, 8, 16, 5)
def test_winograds_products_are_the_plain_ones(batch_size, height, width, channels, units):
    padded = guarded_randn(batch_size, height + 2, width + 2, channels)
    weight = guarded_randn(units, 9 * channels)
    decay = 50 * guarded_randn(units)
    fused = FusedConvolution(padded, side=3, stride=1)
    plain = PatchMatrix(ImagePatches(padded, (3, 3)).matrix.double())
    response = plain.project(weight)

    assert relative(fused.respond(weight).flatten(0, 2), response) < 1e-5
    if min(height, width) >= 6:
        assert fused.uses_winograd
    if fused.uses_winograd:
        assert relative(fused.correlate(response), plain.correlate(response)) < 1e-5
        assert relative(fused.correlate(response, decay, weight), plain.decayed(response, decay, weight)) < 1e-5


@pytest.mark.medium
@settings(max_examples=150)
@given(
    layer=st.fixed_dictionaries({name: st.sampled_from(values) for name, values in LAYER_OPTIONS.items()}),
    variant=st.sampled_from([{}, {"bias": True}, {"response": "cosine"}]),
    shape=st.tuples(st.sampled_from([1, 3, 17]), st.integers(7, 12), st.integers(7, 12)),
)
def test_the_fused_forward_pass_is_the_plain_one(layer, variant, shape):
    block = build_layer(layer | variant, shape)
    images = guarded_randn(3, *shape)
    if block.bias is not None:
        block.bias.copy_(guarded_randn(*block.bias.shape))
    block.normalize_and_pad(2 * images + 1, training=True)  # This moves the running statistics off their defaults.
    fast, plain = fast_and_plain(lambda: block.frozen_forward()(images), "convolution")
    assert relative(fast, plain) < 1e-4


@pytest.mark.parametrize("pool", ["none", "max4", "max2", "avg2"])
@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_a_value_that_is_not_finite_reaches_the_output(pool, value):
    layer = {"channels": 4, "kernel": 1, "pool": pool, "power": 0.7, "activation": "abs", "norm": "none"}
    block = build_layer(layer, shape=(2, 4, 4))
    for pixel in range(16):
        images = guarded_randn(1, 2, 4, 4)
        images.view(-1)[pixel] = value
        fast, plain = fast_and_plain(lambda images=images: block.frozen_forward()(images), "convolution")
        assert_close(fast, plain, equal_nan=True)


@given(st.floats(0.05, 8))
def test_the_power_is_accurate_at_every_magnitude_and_keeps_its_zeros(power):
    values = torch.cat([torch.tensor([-5.0, -1e-30, 0]), torch.logspace(-4, 4, 200)]).view(1, 1, 1, -1)
    layer = {"channels": 1, "kernel": 1, "power": power, "activation": "relu", "norm": "none"}
    block = build_layer(layer, shape=values.shape[1:])
    block.weight.fill_(1)
    assert_close(block.frozen_forward()(values), values.relu() ** power, rtol=2e-5, atol=0)
