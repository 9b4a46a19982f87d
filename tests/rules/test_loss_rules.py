"""A `loss` of `view.response` or `view.output` has the gradient of the same loss written out from the patches."""

import pytest
import torch
from torch.nn import functional as F

from hpca_mode import HebbianConv2d, Rule, check_rule
from hpca_mode.config.changes import changes
from hpca_mode.config.tree import resolve
from hpca_mode.errors import HpcaError
from hpca_mode.layers.block import lateral_kernel
from hpca_mode.layers.interface import Step
from hpca_mode.plugins.registry import Registry
from tests.helpers.samples import layerwise, randn, relative

SHAPE, IMAGES, UNITS = (2, 5, 5), 4, 6


def score(response, output, other_output):
    return (output - 0.3).square().sum() + response.sin().sum() + (output * other_output).sum()


class Seen(Rule):
    """It reads the views alone."""

    views = 2

    def loss(self, views, weight, state):
        return score(views[0].response, views[0].output, views[1].output) + 0.1 * weight.square().sum()


class Batched(Seen):
    batched = True


class Gained(Seen):
    trained = ("gain",)

    def init(self, shape, generator):
        return {"gain": 1 + torch.rand(shape.units, 1, generator=generator)}

    def kernels(self, weight, state):
        return weight * state["gain"]


class Bent(Seen):
    trained = ("gain",)
    init = Gained.init

    def respond(self, patches, weight, state):
        return (patches @ (weight * state["gain"]).T).tanh()


def by_hand(rule, equations):
    """The same rule, with a loss that never reads `response` or `output`."""

    class ByHand(rule):
        def loss(self, views, weight, state):
            (response, output), (_, other) = (equations(self, view.patches, weight, state) for view in views)
            return score(response, output, other) + 0.1 * weight.square().sum()

    return ByHand


def triangle(response, power):
    centred = response - response.mean(-1, keepdim=True)
    return torch.where(centred > 0, centred.clamp_min(1e-30) ** power, 0)


def network_of(rule, layer, shape=SHAPE):
    rules = Registry()
    layer = {"channels": UNITS, "step": "plain", "rate": 1.0, "rule": rules.enter(rule)} | layer
    return layerwise(resolve([changes({"layers": [layer]}, "test")], library=rules).settings, shape, 0, library=rules)


def two_views(*shape):
    views = [randn(*shape, seed=seed, dtype=torch.float32) for seed in (1, 2)]
    views[0][0] = 0  # Responses of exactly 0, where a power below 1 has no slope.
    return views


@torch.no_grad()
def moves(network, views, sampled=False):
    """How one step changes the weights and the rule's state."""
    before = {name: value.clone() for name, value in network.model_state().items() if "norm" not in name}
    network.take_batch(views, Step(sampled=sampled))
    return {name: network.model_state()[name] - value for name, value in before.items() if value.is_floating_point()}


def assert_same(found, wanted):
    assert found.keys() == wanted.keys()
    for name in wanted:
        assert (found[name] - wanted[name]).abs().max() <= 2e-4 * wanted[name].abs().max(), name


def plain(rule, patches, weight, state):
    response = rule.respond(patches, weight, state)
    return response, triangle(response, 0.5)


@pytest.mark.parametrize("rule", [Seen, Batched, Gained, Bent])
@pytest.mark.parametrize("kind", ["conv", "local", "dense"])
@pytest.mark.parametrize("sampled", [False, True])
def test_blocks(rule, kind, sampled):
    layer = {"kind": kind, "power": 0.5, "norm": "none"}
    rows = {"conv": (7, 18), "local": (25, 7, 18), "dense": (7, 50)}[kind]
    views = two_views(*rows) if sampled else two_views(IMAGES, *SHAPE)
    found, wanted = (moves(network_of(one, layer), views, sampled) for one in (rule, by_hand(rule, plain)))
    assert_same(found, wanted)


def test_a_layer_wide_enough_for_winograd():
    class Correlating(Rule):
        def loss(self, views, weight, state):
            return views[0].correlate(views[0].output).square().sum()

    class Literal(Rule):
        def loss(self, views, weight, state):
            return (triangle(views[0].patches @ weight.T, 1).T @ views[0].patches).square().sum()

    views = two_views(2, 64, 5, 5)
    assert_same(*(moves(network_of(rule, {"kind": "conv"}, (64, 5, 5)), views) for rule in (Correlating, Literal)))


def modular_response(patches, weight, coupling=0.0):
    """Cosine, lateral and coupled: from positions×images×D patches to positions×images×units."""
    kernels = F.normalize(weight.unflatten(-1, (9, 2)), dim=-1).flatten(-2)
    cosine = patches @ kernels.mT / (patches.square().sum(-1, keepdim=True) + 1e-8).sqrt()
    maps = F.conv2d(cosine.flatten(1).T.reshape(-1, 1, 5, 5), lateral_kernel(3, 1.2, 1.4)[None, None], padding=1)
    maps = maps.lerp(F.avg_pool2d(maps, 3, 1, 1, count_include_pad=False), coupling)
    return maps.flatten(1).T.reshape(cosine.shape)


