"""Predictive coding, against its local equations written without autograd."""

import pytest
import torch
from torch.nn.functional import leaky_relu, one_hot
from torch.testing import assert_close

from tests.helpers.published_learners import BATCH_SIZE, IMAGES, LABELS, build_learner, standardize_channels, take_step


def prediction_errors(linears, states):
    """Return the error of each state above the first, and each error times the slope of its prediction."""
    errors = []
    gated_errors = []
    for index, linear in enumerate(linears):
        pre_activation = linear(states[index])
        if linear is linears[-1]:  # The head has no activation.
            error = states[index + 1] - pre_activation
            gated_errors.append(error)
        else:
            error = states[index + 1] - leaky_relu(pre_activation)
            gated_errors.append(error.where(pre_activation > 0, 0.01 * error))
        errors.append(error)
    return errors, gated_errors


def update_weights(linears, gated_errors, states, optimiser):
    for linear, error, state_below in zip(linears, gated_errors, states[:-1], strict=True):
        linear.weight.grad = -error.T @ state_below / BATCH_SIZE
        linear.bias.grad = -error.mean(0)
    optimiser.step()


@pytest.mark.parametrize("incremental", [True, False])
def test_states_and_weights_follow_their_local_errors(incremental):
    learner = build_learner("predictive-coding", incremental=incremental, iterations=4, rate=0.01)
    reference = take_step(learner)
    linears = [*(layer.weights for layer in reference.layers), reference.head]
    optimiser = torch.optim.AdamW(reference.parameters(), 0.01, weight_decay=0.0325)

    with torch.no_grad():
        states = [standardize_channels(IMAGES).flatten(1)]
        for linear in linears[:-1]:
            states.append(leaky_relu(linear(states[-1])))
        states.append(one_hot(LABELS).double())
        velocities = [0, 0, 0]
        for _ in range(4):
            errors, gated_errors = prediction_errors(linears, states)
            previous_states = list(states)
            for index in range(3):
                gradient = errors[index] - gated_errors[index + 1] @ linears[index + 1].weight
                velocities[index] = 0.35 * velocities[index] + gradient
                states[index + 1] = states[index + 1] - 0.85 * velocities[index]
            if incremental:
                update_weights(linears, gated_errors, previous_states, optimiser)
        if not incremental:
            _, gated_errors = prediction_errors(linears, states)
            update_weights(linears, gated_errors, states, optimiser)

    assert_close(list(learner.parameters()), list(reference.parameters()), rtol=1e-5, atol=1e-6)
