"""A layer that a run would misread is refused before the run starts."""

import pytest
from torch import nn

from hpca_mode import HpcaError, Learner
from tests.helpers import zoo
from tests.helpers.learner_runs import RUN_FOLDER, run_learner


class ChannelsLast(zoo.Convolutional):
    def features(self, images):
        first, second = super().features(images)
        return [first.permute(0, 2, 3, 1), second]


class OverwrittenByRelu(zoo.Convolutional):
    def features(self, images):
        first = self.blocks[0](images)
        return [first, self.blocks[1](nn.ReLU(inplace=True)(first))]


class OverwrittenByResidual(zoo.Convolutional):
    def features(self, images):
        first = self.blocks[0][0](images)
        second = first
        second += self.blocks[1](first.clone())
        return [first, second]


@pytest.mark.medium
@pytest.mark.parametrize(
    ("learner_class", "message"),
    [
        (ChannelsLast, "layer 1 .* channels last"),
        (OverwrittenByRelu, "layer 1 .* overwritten by a later in-place"),
        (OverwrittenByResidual, "layer 1 .* overwritten by a later in-place"),
    ],
)
def test_the_error_names_the_layer_and_the_mistake(learner_class, message):
    with pytest.raises(HpcaError, match=message):
        run_learner(learner_class)
    assert not RUN_FOLDER.exists


class Cube(Learner):
    """Its first layer has 8 channels of 8×8 positions."""

    order = (0, 1, 2, 3)

    def build(self, shape, classes):
        self.layer = nn.Conv2d(shape[0], 8, 3, padding=1)

    def learn(self, views, labels):
        self.layer.weight.data += 0.01

    def features(self, images):
        first = self.layer(images).relu()
        return [first.permute(self.order), first.mean((2, 3))]


class CubeWithChannelsLast(Cube):
    order = (0, 2, 3, 1)


@pytest.mark.medium
def test_channels_last_is_found_even_if_all_three_sizes_are_equal():
    with pytest.raises(HpcaError, match=r"layer 1 .* channels last"):
        run_learner(CubeWithChannelsLast, only="a")
    assert len(run_learner(Cube, only="a")) > 0
