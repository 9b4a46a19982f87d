"""The test of whether a model's gradient accounts for the changes in its scores."""

import pytest
import torch

from hpca_mode.evaluation.robustness.gradients import UnusableGradient, check_gradient
from tests.helpers.samples import randn

pytestmark = pytest.mark.medium

BLOCKING_ACTIVATIONS = {
    "detach": lambda x: x.detach().relu(),
    "weak detach": lambda x: 0.3 * x.detach().relu(),
    "no_grad": torch.no_grad()(lambda x: x.relu()),
    "step": lambda x: (x > 0).float(),
    "threshold": lambda x: x * (x > 1),
    "round": lambda x: x.round(),
}
DIFFERENTIABLE_ACTIVATIONS = {
    "abs": lambda x: x.abs(),
    "triangle": lambda x: (x - x.mean(1, keepdim=True)).relu().pow(0.7),
    "power with a pole": lambda x: x.relu().pow(0.3),
    "maximum": lambda x: x.cummax(1).values,
    "steep": lambda x: (5 * x).tanh(),
    "bfloat16": lambda x: x.bfloat16().relu().float(),
}


def check_two_branches(activation, radius):
    """Check a network that reads the images' left half through ReLU, and their right half through `activation`."""
    images = randn(32, 1, 8, 8).sigmoid().float()
    hidden_weight = randn(32, 40, seed=1).float()
    output_weight = randn(80, 3, seed=2).float()

    def model(pixels):
        left, right = ((half.flatten(1) - 0.5) @ hidden_weight for half in pixels.chunk(2, dim=3))
        return torch.cat([left.relu(), activation(right)], 1) @ output_weight

    check_gradient(model, images, randn(*images.shape, seed=3).sign().float(), radius, batch_size=20)


@pytest.mark.parametrize("name", BLOCKING_ACTIVATIONS)
def test_a_gradient_that_is_blocked_for_half_of_the_features_raises_an_error(name):
    with pytest.raises(UnusableGradient, match="gradient misses"):
        check_two_branches(BLOCKING_ACTIVATIONS[name], radius=0.01)


@pytest.mark.parametrize("radius", [0, 0.3])
@pytest.mark.parametrize("name", DIFFERENTIABLE_ACTIVATIONS)
def test_a_true_gradient_passes(name, radius):
    check_two_branches(DIFFERENTIABLE_ACTIVATIONS[name], radius)
