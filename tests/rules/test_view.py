"""What a rule is told about its layer and its batch."""

import copy
import pickle

import pytest
from torch.testing import assert_close

from hpca_mode import Rule, check_rule
from hpca_mode.layers.interface import StepInfo
from hpca_mode.rules.view import WeightShape
from tests.helpers.layers import build_layer, patch_matrix, random_images


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda shape: pickle.loads(pickle.dumps(shape))])
def test_a_copied_shape_keeps_its_attributes(duplicate):
    shape = duplicate(WeightShape((6, 4, 27), classes=3, places=(2, 3)))
    assert shape == (6, 4, 27)
    assert (shape.units, shape.inputs, shape.classes, shape.places) == (4, 27, 3, (2, 3))


class LearnsFromThirdView(Rule):
    """A rule whose update shows which view it read, and which height and width that view stated."""

    views = 3

    def update(self, views, weight, state):
        assert len(views) == 3
        view = views[2]
        assert len(view.response) == view.images * view.height * view.width
        return view.correlate(view.response) * (view.width - view.height + 1), state


@pytest.mark.medium
def test_a_rule_of_three_views_passes_the_check():
    check_rule(LearnsFromThirdView)


def test_a_rule_gets_all_its_views_with_the_size_of_their_maps():
    layer = {"channels": 4, "stride": 2, "norm": "none", "activation": "none", "step": "plain", "rate": 1}
    block = build_layer(layer, shape=(2, 6, 8), rule=LearnsFromThirdView)
    images = random_images(5, shape=(2, 6, 8))
    initial_weight = block.weight.flatten(1).clone()
    patches = patch_matrix(block, 3 * images)

    block.learn([images, images, 3 * images], StepInfo(), return_outputs=False)

    expected = 2 * initial_weight @ patches.T @ patches  # The maps are 3×4, so the rule's factor is 2.
    assert_close(block.weight.flatten(1) - initial_weight, expected, atol=1e-2, rtol=1e-4)
