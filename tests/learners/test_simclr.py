"""SimCLR, the bound for rules without labels."""

import math

import numpy as np
import pytest
import torch

import hpca_mode
from hpca_mode.config.study import ResolveContext
from hpca_mode.config.study_file import load_study
from hpca_mode.data.split import Split
from hpca_mode.learners.simclr import contrastive_loss
from hpca_mode.plugins.registry import Registry
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import learn_encoder
from tests.helpers.samples import split, tiny


def resolve(condition, allow_flips=True):
    context = ResolveContext(Registry(), allow_flips=allow_flips)
    return load_study({"conditions": {"a": condition}}).resolve("a", context).settings


def test_the_loss_of_views_that_agree_with_their_partner_alone():
    # Each of the six rows has the cosine 1 with its partner, and 0 with the other four.
    projections = torch.cat([torch.eye(3), 5 * torch.eye(3)])
    assert contrastive_loss(projections, contrast=2) == pytest.approx(math.log(1 + 4 * math.exp(-2)))


def test_it_has_the_conditions_own_layers_under_either_spelling():
    settings = resolve({"learner": {"name": "simclr", "contrast": 5}, "network.channels": [4, 8]})
    assert settings == resolve({"rule": "simclr", "rule.contrast": 5, "network.channels": [4, 8]})
    assert [layer.channels for layer in settings.layers] == [4, 8]
    assert not settings.supervised


def test_its_views_flip_only_where_that_is_allowed():
    assert resolve({"learner": "simclr"}).mirrors
    assert not resolve({"learner": "simclr"}, allow_flips=False).mirrors


@pytest.mark.medium
def test_every_layer_learns_and_the_labels_play_no_part():
    settings = tiny("softhebb", rule="simclr", hebbian__epochs=8, hebbian__batch_size=12, hebbian__views="shift")
    train = split(24)
    encoder, result = learn_encoder(settings, train, 0, Runtime())
    relabelled, _ = learn_encoder(settings, Split(train.images, np.roll(train.labels, 1)), 0, Runtime())
    torch.testing.assert_close(encoder.learner.model_state(), relabelled.learner.model_state(), rtol=0, atol=0)
    assert min(result.weight_change) > 0.01
    losses = [loss for _, loss in result.history.curves["loss"]]
    assert losses[-1] < losses[0] - 0.3


@pytest.mark.medium
def test_it_runs_with_its_controls_and_resumes_exactly():
    assert hpca_mode.check_rule("simclr") is None
