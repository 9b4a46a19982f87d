"""Latent predictive learning, against its gradient and against figure 2 of its paper."""

import pytest
import torch
from torch.testing import assert_close

from hpca_mode.learners.published.lpl import LatentPredictive
from tests.helpers.published_learners import (
    BATCH_SIZE,
    FIRST_VIEW,
    SECOND_VIEW,
    build_learner,
    standardize_channels,
    take_step,
)


def loss_gradient(responses, other_responses):
    """Return the gradient of a layer's loss with respect to its images×units responses to one view."""
    units = responses.shape[1]
    centred = responses - responses.mean(0)
    off_diagonal_covariance = responses.T.cov() * (1 - torch.eye(units))
    predictive = 2 * (responses - other_responses) / (BATCH_SIZE * units)
    hebbian = -centred / (responses.var(0) + 1e-4) / ((BATCH_SIZE - 1) * units)
    decorrelation = 20 * centred @ off_diagonal_covariance / ((BATCH_SIZE - 1) * units * (units - 1))
    return (predictive + hebbian + decorrelation).detach()


def test_each_layer_follows_a_predictive_a_hebbian_and_a_decorrelating_term():
    learner = build_learner("lpl")
    reference = take_step(learner)
    maps = [standardize_channels(FIRST_VIEW), standardize_channels(SECOND_VIEW)]
    for expected, actual in zip(reference.layers, learner.layers, strict=True):
        maps = [expected(view.detach()) for view in maps]
        first, second = (view.mean((2, 3)) for view in maps)
        first.backward(loss_gradient(first, second))
        second.backward(loss_gradient(second, first))
        assert_close(actual.weights.weight.grad, expected.weights.weight.grad, rtol=1e-5, atol=1e-6)


def train_toy_neuron(y_spread, **options):
    """Return the magnitudes of one neuron's weights on x and y, after learning from the data of the paper's figure 2.

    There are two clusters, at x = ±1. The two inputs of a pair share their cluster, but not their y.
    """
    learner = LatentPredictive(**options)
    weight = torch.tensor([[0.3], [0.3]], requires_grad=True)
    optimiser = torch.optim.SGD([weight], 0.02, weight_decay=0.15)
    centres = torch.tensor([[1.0, 0], [-1, 0]]).repeat(100, 1)
    for pair in centres + torch.randn(600, 2, 200, 2) * torch.tensor([0.1, y_spread]):
        optimiser.zero_grad()
        learner.layer_loss(*(pair @ weight)).backward()
        optimiser.step()
    return weight.detach().flatten().abs()


@pytest.mark.medium
@pytest.mark.parametrize("y_spread", [0.5, 2, 4])
def test_it_finds_the_predictable_direction_even_where_that_has_less_variance(y_spread):
    x, y = train_toy_neuron(y_spread)
    assert x > 1
    assert y < 0.05 * x


@pytest.mark.medium
def test_without_the_predictive_term_it_finds_the_most_variance():
    x, y = train_toy_neuron(4, predictive=0)
    assert y > 1
    assert x < 0.1 * y


@pytest.mark.medium
def test_without_the_hebbian_term_it_falls_silent():
    assert train_toy_neuron(4, hebbian=0).max() < 0.05
