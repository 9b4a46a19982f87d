"""Feedback alignment, against its equations and against backpropagation."""

import pytest
import torch
from torch.nn.functional import cross_entropy, one_hot
from torch.testing import assert_close

from tests.helpers.published_learners import BATCH_SIZE, IMAGES, LABELS, build_learner, standardize_channels, take_step


@pytest.mark.parametrize("feedback", ["plain", "direct"])
def test_the_error_reaches_each_layer_through_fixed_weights(feedback):
    learner = build_learner("feedback-alignment", feedback=feedback)
    before = take_step(learner)

    h = [standardize_channels(IMAGES).flatten(1)]
    for layer in before.layers:
        h.append(torch.tanh(h[-1] @ layer.weights.weight.T + layer.weights.bias))
    error = (before.head(h[-1]).softmax(1) - one_hot(LABELS)) / BATCH_SIZE
    assert_close(learner.head.weight.grad, error.T @ h[3])

    delta = error
    for index in (2, 1, 0):
        source = error if feedback == "direct" else delta
        fixed_weight = before.get_buffer(f"feedback_{index}")
        delta = source @ fixed_weight.view(source.shape[1], -1) * (1 - h[index + 1] ** 2)
        assert_close(learner.layers[index].weights.weight.grad, delta.T @ h[index])
        assert_close(learner.layers[index].weights.bias.grad, delta.sum(0))
        assert torch.equal(learner.get_buffer(f"feedback_{index}"), fixed_weight)


@pytest.mark.parametrize("convolutional", [False, True])
@pytest.mark.parametrize("feedback", ["plain", "transposed"])
def test_feedback_that_equals_the_weights_is_backpropagation(convolutional, feedback):
    learner = build_learner("feedback-alignment", convolutional=convolutional, feedback=feedback)
    if feedback == "plain":
        modules_above = [learner.layers[1].weights, learner.layers[2].weights, learner.head]
        for index, module in enumerate(modules_above):
            learner.get_buffer(f"feedback_{index}").copy_(module.weight.detach().flatten())
    reference = take_step(learner).train()
    cross_entropy(reference.predict(IMAGES), LABELS).backward()
    for actual, expected in zip(learner.parameters(), reference.parameters(), strict=True):
        assert_close(actual.grad, expected.grad)


@pytest.mark.medium
def test_the_weights_come_to_align_with_their_feedback():
    """Lillicrap et al. show this. Independent matrices of this size have a cosine within about 0.2 of 0."""
    learner = build_learner("feedback-alignment", widths=[40], rate=0.02)
    for _ in range(100):
        learner.learn([IMAGES], LABELS)
    assert torch.cosine_similarity(learner.head.weight.flatten(), learner.feedback_0, dim=0) > 0.4
