"""A layer keeps its rule's state, and protects itself from a user's rule."""

import pytest
import torch
from torch.testing import assert_close

from hpca_mode import HpcaError, Rule
from hpca_mode.layers.interface import StepInfo
from tests.helpers.layers import build_layer, random_images

LAYER = {"channels": 4, "norm": "none", "activation": "none", "step": "plain"}


def test_each_position_of_an_unbatched_rule_has_a_state_of_its_own():
    block = build_layer(LAYER | {"kind": "local", "stride": 3}, shape=(2, 3, 6), rule="bcm")
    assert list(block.state_dict()) == ["weight", "state.threshold@0", "state.threshold@1"]


def test_a_users_rule_cannot_change_the_weights_or_the_output_by_working_in_place():
    class Overwriting(Rule):
        def update(self, views, weight, state):
            views[0].response.zero_()
            return weight.zero_(), state

    block = build_layer(LAYER, rule=Overwriting)
    images = random_images(2)
    initial_weight = block.weight.clone()
    (output,) = block.learn([images], StepInfo(), return_outputs=True)
    assert torch.equal(block.weight, initial_weight)
    assert_close(output, block(images))


@pytest.mark.parametrize(
    ("new_state", "message"),
    [
        ({}, r"must return the state that its `init` made, \['total'\], not \[\]"),
        ({"total": torch.zeros(3)}, r"the shape of its state 'total', \(2,\), not \(3,\)"),
    ],
)
def test_a_state_that_differs_from_the_initial_one_raises_an_error(new_state, message):
    class ChangesItsState(Rule):
        def init(self, shape, generator):
            return {"total": torch.zeros(2)}

        def update(self, views, weight, state):
            return weight, new_state

    block = build_layer(LAYER, rule=ChangesItsState)
    with pytest.raises(HpcaError, match=message):
        block.learn([random_images(2)], StepInfo(), return_outputs=False)
