"""What `HebbianConv2d` and `HebbianLinear` share: a bias, and the same step for the same patches."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import pad
from torch.testing import assert_close

from hpca_mode import HebbianConv2d, HebbianLinear, hpca_update
from tests.helpers.rule_training import LINEAR_LAYER_RULES
from tests.helpers.samples import randn

LABELS = torch.arange(5) % 3


@given(leading=st.lists(st.integers(1, 3), max_size=3), bias=st.booleans())
def test_a_linear_layer_responds_as_torchs_and_then_takes_one_step(leading, bias):
    layer = HebbianLinear(4, 3, bias, step="plain", rate=0.1).double()
    samples = randn(*leading, 4)
    layer(samples)  # After this step, the bias is no longer 0.
    plain = torch.nn.Linear(4, 3, bias).double().requires_grad_(False)
    plain.load_state_dict(layer.state_dict(), strict=False)

    def as_matrix(module):
        return torch.column_stack([module.weight, module.bias]) if bias else module.weight

    assert_close(layer(samples), plain(samples))
    rows = pad(samples.reshape(-1, 4), (0, int(bias)), value=1)
    before = as_matrix(plain)
    assert_close(as_matrix(layer), before + 0.1 * hpca_update(rows, rows @ before.T, before))


@pytest.mark.parametrize("rule", LINEAR_LAYER_RULES)
def test_a_bias_is_the_weight_of_an_input_that_is_always_one(rule):
    torch.manual_seed(0)  # With some initial weights, no unit of Földiák's rule fires.
    with_bias = HebbianLinear(4, 3, bias=True, rule=rule, classes=3).double()
    with_input = HebbianLinear(5, 3, rule=rule, classes=3).double()
    state = with_bias.state_dict()
    state["weight"] = torch.column_stack([state["weight"], state.pop("bias")])
    with_input.load_state_dict(state)
    for step in range(3):
        first, second = randn(2, 5, 4, seed=step)
        expected = with_input(pad(first, (0, 1), value=1), LABELS, pad(second, (0, 1), value=1))
        assert_close(with_bias(first, LABELS, second), expected)
    assert_close(torch.column_stack([with_bias.weight, with_bias.bias]), with_input.weight)
    assert with_bias.bias.any()


@pytest.mark.parametrize("step", ["scaled", "plain"])
@pytest.mark.parametrize("rule", LINEAR_LAYER_RULES)
def test_each_group_learns_as_a_separate_layer_would(rule, step):
    # With two classes, forward-forward has only one wrong label to draw.
    options = {"bias": True, "rule": rule, "step": step, "classes": 2}
    grouped = HebbianConv2d(4, 6, 3, groups=2, **options).double()
    separate = [HebbianConv2d(2, 3, 3, **options).double() for _ in range(2)]
    for group, layer in enumerate(separate):
        layer.weight.copy_(grouped.weight.chunk(2)[group])
        if rule == "forward-forward":
            layer.state_labels.copy_(grouped.get_buffer(f"state_labels@{group}"))

    scales = torch.tensor([1, 1, 3, 3]).view(4, 1, 1)  # The groups' updates then differ in size.
    for number in range(3):
        first, second = scales * randn(2, 5, 4, 5, 6, seed=number)
        inputs = zip(separate, first.chunk(2, 1), second.chunk(2, 1), strict=True)
        expected = torch.cat([layer(images, LABELS % 2, other) for layer, images, other in inputs], dim=1)
        assert_close(grouped(first, LABELS % 2, second), expected)
    assert_close(grouped.weight, torch.cat([layer.weight for layer in separate]))
    assert_close(grouped.bias, torch.cat([layer.bias for layer in separate]))


def test_the_layers_are_torchs_own_kinds_and_their_weights_take_no_gradient():
    linear = HebbianLinear(4, 3, bias=True)
    convolution = HebbianConv2d(4, 4, 1, groups=2, bias=True)
    assert isinstance(linear, torch.nn.Linear)
    assert isinstance(convolution, torch.nn.Conv2d)
    assert not any(parameter.requires_grad for parameter in (*linear.parameters(), *convolution.parameters()))


def test_a_rule_that_works_in_place_does_not_change_the_callers_input():
    def careless(patches, activity, weight):
        return activity.T @ patches.zero_()

    samples = torch.ones(2, 4)
    HebbianLinear(4, 3, rule=careless)(samples)
    assert samples.all()
