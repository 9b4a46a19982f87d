"""What the experiments on copies of a learner accept, and what they refuse before a run starts."""

import pytest
import torch
from torch import nn

from hpca_mode import HpcaError, check_rule
from tests.helpers import zoo
from tests.helpers.learner_runs import RUN_FOLDER, run_learner


class ListsACopy(zoo.Convolutional):
    def synapses(self):
        return {"first": self.blocks[0][0].weight.clone()}


def test_a_synapse_must_not_be_a_copy():
    with pytest.raises(HpcaError, match=r"first .* is a copy"):
        run_learner(ListsACopy)
    assert not RUN_FOLDER.exists


def make_learner_that_shares(first_layer):
    """Return a learner class whose copies all use this very module as their first layer."""

    class SharesFirstLayer(zoo.Convolutional):
        def make_convolution(self, in_channels):
            return first_layer if in_channels == 3 else super().make_convolution(in_channels)

    return SharesFirstLayer


def test_a_shared_module_that_learns_is_refused_and_left_unchanged():
    layer = nn.Conv2d(3, zoo.WIDTH, 3, padding=1)
    initial_weight = layer.weight.detach().clone()
    with pytest.raises(HpcaError, match=r"shares the tensor blocks\.0\.0\.weight"):
        run_learner(make_learner_that_shares(layer))
    assert torch.equal(layer.weight, initial_weight)


@pytest.mark.medium
def test_a_shared_module_that_is_frozen_runs_and_is_left_unchanged():
    layer = nn.Conv2d(3, zoo.WIDTH, 3, padding=1).requires_grad_(False)
    initial_weight = layer.weight.clone()
    run_learner(make_learner_that_shares(layer))
    assert torch.equal(layer.weight, initial_weight)


@pytest.mark.medium
@pytest.mark.parametrize("name", ["LazyHead", "Compiled", "SpikingState", "Settling", "Poisson", "Scaled"])
def test_unusual_modules_pass_the_check(name):
    check_rule(zoo.ZOO[name])