@pytest.mark.parametrize(
    ("rule", "kind", "coupling"), [(Seen, "conv", 0), (Batched, "local", 0.3), (Seen, "local", 0), (Seen, "local", 0.3)]
)
def test_cosine_lateral_and_coupled_responses(rule, kind, coupling):
    layer = {"kind": kind, "response": "cosine", "lateral": True, "lateral_size": 3, "coupling": coupling}
    network, views = network_of(rule, layer | {"norm": "none", "power": 0.7}), two_views(IMAGES, *SHAPE)
    weight = network.weight_matrices()[0].flatten(-3).clone().requires_grad_()
    windows = (F.unfold(F.pad(view, (1,) * 4, mode="reflect"), 3).unflatten(1, (2, 9)) for view in views)
    first, second = (modular_response(one.permute(3, 0, 2, 1).flatten(2), weight, coupling) for one in windows)

    def gradient(at):
        loss = score(first[at], triangle(first[at], 0.7), triangle(second[at], 0.7)) + 0.1 * weight.square().sum()
        return torch.autograd.grad(loss, weight, retain_graph=True)[0][at]

    apart = kind == "local" and not rule.batched  # Each position's loss then moves its own weights alone.
    wanted = torch.stack([gradient(position) for position in range(25)]) if apart else gradient(slice(None))
    assert relative(moves(network, views)["layers.0.weight"].flatten(-3), -wanted) < 2e-4


def test_a_pruned_tap_of_a_cosine_gets_a_gradient_like_the_others():
    network = network_of(Seen, {"kind": "conv", "response": "cosine", "keep": 0.5, "rate": 0.001})
    assert moves(network, two_views(IMAGES, *SHAPE))["layers.0.weight"].abs().max() < 1


@pytest.mark.parametrize("connectivity", ["local", "full"])
@pytest.mark.parametrize("populations", ["places", "single"])
def test_populations(connectivity, populations):
    layer = {"kind": "population", "channels": 12, "kernel": 3, "grid": 2, "group": 0}
    network = network_of(Seen, layer | {"connectivity": connectivity, "populations": populations})
    part, views = network.parts[0], two_views(IMAGES, *SHAPE)
    weight, same_place = part.weight.clone().requires_grad_(), part.place[:, None] == part.place
    pixels = part.fields[part.place] if connectivity == "local" else torch.arange(50).expand(12, -1)
    responses = [(view.flatten(1)[:, pixels] * weight).sum(-1) for view in views]
    together = same_place.float() if populations == "places" else torch.ones(12, 12)
    first, second = (response.abs() / (1e-3 + response.square() @ together).sqrt() for response in responses)
    wanted = torch.empty_like(weight)
    for units in same_place if connectivity == "local" else [slice(None)]:
        loss = score(responses[0][:, units], first[:, units], second[:, units]) + 0.1 * weight.square().sum()
        wanted[units] = torch.autograd.grad(loss, weight, retain_graph=True)[0][units]
    assert relative(moves(network, views)["layers.0.weight"], -wanted) < 2e-4


@pytest.mark.parametrize("rule", [Seen, Gained, Bent])
def test_hebbian_conv2d(rule):
    def linear(rule, patches, weight, state):
        return (rule.respond(patches, weight, state),) * 2

    learned = []
    for one in (rule, by_hand(rule, linear)):
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            layer = HebbianConv2d(2, UNITS, (3, 2), stride=2, padding=1, rule=one, step="plain", rate=0.1)
        first, second = two_views(IMAGES, *SHAPE)
        layer(first.requires_grad_(), second=second).sum().backward()
        learned.append(dict(layer.state_dict()) | {"input": first.grad})
    assert_same(*learned)


def test_a_loss_may_look_without_gradients_first_and_may_work_in_place():
    class Careless(Rule):
        def loss(self, views, weight, state):
            with torch.no_grad():
                winners = views[0].response.argmax(1) + 0 * views[0].output.argmax(1)
            return F.cross_entropy(views[0].response.mul_(2), winners) + views[0].output.sub_(1).square().mean()

    class Careful(Rule):
        def loss(self, views, weight, state):
            response = views[0].patches @ weight.T
            return F.cross_entropy(2 * response, response.argmax(1)) + (triangle(response, 1) - 1).square().mean()

    views = two_views(IMAGES, *SHAPE)
    assert_same(*(moves(network_of(rule, {"kind": "conv"}), views) for rule in (Careless, Careful)))


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda view, state: view.patches.square().mean(), "does not depend on the weights"),
        (lambda view, state: (view.output > 0).float().mean(), "does not depend on the weights"),
        (lambda view, state: state["gain"].sum(), "does not depend on the weights"),
        (lambda view, state: view.output.mean(), "lists 'gain' in `trained`"),
        (lambda view, state: view.output.mean(0), r"one number, not one of shape \(6,\)"),
        (lambda view, state: 1.0, "one number, not float"),
    ],
)
def test_a_loss_that_cannot_be_descended_is_explained(loss, message):
    class Faulty(Rule):
        trained = ("gain",)
        init = Gained.init

        def loss(self, views, weight, state):
            return loss(views[0], state)

    with pytest.raises(HpcaError, match=f"layer 1: the rule python:Faulty .*{message}"):
        check_rule(Faulty)


def test_a_loss_of_the_output_alone_keeps_the_contract():
    class Quiet(Rule):
        def loss(self, views, weight, state):
            return (views[0].output - 0.5).square().mean()

    check_rule(Quiet)
