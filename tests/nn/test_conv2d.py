"""`HebbianConv2d`."""

import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from hpca_mode import HebbianConv2d, HpcaError, hpca_update
from tests.helpers.layers import random_images
from tests.helpers.loss_rules import (
    LossRule,
    RuleWithOwnKernels,
    RuleWithOwnResponse,
    assert_same_tensors,
    two_views,
    written_out,
)
from tests.helpers.rule_training import LINEAR_LAYER_RULES
from tests.helpers.samples import randn

SHAPE = (2, 6, 7)
SOME_RULES = ["hpca", "softhebb", "bcm", hpca_update]


def as_rows(maps):
    return maps.permute(0, 2, 3, 1).flatten(0, 2)


@pytest.mark.medium
@given(
    stride=st.sampled_from([1, (2, 3)]),
    padding=st.sampled_from([0, (1, 2), "same"]),
    dilation=st.integers(1, 2),
    padding_mode=st.sampled_from(["zeros", "reflect", "circular"]),
)
def test_a_call_convolves_and_then_takes_one_step_of_the_rule(stride, padding, dilation, padding_mode):
    if padding == "same":
        stride = 1  # Torch allows no other.
    geometry = {"stride": stride, "padding": padding, "dilation": dilation, "padding_mode": padding_mode}
    layer = HebbianConv2d(2, 4, (3, 2), **geometry, step="plain", rate=0.1).double()
    weight = layer.weight.flatten(1).clone()
    images = randn(3, 2, 9, 8)

    # A convolution whose kernels form an identity matrix returns the patches.
    extract_patches = torch.nn.Conv2d(2, 12, (3, 2), **geometry, bias=False).double().requires_grad_(False)
    extract_patches.weight.copy_(torch.eye(12).view(12, 2, 3, 2))
    patches = as_rows(extract_patches(images))
    response = patches @ weight.T

    assert_close(as_rows(layer(images)), response)
    assert_close(layer.weight.flatten(1), weight + 0.1 * hpca_update(patches, response, weight))


@pytest.mark.parametrize("rule", SOME_RULES)
def test_the_input_gets_the_gradient_of_the_weights_before_the_update(rule):
    layer = HebbianConv2d(2, 4, 3, rule=rule)
    frozen = copy.deepcopy(layer).eval()
    images = random_images(3, SHAPE).requires_grad_()
    actual = torch.autograd.grad(layer(images).sum(), images)
    expected = torch.autograd.grad(frozen(images).sum(), images)
    assert not torch.equal(layer.weight, frozen.weight)
    assert_close(actual, expected)


