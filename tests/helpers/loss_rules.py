"""Rules that are defined by a loss, and the means to compare their gradients with ones written out by hand."""

import torch

from hpca_mode import Rule
from hpca_mode.layers.interface import StepInfo
from tests.helpers.samples import randn


def example_loss(response, output, second_output, weight):
    """Return an arbitrary loss, which depends on both views and directly on the weights."""
    first_view_loss = (output - 0.3).square().sum() + response.sin().sum()
    return first_view_loss + (output * second_output).sum() + 0.1 * weight.square().sum()


class LossRule(Rule):
    """A rule that takes `example_loss` of the views' responses and outputs."""

    views = 2

    def loss(self, views, weight, state):
        return example_loss(views[0].response, views[0].output, views[1].output, weight)


class BatchedLossRule(LossRule):
    batched = True


class RuleWithTrainedGain(LossRule):
    trained = ("gain",)

    def init(self, shape, generator):
        return {"gain": 1 + torch.rand(shape.units, 1, generator=generator)}


class RuleWithOwnKernels(RuleWithTrainedGain):
    def kernels(self, weight, state):
        return weight * state["gain"]


class RuleWithOwnResponse(RuleWithTrainedGain):
    def respond(self, patches, weight, state):
        return (patches @ (weight * state["gain"]).T).tanh()


def written_out(rule, activate):
    """Return a subclass of the rule whose loss computes the responses and outputs itself, from the patches."""

    class WrittenOut(rule):
        def loss(self, views, weight, state):
            first, second = (self.respond(view.patches, weight, state) for view in views)
            return example_loss(first, activate(first), activate(second), weight)

    return WrittenOut


def triangle(response, power):
    """Return the triangle activation, in a form whose gradient is finite at 0."""
    centred = response - response.mean(-1, keepdim=True)
    return torch.where(centred > 0, centred.clamp_min(1e-30) ** power, 0)


def two_views(*shape):
    views = [randn(*shape, seed=seed, dtype=torch.float32) for seed in (1, 2)]
    views[0][0] = 0  # This gives responses of exactly 0, where a power below 1 has no finite slope.
    return views


@torch.no_grad()
def changes_in_one_step(layer, views, sampled=False):
    """Take one step, and return the change of the layer's weights and of each entry of its rule's state."""
    before = {name: value.clone() for name, value in layer.state_dict().items() if name.startswith(("weight", "state"))}
    layer.learn(views, StepInfo(sampled=sampled), return_outputs=False)
    return {name: layer.state_dict()[name] - value for name, value in before.items()}


def assert_same_tensors(actual, expected):
    """Compare two dictionaries of tensors, with a tolerance relative to the largest value of each tensor."""
    assert actual.keys() == expected.keys()
    for name in expected:
        assert (actual[name] - expected[name]).abs().max() <= 2e-4 * expected[name].abs().max(), name
