"""The base class `Rule`: its options, its default `update` for a `loss`, and the checks of a user's subclass."""

import pytest
import torch
from pydantic import ValidationError
from torch.nn import functional as F

from hpca_mode import HpcaError, Rule, check_rule
from tests.helpers.layers import build_layer
from tests.helpers.loss_rules import RuleWithTrainedGain, assert_same_tensors, changes_in_one_step, triangle, two_views


def test_an_annotated_attribute_of_the_interface_is_not_an_option():
    class Annotated(Rule):
        views: int = 2
        strength: float = 1.0

    assert Annotated.views == 2
    assert list(Annotated.model_fields) == ["strength"]


def test_an_unknown_option_raises_an_error():
    with pytest.raises(ValidationError, match="strength"):
        Rule(strength=1)


@pytest.mark.medium
def test_a_loss_of_the_output_alone_passes_the_check():
    class Quiet(Rule):
        def loss(self, views, weight, state):
            return (views[0].output - 0.5).square().mean()

    check_rule(Quiet)


def test_a_loss_may_first_read_a_view_without_gradients_and_may_work_in_place():
    class InPlace(Rule):
        def loss(self, views, weight, state):
            view = views[0]
            with torch.no_grad():
                winners = view.response.argmax(1)
                assert view.output.isfinite().all()
            return F.cross_entropy(view.response.mul_(2), winners) + view.output.sub_(1).square().mean()

    class WrittenOut(Rule):
        def loss(self, views, weight, state):
            response = views[0].patches @ weight.T
            return F.cross_entropy(2 * response, response.argmax(1)) + (triangle(response, 1) - 1).square().mean()

    layer = {"channels": 6, "step": "plain", "rate": 1.0}
    views = two_views(4, 2, 5, 5)
    actual = changes_in_one_step(build_layer(layer, (2, 5, 5), InPlace), views)
    expected = changes_in_one_step(build_layer(layer, (2, 5, 5), WrittenOut), views)
    assert_same_tensors(actual, expected)


@pytest.mark.parametrize(
    ("compute_loss", "message"),
    [
        (lambda view, state: view.patches.square().mean(), "does not depend on the weights"),
        (lambda view, state: (view.output > 0).float().mean(), "does not depend on the weights"),
        (lambda view, state: state["gain"].sum(), "does not depend on the weights"),
        (lambda view, state: view.output.mean(), "lists 'gain' in `trained`"),
        (lambda view, state: view.output.mean(0), r"one number, not one of shape \(6,\)"),
        (lambda view, state: 1.0, "one number, not float"),
    ],
)
def test_a_loss_that_cannot_be_minimized_is_explained(compute_loss, message):
    class Faulty(RuleWithTrainedGain):
        def loss(self, views, weight, state):
            return compute_loss(views[0], state)

    with pytest.raises(HpcaError, match=f"layer 1: the rule python:Faulty .*{message}"):
        check_rule(Faulty)


class RemembersOutsideItsState(Rule):
    _calls: list = []  # noqa: RUF012

    def update(self, views, weight, state):
        self._calls.append(1)
        return views[0].correlate(views[0].response).roll(len(self._calls), -1), state


class RespondsToTheWholeBatch(Rule):
    def respond(self, patches, weight, state):
        return (patches - patches.mean(0)) @ weight.mT

    def update(self, views, weight, state):
        return views[0].correlate(views[0].response), state


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (RemembersOutsideItsState, "in its state"),
        (RespondsToTheWholeBatch, "in its batch"),
        (lambda patches, activity, weight: weight * 0, "leaves the weights"),
        (lambda patches, activity, weight: weight / 0, "not finite"),
        (lambda patches, activity, weight: weight.T, "layer 1: .* the weight's shape"),
    ],
)
def test_a_rule_that_breaks_the_interface_fails_the_check(rule, message):
    with pytest.raises(HpcaError, match=message):
        check_rule(rule)