@pytest.mark.parametrize("rule", SOME_RULES)
@pytest.mark.parametrize(("attribute", "value"), [("training", False), ("learning", False), ("rate", 0)])
def test_a_frozen_layer_does_not_change(rule, attribute, value):
    layer = HebbianConv2d(2, 4, 3, rule=rule)
    before = copy.deepcopy(layer.state_dict())
    setattr(layer, attribute, value)
    layer(random_images(3, SHAPE))
    assert_close(layer.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize("rule", SOME_RULES)
def test_the_layer_learns_in_bfloat16(rule):
    layer = HebbianConv2d(2, 4, 3, rule=rule).to(torch.bfloat16)
    assert layer(random_images(3, SHAPE).bfloat16()).dtype == torch.bfloat16
    assert layer.steps == 1


def test_a_step_that_would_overflow_raises_an_error_and_is_not_applied():
    layer = HebbianConv2d(2, 2, 1, step="plain", rate=0.05, ordered=True)
    images = 100 * torch.tensor([[2.0, 0], [-2, 0], [0, 1], [0, -1]]).view(4, 2, 1, 1)
    with pytest.raises(HpcaError, match=r"HebbianConv2d.*rate=0.05.* step \d"):
        for _ in range(9):
            layer(images)
    assert layer.weight.isfinite().all()


def test_reset_parameters_initializes_a_layer_that_was_made_on_the_meta_device():
    layer = HebbianConv2d(2, 4, 3, rule="foldiak", device="meta").to_empty(device="cpu")
    for tensor in layer.state_dict().values():
        tensor.fill_(7)
    layer.reset_parameters()
    assert layer.steps == 0
    assert not layer.state_lateral.any()
    assert layer.weight.abs().max() < 1


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_activation_checkpointing_changes_neither_the_step_nor_the_gradient(use_reentrant):
    plain_layer = HebbianConv2d(2, 4, 3, rate=0.5)
    checkpointed_layer = copy.deepcopy(plain_layer)
    plain_images = random_images(3, SHAPE).requires_grad_()
    checkpointed_images = random_images(3, SHAPE).requires_grad_()

    plain_layer(plain_images).square().sum().backward()
    checkpoint(checkpointed_layer, checkpointed_images, use_reentrant=use_reentrant).square().sum().backward()

    assert_close(checkpointed_layer.state_dict(), plain_layer.state_dict())
    assert_close(checkpointed_images.grad, plain_images.grad)


@pytest.mark.parametrize("rule", LINEAR_LAYER_RULES)
def test_the_state_dict_holds_everything_that_a_rule_needs_to_continue(rule):
    original = HebbianConv2d(2, 4, 3, stride=2, padding=1, rule=rule, classes=3)
    restored = HebbianConv2d(2, 4, 3, stride=2, padding=1, rule=rule, classes=3)
    images = random_images(3, SHAPE)
    arguments = {"labels": torch.arange(3), "second": random_images(3, SHAPE, seed=1)}
    original(images, **arguments)
    restored.load_state_dict(original.state_dict())

    assert_close(restored(images, **arguments), original(images, **arguments))
    assert_close(restored.state_dict(), original.state_dict())


@pytest.mark.parametrize("rule", ["hpca", "similarity-matching", "foldiak"])
def test_a_single_image_needs_no_batch_dimension(rule):
    layer = HebbianConv2d(2, 4, 3, stride=2, padding=1, rule=rule).eval()
    images = random_images(3, SHAPE)
    assert_close(layer(images[0]), layer(images)[0])


@pytest.mark.parametrize("rule", [LossRule, RuleWithOwnKernels, RuleWithOwnResponse])
def test_a_loss_of_the_views_has_the_gradient_of_the_loss_written_out(rule):
    def state_and_gradient_after_one_step(rule):
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            layer = HebbianConv2d(2, 6, (3, 2), stride=2, padding=1, rule=rule, step="plain", rate=0.1)
        first, second = two_views(4, *SHAPE)
        layer(first.requires_grad_(), second=second).sum().backward()
        return dict(layer.state_dict()) | {"input gradient": first.grad}

    reference_rule = written_out(rule, activate=lambda response: response)
    assert_same_tensors(state_and_gradient_after_one_step(rule), state_and_gradient_after_one_step(reference_rule))


@pytest.mark.parametrize(
    ("rule", "argument"), [({"name": "trace", "delta": 0.3}, "second"), ("forward-forward", "labels")]
)
def test_a_call_without_an_argument_that_the_rule_needs_raises_an_error(rule, argument):
    layer = HebbianConv2d(2, 4, 3, rule=rule, classes=3)
    with pytest.raises(HpcaError, match=f"needs the argument `{argument}`"):
        layer(random_images(1, SHAPE))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rule": "forward-forward"}, "`classes`"),
        ({"rule": "backprop"}, "not a local rule"),
        ({"rule": "hpca-mean"}, "without an activation"),
        ({"step": "scale"}, "did you mean 'scaled'"),
        ({"activity": "spars"}, "did you mean 'sparse'"),
        ({"rate": -1}, "rate must be"),
        ({"temperature": 0}, "temperature must be"),
        ({"sparsity": 2}, "sparsity must be"),
    ],
)
def test_invalid_options_raise_an_error(options, message):
    with pytest.raises(HpcaError, match=message):
        HebbianConv2d(2, 4, 3, **options)


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("needs_gradient", [False, True])
@pytest.mark.parametrize("bias", [False, True])
def test_a_learning_call_returns_what_torchs_layer_would_in_the_same_memory_format(memory_format, needs_gradient, bias):
    layer = HebbianConv2d(16, 5, 3, padding=1, bias=bias, rule="oja")
    images = random_images(3, (16, 8, 8)).contiguous(memory_format=memory_format).requires_grad_(needs_gradient)
    layer(images)
    expected = torch.nn.functional.conv2d(images, layer.weight, layer.bias, padding=1)
    output = layer(images)
    assert_close(output, expected, rtol=1e-4, atol=1e-4)
    assert output.stride() == expected.stride()


def test_an_input_with_other_channels_gets_torchs_own_error():
    with pytest.raises(RuntimeError, match="to have 2 channels, but got 3"):
        HebbianConv2d(2, 4, 3)(random_images(1, (3, 6, 6)))
