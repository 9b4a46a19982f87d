"""The forward passes of the `conv`, `local` and `dense` layers, compared with torch's own operations."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F
from torch.testing import assert_close

from hpca_mode import HpcaError
from hpca_mode.layers.interface import StepInfo, flatten_features
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import learn_encoder
from tests.helpers.layers import IMAGE_SHAPE, build_layer, random_images
from tests.helpers.samples import layered, layerwise, relative, split, tiny

ACTIVATIONS = {
    "triangle": lambda response: (response - response.mean(1, keepdim=True)).relu(),
    "relu": torch.relu,
    "abs": torch.abs,
    "none": lambda response: response,
}
POOLINGS = {
    "none": lambda maps: maps,
    "max2": lambda maps: F.max_pool2d(maps, 2),
    "avg2": lambda maps: F.avg_pool2d(maps, 2),
    "max4": lambda maps: F.max_pool2d(maps, 4, stride=2, padding=1),
    "avg4": lambda maps: F.avg_pool2d(maps, 4, stride=2, padding=1),
}


@st.composite
def layer_settings(draw):
    kernel, padding = draw(st.sampled_from([(1, "none"), (2, "none"), (3, "reflect"), (5, "reflect")]))
    return {
        "kind": draw(st.sampled_from(["conv", "local"])),
        "channels": 4,
        "norm": "none",
        "kernel": kernel,
        "padding": padding,
        "stride": draw(st.integers(1, 3)),
        "activation": draw(st.sampled_from(list(ACTIVATIONS))),
        "pool": draw(st.sampled_from(list(POOLINGS))),
    }


@pytest.mark.medium
@given(layer_settings())
def test_every_forward_pass_is_torchs_convolution_activation_and_pooling(layer):
    block = build_layer(layer)
    images = random_images(2)
    side = layer["kernel"]
    kernels = block.weight.view(-1, 4, side, side, 3)[0].clone()
    block.weight.copy_(kernels.expand_as(block.weight))  # With equal kernels everywhere, a `local` layer convolves.

    padding = side // 2 if layer["padding"] == "reflect" else 0
    padded = F.pad(images, (padding,) * 4, mode="reflect")
    response = F.conv2d(padded, kernels.movedim(-1, 1), stride=layer["stride"])
    expected = POOLINGS[layer["pool"]](ACTIVATIONS[layer["activation"]](response))

    assert_close(block(images), expected, atol=1e-5, rtol=1e-4)
    assert_close(block.frozen_forward()(images), expected, atol=1e-5, rtol=1e-4)
    assert_close(block.learn([images], StepInfo(), return_outputs=True), [expected], atol=1e-5, rtol=1e-4)


@pytest.mark.medium
@given(layer_settings())
def test_the_settings_predict_the_output_shape_and_the_number_of_weights(layer):
    settings = layered(layer)
    block = layerwise(settings, IMAGE_SHAPE, 0).layers[0]
    assert block(random_images(2)).shape[1:] == settings.shapes(IMAGE_SHAPE)[1]
    assert block.weight.numel() == settings.costs(IMAGE_SHAPE)[0].weights


def test_a_dense_layer_multiplies_the_whole_input():
    block = build_layer({"kind": "dense", "channels": 5, "norm": "none", "activation": "none"})
    images = random_images(3)
    assert_close(block(images).flatten(1), flatten_features(images) @ block.weight.flatten(1).T)


def test_batch_normalization_accepts_a_single_value_per_channel():
    block = build_layer({"kind": "dense", "channels": 2, "norm": "batch"}, shape=(5, 1, 1))
    block.learn([random_images(1, shape=(5, 1, 1))], StepInfo(), return_outputs=False)
    assert all(tensor.isfinite().all() for tensor in block.state_dict().values())


def test_the_frozen_pass_of_a_local_layer_is_its_differentiable_pass():
    block = layerwise(tiny("softhebb-hpca", network__shared=False), IMAGE_SHAPE, 0).layers[0]
    images = random_images(4)
    assert relative(block.frozen_forward()(images), block(images)) < 1e-5


@pytest.mark.parametrize("rule", ["instar", "bcm", "similarity-matching", "foldiak"])
@pytest.mark.parametrize("kind", ["conv", "local", "dense"])
def test_the_forward_passes_agree_with_a_bias_and_whitening(rule, kind):
    settings = layered({"kind": kind, "channels": 4, "bias": True, "whiten": True, "rate": 0.1}, rule=rule)
    encoder, _ = learn_encoder(settings, split(30, side=4), 0, Runtime())
    block = encoder.learner.layers[0]
    assert block.bias.any()
    assert not torch.equal(block.whitening, block.whitening.round())

    block.norm = None  # Only the learning pass would normalize by the batch's own statistics.
    images = random_images(5, shape=(3, 4, 4))
    (while_learning,) = block.learn([images], StepInfo(plastic=False), return_outputs=True)
    assert_close(block.frozen_forward()(images), while_learning, atol=1e-4, rtol=1e-4)
    assert_close(block(images), while_learning, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("layer", "other_settings", "message"),
    [
        ({"bias": True, "response": "cosine"}, {}, "response: dot"),
        ({"bias": True}, {"hebbian__schedule": "patches"}, "no bias"),
        ({"whiten": True}, {"hebbian__schedule": "together"}, "hebbian.schedule=successive"),
        ({"kernel": 2, "padding": "zeros"}, {}, "odd"),
        ({"coupling": 0.5}, {}, "kind: local"),
        ({"keep": 0.5}, {"rule": "backprop"}, "coupling.*keep"),
    ],
)
def test_incompatible_options_raise_an_error(layer, other_settings, message):
    with pytest.raises(HpcaError, match=message):
        layered({"channels": 4} | layer, **other_settings)
