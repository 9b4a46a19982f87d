"""The learning step of the `conv`, `local` and `dense` layers, compared with the equations written out."""

from functools import partial

import pytest
import torch
from torch.nn import functional as F

from hpca_mode import Rule, hpca_update
from hpca_mode.bench.literal import build_literal_network
from hpca_mode.layers.interface import StepInfo, flatten_features
from hpca_mode.layers.wiring import make_lateral_filter
from tests.helpers.layers import IMAGE_SHAPE, build_layer, random_images
from tests.helpers.loss_rules import (
    BatchedLossRule,
    LossRule,
    RuleWithOwnKernels,
    RuleWithOwnResponse,
    assert_same_tensors,
    changes_in_one_step,
    example_loss,
    triangle,
    two_views,
    written_out,
)
from tests.helpers.samples import condition, features_of, layerwise, relative, tiny

SHAPE = (2, 5, 5)
#: With these settings, one step changes the weights by exactly the rule's update.
PLAIN_STEP = {"channels": 6, "step": "plain", "rate": 1.0}
SAMPLED_PATCH_SHAPES = {"conv": (7, 18), "local": (25, 7, 18), "dense": (7, 50)}


@pytest.mark.medium
@pytest.mark.parametrize("name", ["softhebb", "modular-bcm"])
def test_the_benchmarks_learn_as_their_literal_equations_do(name):
    # The second and third layers have enough input channels for Winograd's algorithm.
    settings = condition(name, network__channels="[64,96,8]", network__pool="[max4,avg4,avg2]")
    network = layerwise(settings, IMAGE_SHAPE, 3)
    literal = build_literal_network(settings, IMAGE_SHAPE, 3).train()
    initial_weights = [block.weight.clone() for block in literal]
    for seed in range(3):
        network.train_step([random_images(4, seed=seed)], StepInfo(layers=range(3)))
        literal(random_images(4, seed=seed))

    for block, literal_block, initial in zip(network.layers, literal, initial_weights, strict=True):
        assert relative(block.weight.movedim(-1, 1) - initial, literal_block.weight - initial) < 1e-4
    images = random_images(5)
    assert relative(features_of(network)(images), flatten_features(literal.eval()(images))) < 1e-4


def test_each_position_of_a_local_layer_learns_from_its_own_patches():
    settings = tiny("softhebb-hpca", network__shared=False, hebbian__step="plain", hebbian__rate=0.08)
    block = layerwise(settings, IMAGE_SHAPE, 0).layers[0]
    images = random_images(4)
    assert len(block.weight) == 12 * 10

    position = 23  # This is row 2, column 3.
    padded = block.normalize_and_pad(images, training=True, update_statistics=False)
    patches = block.extract_patches(padded).windows[:, 2, 3].flatten(1)
    weight = block.weight[position].flatten(1).clone()
    block.learn([images], StepInfo(), return_outputs=False)

    expected = 0.08 * hpca_update(patches, patches @ weight.T, weight)
    assert relative(block.weight[position].flatten(1) - weight, expected) < 1e-5


@pytest.mark.parametrize("rule", [LossRule, BatchedLossRule, RuleWithOwnKernels, RuleWithOwnResponse])
@pytest.mark.parametrize("kind", ["conv", "local", "dense"])
@pytest.mark.parametrize("sampled", [False, True])
def test_a_loss_of_the_views_has_the_gradient_of_the_loss_written_out(rule, kind, sampled):
    layer = PLAIN_STEP | {"kind": kind, "power": 0.5, "norm": "none"}
    views = two_views(*SAMPLED_PATCH_SHAPES[kind]) if sampled else two_views(4, *SHAPE)
    reference_rule = written_out(rule, activate=partial(triangle, power=0.5))
    actual = changes_in_one_step(build_layer(layer, SHAPE, rule), views, sampled)
    expected = changes_in_one_step(build_layer(layer, SHAPE, reference_rule), views, sampled)
    assert_same_tensors(actual, expected)


def test_a_gradient_passes_through_correlate_in_a_layer_that_is_wide_enough_for_winograd():
    class Correlating(Rule):
        def loss(self, views, weight, state):
            return views[0].correlate(views[0].output).square().sum()

    class WrittenOut(Rule):
        def loss(self, views, weight, state):
            patches = views[0].patches
            return (triangle(patches @ weight.T, power=1).T @ patches).square().sum()

    shape = (64, 5, 5)
    views = two_views(2, *shape)
    actual = changes_in_one_step(build_layer(PLAIN_STEP, shape, Correlating), views)
    expected = changes_in_one_step(build_layer(PLAIN_STEP, shape, WrittenOut), views)
    assert_same_tensors(actual, expected)


def cosine_lateral_coupled_response(images, weight, coupling):
    """Return the response of 3×3 kernels to images of SHAPE, as positions×images×units."""
    windows = F.unfold(F.pad(images, (1,) * 4, mode="reflect"), 3).unflatten(1, (2, 9))
    patches = windows.permute(3, 0, 2, 1).flatten(2)
    kernels = F.normalize(weight.unflatten(-1, (9, 2)), dim=-1).flatten(-2)
    cosine = patches @ kernels.mT / (patches.square().sum(-1, keepdim=True) + 1e-8).sqrt()
    maps = cosine.flatten(1).T.reshape(-1, 1, 5, 5)
    maps = F.conv2d(maps, make_lateral_filter(3, 1.2, 1.4)[None, None], padding=1)
    maps = maps.lerp(F.avg_pool2d(maps, 3, stride=1, padding=1, count_include_pad=False), coupling)
    return maps.flatten(1).T.reshape(cosine.shape)


@pytest.mark.medium
@pytest.mark.parametrize(
    ("rule", "kind", "coupling"),
    [(LossRule, "conv", 0), (BatchedLossRule, "local", 0.3), (LossRule, "local", 0), (LossRule, "local", 0.3)],
)
def test_a_gradient_passes_through_the_cosine_the_lateral_filter_and_the_coupling(rule, kind, coupling):
    layer = PLAIN_STEP | {"kind": kind, "norm": "none", "power": 0.7}
    layer |= {"response": "cosine", "lateral": True, "lateral_size": 3, "coupling": coupling}
    block = build_layer(layer, SHAPE, rule)
    views = two_views(4, *SHAPE)
    weight = block.weight.flatten(-3).clone().requires_grad_()
    first, second = (cosine_lateral_coupled_response(images, weight, coupling) for images in views)

    def gradient_at(positions):
        response = first[positions]
        loss = example_loss(response, triangle(response, 0.7), triangle(second[positions], 0.7), weight)
        (gradient,) = torch.autograd.grad(loss, weight, retain_graph=True)
        return gradient[positions]

    if kind == "local" and not rule.batched:  # Each position then has a loss of its own, which moves only its weights.
        expected = torch.stack([gradient_at(position) for position in range(25)])
    else:
        expected = gradient_at(slice(None))
    assert relative(changes_in_one_step(block, views)["weight"].flatten(-3), -expected) < 2e-4


def test_the_gradient_of_a_pruned_pixel_does_not_explode_under_a_cosine_response():
    block = build_layer(PLAIN_STEP | {"response": "cosine", "keep": 0.5, "rate": 0.001}, SHAPE, LossRule)
    assert changes_in_one_step(block, two_views(4, *SHAPE))["weight"].abs().max() < 1
