"""Self-contrastive forward-forward, against its loss and its schedule."""

import pytest
import torch
from torch.testing import assert_close

from tests.helpers.published_learners import BATCH_SIZE, FIRST_VIEW, IMAGES, SECOND_VIEW, build_learner, take_step

#: The default θ₊, θ₋ and λ of each layer.
LOSS_OPTIONS = [(0, 1, 1.2e-3), (5, 9, 7e-4), (6, 10, 5e-4)]
#: Each image's partner in a negative pair, at an offset of 2.
PARTNERS = [4, 5, 0, 1, 2, 3]


def respond(layer, inputs):
    rows = inputs.flatten(1)
    standardised = (rows - rows.mean(1, keepdim=True)) / rows.std(1, keepdim=True, correction=0)
    return layer(standardised.view_as(inputs))


def respond_to_pairs(layer, first, second):
    positive = respond(layer, first) + respond(layer, second)
    negative = respond(layer, first) + respond(layer, second[PARTNERS])
    return positive, negative


def goodness(pre_activation):
    return pre_activation.relu().square().mean(1).reshape(BATCH_SIZE, -1)


def layer_output(pre_activation):
    output = (pre_activation - pre_activation.mean(1, keepdim=True)).relu().detach()
    return torch.max_pool2d(output, 4, 2, 1, ceil_mode=True) if output.ndim == 4 else output


@pytest.mark.parametrize(("convolutional", "positives"), [(True, "copies"), (False, "views")])
def test_each_layer_descends_its_own_loss(convolutional, positives, monkeypatch):
    monkeypatch.setattr(torch, "randint", lambda *_: torch.tensor(2))
    learner = build_learner("scff", convolutional=convolutional, positives=positives)
    reference = take_step(learner)

    first_pair = (FIRST_VIEW, SECOND_VIEW) if positives == "views" else (IMAGES, IMAGES)
    lowest = respond_to_pairs(reference.layers[0], *first_pair)
    middle = [respond(reference.layers[1], layer_output(side)) for side in lowest]
    # The third layer makes new pairs from the positive outputs of the second.
    highest = respond_to_pairs(reference.layers[2], layer_output(middle[0]), layer_output(middle[0]))

    for index, (positive, negative) in enumerate([lowest, middle, highest]):
        positive_threshold, negative_threshold, penalty = LOSS_OPTIONS[index]
        loss = (
            -torch.sigmoid(goodness(positive) - positive_threshold).log().mean()
            - torch.sigmoid(negative_threshold - goodness(negative)).log().mean()
            + penalty * goodness(positive).square().sum(1).sqrt().mean()
        )
        loss.backward()
        assert_close(learner.layers[index].weight.grad, reference.layers[index].weight.grad, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("turns", "layers_by_step"),
    [([], [[0, 1, 2]] * 4), ([2], [[0], [0], [1, 2], [1, 2]]), ([1, 2, 9], [[0], [1], [1], [2]])],
)
def test_the_layers_take_turns(turns, layers_by_step):
    learner = build_learner("scff", turns=turns)
    for expected in layers_by_step:
        before = take_step(learner)
        changed = [n for n in range(3) if not torch.equal(before.layers[n].weight, learner.layers[n].weight)]
        assert changed == expected


def test_a_learning_rate_falls_from_the_start_of_its_layers_turn():
    learner = build_learner("scff", turns=[3, 9], fall_every=[2], rate_falls=[0.5])
    rates = []
    for learning_layer in (0, 0, 0, 1, 1, 1):
        take_step(learner)
        rates.append(learner.optimiser.param_groups[learning_layer]["lr"])
    assert rates == pytest.approx([0.01, 0.01, 0.005, 0.002, 0.002, 0.001])
