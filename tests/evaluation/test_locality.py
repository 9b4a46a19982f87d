"""Locality, on rules and learners whose answer follows from their equations."""

from dataclasses import asdict

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy, normalize, one_hot

from hpca_mode import Learner, Rule
from hpca_mode.checks import is_learner
from hpca_mode.evaluation.locality.finding import locality
from hpca_mode.plugins.registry import Registry


def found(subject, **options):
    library = Registry()
    name = library.enter(subject)
    return locality(name, options, library, is_learner(name, library))


def read_by(subject, **options):
    return {key for key, value in asdict(found(subject, **options).reads).items() if value}


class Recomputing(Rule):
    """It finds the winner for itself, and never looks at the view's response."""

    def update(self, views, weight, state):
        patches = views[0].patches
        return one_hot((patches @ weight.T).argmax(1), len(weight)).float().T @ patches, state


class Remembering(Rule):
    """What it knows of the other units comes through its state, a step later."""

    def init(self, shape, generator):
        return {"total": torch.ones(())}

    def update(self, views, weight, state):
        return views[0].correlate(views[0].response) / state["total"], {"total": views[0].response.square().mean()}


class EachAlone(Rule):
    def loss(self, views, weight, state):
        return (views[0].output - 0.1).square().mean() + 1e-3 * weight.square().sum()


class Together(Rule):
    def loss(self, views, weight, state):
        return views[0].response.logsumexp(1).mean()


class Deaf(Rule):
    """It asks for the labels, and does not use them."""

    supervised = True

    def update(self, views, weight, state):
        return views[0].correlate(views[0].response), state


class ByPairs(Rule):
    """It reads which images share a class, and not which class that is."""

    supervised = True

    def update(self, views, weight, state):
        labels = views[0].labels
        alike = (labels[:, None] == labels).float()
        return views[0].correlate(alike @ views[0].response), state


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


@pytest.mark.parametrize(
    ("rule", "options", "wanted"),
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
        (EachAlone, {}, ""),
        (Together, {}, "other_responses"),
        (Deaf, {}, ""),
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
def test_a_rule(rule, options, wanted):
    assert read_by(rule, **options) == set(wanted.split())


class Stack(Learner):
    greedy: bool = True
    last_only: bool = False
    supervised = True

    def build(self, shape, classes):
        self.blocks = nn.ModuleList(nn.Sequential(nn.Conv2d(n, 4, 3, 3), nn.Tanh()) for n in (shape[0], 4))
        self.heads = nn.ModuleList(nn.Linear(4, classes) for _ in self.blocks)
        self.optimiser = torch.optim.Adam(self.parameters())

    def features(self, images):
        outputs = [images := block(images) for block in self.blocks]
        return outputs[-1:] if self.last_only else outputs

    def learn(self, views, labels):
        z, loss = views[0], 0
        for block, head in zip(self.blocks, self.heads, strict=True):
            z = block(z.detach() if self.greedy else z)
            loss = loss + cross_entropy(head(z.mean((2, 3))), labels)
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()


def test_a_learner():
    assert read_by(Stack) == {"labels"} and found(Stack).shares_weights
    assert read_by(Stack, greedy=False) == read_by("backprop") == {"labels", "layers_above"}
    assert found("backprop").shares_weights  # Though compiled kernels usually do its convolutions.
    assert found(Stack, greedy=False, last_only=True).reads.layers_above is None


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("feedback-alignment", (True, True)),
        ("predictive-coding", (True, True)),
        ("forward-forward", (True, True)),  # Its wrong label is drawn from a classifier on the higher layers.
        ("scff", (False, False)),
        ("lpl", (False, False)),
    ],
)
def test_a_published_learner(name, wanted):
    reads = locality(name, {"widths": [16, 16]}, Registry(), as_learner=True).reads
    assert (reads.labels, reads.layers_above) == wanted


def test_the_command(hpca):
    assert hpca("rules", "--check=backprop", "--json").json()["reads"] == {
        "labels": True,
        "other_responses": None,
        "other_weights": None,
        "other_inputs": None,
        "other_images": None,
        "layers_above": True,
    }
    assert "depends on: other units' responses; other weights." in hpca("rules", "--check=hpca").out
