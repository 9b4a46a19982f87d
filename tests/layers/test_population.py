"""The fully and locally connected layer, compared with the paper's masked dense matrix."""

from math import prod

import pytest
import torch

from hpca_mode.bench.literal import MaskedDense
from hpca_mode.layers.interface import StepInfo
from hpca_mode.layers.population import make_receptive_fields
from tests.helpers.layers import CIFAR_SHAPE, IMAGE_SHAPE, build_layer, random_images
from tests.helpers.loss_rules import LossRule, changes_in_one_step, example_loss, two_views
from tests.helpers.samples import condition, layerwise, relative, tiny

PIXELS = prod(IMAGE_SHAPE)
IMAGES = 0.1 * random_images(300) + 0.05


def build_population(name, populations, rule="hpca"):
    """Build a layer in which some places have no units, and the others need several batched products."""
    settings = tiny(name, rule=rule, local__populations=populations, local__grid=7, local__units=100, hebbian__rate=0.5)
    return layerwise(settings, IMAGE_SHAPE, 0).layers[0]


def test_the_receptive_fields_are_evenly_spaced_with_offsets_rounded_down():
    fields = make_receptive_fields(condition("lc").layers[0], CIFAR_SHAPE)
    assert fields.shape == (18 * 18, 3 * 5 * 5)
    assert fields[:18, 0].tolist() == [int(27 * column / 17) for column in range(18)]
    assert fields[0, [1, 5, 25]].tolist() == [1, 32, 1024]  # These are the next column, row and channel.


def test_the_initial_weights_of_fc_have_glorots_range():
    layer = layerwise(tiny("fc"), IMAGE_SHAPE, 4).layers[0]
    assert layer.weight.abs().max() == pytest.approx((6 / (PIXELS + len(layer.weight))) ** 0.5, rel=1e-3)


def test_the_initial_weights_of_lc_are_those_of_fc_under_its_mask():
    lc = MaskedDense(layerwise(tiny("lc"), IMAGE_SHAPE, 4).layers[0], PIXELS)
    fc = MaskedDense(layerwise(tiny("fc"), IMAGE_SHAPE, 4).layers[0], PIXELS)
    assert torch.equal(lc.weight, fc.weight * lc.mask)


@pytest.mark.parametrize("populations", ["places", "single"])
@pytest.mark.parametrize("name", ["lc", "fc"])
def test_both_forward_passes_are_the_masked_dense_form(name, populations):
    layer = build_population(name, populations)
    dense = MaskedDense(layer, PIXELS)
    expected = dense.features(IMAGES)
    assert layer.weight.numel() == dense.mask.sum()
    assert relative(layer(IMAGES).flatten(1), expected) < 1e-4
    assert relative(layer.frozen_forward()(IMAGES).flatten(1), expected) < 1e-4


@pytest.mark.parametrize("rule", ["hpca", "hpca-per-sample"])
@pytest.mark.parametrize("populations", ["places", "single"])
@pytest.mark.parametrize("name", ["lc", "fc"])
def test_a_step_is_the_masked_dense_update(name, populations, rule):
    layer = build_population(name, populations, rule)
    before = MaskedDense(layer, PIXELS)
    x = IMAGES.flatten(1)
    z = before.activity(IMAGES)
    if rule == "hpca":  # In this layer, that name means the paper's equation 1.
        update = x.mean(0)[:, None] * (z.mean(0) - x.mean(0) @ before.weight)
    else:
        update = x.T @ (z - x @ before.weight) / len(x)

    layer.learn([IMAGES], StepInfo(), return_outputs=False)
    after = MaskedDense(layer, PIXELS)
    assert relative(after.weight - before.weight, 0.5 * before.mask * update) < 1e-4


@pytest.mark.parametrize("connectivity", ["local", "full"])
@pytest.mark.parametrize("populations", ["places", "single"])
def test_a_loss_of_the_views_has_the_gradient_of_the_loss_written_out(connectivity, populations):
    settings = {"kind": "population", "channels": 12, "kernel": 3, "grid": 2, "group": 0, "step": "plain", "rate": 1.0}
    settings |= {"connectivity": connectivity, "populations": populations}
    layer = build_layer(settings, shape=(2, 5, 5), rule=LossRule)
    views = two_views(4, 2, 5, 5)

    weight = layer.weight.clone().requires_grad_()
    same_place = layer.place[:, None] == layer.place
    same_population = same_place.float() if populations == "places" else torch.ones(12, 12)
    pixels = layer.receptive_fields[layer.place] if connectivity == "local" else torch.arange(50).expand(12, -1)
    responses = [(images.flatten(1)[:, pixels] * weight).sum(-1) for images in views]
    outputs = [response.abs() / (1e-3 + response.square() @ same_population).sqrt() for response in responses]

    # In the LC model, each place has a loss of its own, which moves only the weights of its units.
    groups = list(same_place) if connectivity == "local" else [slice(None)]
    expected = torch.empty_like(weight)
    for units in groups:
        loss = example_loss(responses[0][:, units], outputs[0][:, units], outputs[1][:, units], weight)
        (gradient,) = torch.autograd.grad(loss, weight, retain_graph=True)
        expected[units] = -gradient[units]
    assert relative(changes_in_one_step(layer, views)["weight"], expected) < 2e-4
