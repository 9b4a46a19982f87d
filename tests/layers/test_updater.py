"""Adam's step, compared with torch's."""

import torch
from torch.nn import functional as F
from torch.testing import assert_close

from hpca_mode import Rule
from hpca_mode.layers.interface import StepInfo
from tests.helpers.layers import build_layer, random_images

SHAPE = (2, 6, 8)


class PullResponseToOne(Rule):
    def loss(self, views, weight, state):
        return (views[0].response - 1).square().mean()


def test_a_block_with_adam_a_bias_and_zero_padding_learns_as_torchs_convolution_does():
    layer = {"channels": 4, "bias": True, "padding": "zeros", "norm": "sample", "activation": "none"}
    block = build_layer(layer | {"step": "adam", "rate": 0.05}, SHAPE, PullResponseToOne)
    convolution = torch.nn.Conv2d(2, 4, 3, padding=1)
    convolution.load_state_dict({"weight": block.weight.movedim(-1, 1), "bias": torch.zeros(4)})
    optimizer = torch.optim.Adam(convolution.parameters(), lr=0.05)
    images = 3 * random_images(5, SHAPE) + 1
    normalized = F.layer_norm(images, SHAPE)

    for number in range(5):
        block.learn([images], StepInfo(number), return_outputs=False)
        optimizer.zero_grad()
        loss = (convolution(normalized) - 1).square().mean()
        loss.backward()
        optimizer.step()

    assert_close(block.rule_runner.last_loss, loss.detach())
    assert_close(block.bias.flatten(), convolution.bias.detach())
    assert_close(block.frozen_forward()(images), convolution(normalized).detach(), atol=1e-4, rtol=0)


def test_adams_moments_are_not_saved_with_the_model():
    block = build_layer({"channels": 4, "norm": "none", "step": "adam"})
    assert list(block.state_dict()) == ["weight"]
