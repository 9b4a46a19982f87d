"""A layer that a run would misread is refused before the run starts."""

import pytest
from torch import nn

from hpca_mode import HpcaError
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
