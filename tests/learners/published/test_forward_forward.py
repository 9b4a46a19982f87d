"""The forward-forward learner, against the update of Hinton's script."""

import numpy as np
import pytest
import torch
from torch.nn.functional import one_hot
from torch.testing import assert_close

from tests.helpers.learner_runs import make_settings
from tests.helpers.published_learners import BATCH_SIZE, IMAGES, LABELS, build_learner, take_step


def attach_labels(labels):
    pixels = IMAGES.flatten(1)
    return torch.cat([0.11 * pixels.norm(dim=1)[:, None] * one_hot(labels), pixels], dim=1)


def rms_normalize(rows):
    return rows / (rows.square().mean(1, keepdim=True).sqrt() + 1e-8)


def probability_of_positive(outputs):
    return torch.sigmoid(outputs.square().sum(1, keepdim=True) - outputs.shape[1])


def test_each_layer_takes_hintons_step(monkeypatch):
    learner = build_learner("forward-forward")
    wrong_labels = (LABELS + 1) % 3
    monkeypatch.setattr(learner, "draw_wrong_labels", lambda scores, labels: wrong_labels)
    before = take_step(learner)

    positive = attach_labels(LABELS)
    negative = attach_labels(wrong_labels)
    for old, new in zip(before.layers, learner.layers, strict=True):
        positive_input = rms_normalize(positive)
        negative_input = rms_normalize(negative)
        positive = old(positive_input).relu()
        negative = old(negative_input).relu()
        activity = 0.9 * 0.5 + 0.1 * positive.mean(0)
        increase = (1 - probability_of_positive(positive)) * positive + 0.03 * (activity.mean() - activity)
        decrease = probability_of_positive(negative) * negative
        change = (increase.T @ positive_input - decrease.T @ negative_input) / BATCH_SIZE - 1e-3 * old.weight
        assert_close(new.weight, old.weight + 1e-3 * change)
        assert_close(new.bias, old.bias + 1e-3 * (increase - decrease).mean(0))


def test_the_head_learns_at_ten_times_the_rate():
    learner = build_learner("forward-forward")
    before = take_step(learner)
    error = one_hot(LABELS).double() - 1 / 3  # The head starts at 0, so its softmax is uniform.
    assert_close(learner.head.weight, 1e-2 * error.T @ before.features(IMAGES)[-1] / BATCH_SIZE)


def test_wrong_labels_follow_the_softmax_and_are_never_right():
    scores = torch.tensor([1000.0, np.log(3), 0]).expand(4000, 3)
    labels = torch.zeros(4000, dtype=torch.long)
    counts = build_learner("forward-forward").draw_wrong_labels(scores, labels).bincount()
    assert counts[0] == 0
    assert counts[1] / 4000 == pytest.approx(0.75, abs=0.03)


def test_the_key_rule_chooses_the_rule_of_the_same_name():
    settings = make_settings({"rule": "forward-forward"})
    assert settings.learner is None
    assert settings.learner_name == "layerwise"


def test_the_key_learner_chooses_this_learner():
    settings = make_settings({"learner": "forward-forward"})
    assert settings.learner_name == "forward-forward"
    assert settings.layers == ()
    assert settings.supervised
