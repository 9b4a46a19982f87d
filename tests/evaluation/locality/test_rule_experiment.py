"""The locality experiment on rules whose dependencies follow from their equations."""

from dataclasses import asdict

import pytest
import torch
from torch.nn.functional import normalize, one_hot

from hpca_mode import Rule
from hpca_mode.evaluation.locality.analysis import analyze_locality
from hpca_mode.plugins.registry import Registry


class Recomputing(Rule):
    """It computes the winner itself, and never looks at the view's response."""

    def update(self, views, weight, state):
        patches = views[0].patches
        return one_hot((patches @ weight.T).argmax(1), len(weight)).float().T @ patches, state


class Remembering(Rule):
    """What it knows of the other units comes through its state, a step later."""

    def init(self, shape, generator):
        return {"total": torch.ones(())}

    def update(self, views, weight, state):
        return views[0].correlate(views[0].response) / state["total"], {"total": views[0].response.square().mean()}


class SeparableLoss(Rule):
    def loss(self, views, weight, state):
        return (views[0].output - 0.1).square().mean() + 1e-3 * weight.square().sum()


class JointLoss(Rule):
    def loss(self, views, weight, state):
        return views[0].response.logsumexp(1).mean()


class IgnoresLabels(Rule):
    """It asks for the labels, and does not use them."""

    supervised = True

    def update(self, views, weight, state):
        return views[0].correlate(views[0].response), state


class ByPairs(Rule):
    """It reads which images share a class, and not which class that is."""

    supervised = True

    def update(self, views, weight, state):
        labels = views[0].labels
        same_class = (labels[:, None] == labels).float()
        return views[0].correlate(same_class @ views[0].response), state


def by_squared_norm(patches, activity, weight):
    return activity.T @ patches / weight.square().sum(1, keepdim=True)


def towards_own_direction(patches, activity, weight):
    return activity.T @ patches - normalize(weight)


def shortening_long_kernels(patches, activity, weight):
    return activity.T @ patches - weight * (weight.norm(dim=1, keepdim=True) > 3)


def lengthening_short_kernels(patches, activity, weight):
    return activity.T @ patches + weight * (weight.norm(dim=1, keepdim=True) < 0.5)


def with_soft_bounds(patches, activity, weight):
    return activity.T @ patches * (1 - weight.square())


def normalising(patches, activity, weight):
    return activity.T @ normalize(patches)


def orthogonalising(patches, activity, weight):
    return activity.T @ patches - weight @ weight.T @ weight


def by_svd(patches, activity, weight):
    return activity.T @ patches / torch.linalg.svdvals(patches)[0]


@pytest.mark.medium
@pytest.mark.parametrize(
    ("rule", "options", "expected"),
    [
        ("oja", {}, ""),
        ("oja", {"competition": "winner"}, "other_responses"),
        ("softhebb", {}, "other_responses"),
        ("instar", {}, "other_responses"),
        ("trace", {}, "other_responses"),
        ("krotov", {}, "other_responses"),
        ("hpca", {}, "other_responses other_weights"),
        ("hpca", {"activity": "sparse"}, "other_responses other_weights"),
        ("hpca-online", {}, "other_responses other_weights other_inputs other_images"),
        ("sanger", {}, "other_responses other_weights"),
        ("bcm", {}, "other_responses other_images"),  # Its threshold takes the batch's mean first.
        ("hpca-mean", {}, "other_images"),
        ("similarity-matching", {}, ""),
        ("forward-forward", {}, "labels other_responses other_inputs"),
        (Recomputing, {}, "other_responses"),
        (Remembering, {}, "other_responses"),
        (SeparableLoss, {}, ""),
        (JointLoss, {}, "other_responses"),
        (IgnoresLabels, {}, ""),
        (ByPairs, {}, "labels other_images"),
        (by_squared_norm, {}, "other_weights"),
        (towards_own_direction, {}, "other_weights"),
        (shortening_long_kernels, {}, "other_weights"),
        (lengthening_short_kernels, {}, "other_weights"),
        (with_soft_bounds, {}, ""),
        (normalising, {}, "other_inputs"),
        (orthogonalising, {}, "other_weights"),
        (by_svd, {}, "other_inputs other_images"),
    ],
)
def test_the_dependencies_of_a_rule(rule, options, expected):
    registry = Registry()
    locality = analyze_locality(registry.register(rule), options, registry, as_learner=False)
    dependencies = {name for name, depends in asdict(locality.dependencies).items() if depends}
    assert dependencies == set(expected.split())
