"""The locality experiment on learners."""

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from hpca_mode import Learner
from hpca_mode.evaluation.locality.analysis import analyze_locality
from hpca_mode.evaluation.locality.dependencies import Dependencies
from hpca_mode.plugins.registry import Registry

pytestmark = pytest.mark.medium


class TwoBlocks(Learner):
    """Two blocks with a classifier each. If `greedy`, no gradient passes between them."""

    greedy: bool = True
    last_layer_only: bool = False
    supervised = True

    def build(self, shape, classes):
        self.blocks = nn.ModuleList(nn.Sequential(nn.Conv2d(n, 4, 3, 3), nn.Tanh()) for n in (shape[0], 4))
        self.heads = nn.ModuleList(nn.Linear(4, classes) for _ in self.blocks)
        self.optimizer = torch.optim.Adam(self.parameters())

    def features(self, images):
        lower = self.blocks[0](images)
        upper = self.blocks[1](lower)
        return [upper] if self.last_layer_only else [lower, upper]

    def learn(self, views, labels):
        output = views[0]
        loss = 0
        for block, head in zip(self.blocks, self.heads, strict=True):
            output = block(output.detach() if self.greedy else output)
            loss = loss + cross_entropy(head(output.mean((2, 3))), labels)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()


def analyze(learner, **options):
    registry = Registry()
    return analyze_locality(registry.register(learner), options, registry, as_learner=True)


@pytest.mark.parametrize(("greedy", "layers_above"), [(True, False), (False, True)])
def test_only_a_gradient_between_blocks_makes_one_depend_on_the_layers_above(greedy, layers_above):
    assert analyze(TwoBlocks, greedy=greedy).dependencies == Dependencies(labels=True, layers_above=layers_above)


def test_layers_above_is_unknown_if_one_layer_has_several_matrices():
    assert analyze(TwoBlocks, greedy=False, last_layer_only=True).dependencies.layers_above is None


@pytest.mark.parametrize("learner", [TwoBlocks, "backprop"])
def test_a_convolutional_learner_shares_weights(learner):
    # The builtin network's convolutions usually take a fast path, which must not hide them.
    assert analyze(learner).shares_weights


@pytest.mark.parametrize(
    ("name", "labels", "layers_above"),
    [
        ("feedback-alignment", True, True),
        ("predictive-coding", True, True),
        ("forward-forward", True, True),  # Its wrong label is drawn from a classifier on the higher layers.
        ("scff", False, False),
        ("lpl", False, False),
    ],
)
def test_the_dependencies_of_a_published_learner(name, labels, layers_above):
    assert analyze(name, widths=[16, 16]).dependencies == Dependencies(labels=labels, layers_above=layers_above)
