"""Every rule keeps the contract, and each of the field's converges to what its paper says."""

import pytest
import torch
from torch.nn.functional import normalize
from torch.testing import assert_close

from hpca_mode import HpcaError, Rule, check_rule
from hpca_mode.layers.interface import Step
from hpca_mode.rules import BUILTIN
from tests.helpers.samples import layered, layerwise, randn

LOCAL_RULES = [name for name in BUILTIN if name not in ("backprop", "none")]
AXES = torch.linalg.qr(randn(6, 6, seed=3, dtype=torch.float32)).Q


def gaussian(count=400):
    """With variances 4, 2.6, 1.4, … along the rows of AXES, exactly."""
    white = torch.linalg.qr(randn(count, 6, dtype=torch.float32)).Q * count**0.5
    return white * torch.tensor([2, 1.6, 1.2, 0.6, 0.4, 0.2]) @ AXES


def clusters(centres, each=40, seed=0, noise=0.05):
    return centres.repeat_interleave(each, 0) + noise * randn(each * len(centres), centres.shape[1], seed=seed).float()


def trained(rule, units, views, steps, rate, labels=None, start=None):
    """A dense layer after plain steps on these rows."""
    layer = {"kind": "dense", "channels": units, "norm": "none", "activation": "none", "step": "plain", "rate": rate}
    network = layerwise(layered(layer, rule=rule), (views[0].shape[1], 1, 1), 0, classes=2)
    if start is not None:
        network.parts[0].weight.flatten(1).copy_(start)
    for step in range(steps):
        network.take_batch([view[:, :, None, None] for view in views], Step(step, labels=labels))
    return network.parts[0]


@pytest.mark.parametrize("name", LOCAL_RULES)
def test_the_contract(name):
    check_rule(name)


class Forgetful(Rule):
    _calls: list = []  # noqa: RUF012

    def update(self, views, weight, state):
        self._calls.append(1)
        return views[0].correlate(views[0].response).roll(len(self._calls), -1), state


class Gossiping(Rule):
    def respond(self, patches, weight, state):
        return (patches - patches.mean(0)) @ weight.mT

    def update(self, views, weight, state):
        return views[0].correlate(views[0].response), state


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (Forgetful, "keep all that it remembers in its state"),
        (Gossiping, "according to the others in its batch"),
        (lambda patches, activity, weight: weight * 0, "leaves the weights"),
        (lambda patches, activity, weight: weight / 0, "not finite"),
        (lambda patches, activity, weight: weight.T, "layer 1: .* the weight's shape"),
    ],
)
def test_the_contract_can_be_broken(rule, message):
    with pytest.raises(HpcaError, match=message):
        check_rule(rule)


@pytest.mark.parametrize("name", [name for name in LOCAL_RULES if name not in ("bcm", "forward-forward")])
def test_a_batched_rule_gives_each_position_what_it_would_alone(name, monkeypatch):
    """BCM is not batched, and forward-forward draws its state for all positions at once."""

    def learned():
        network = layerwise(layered({"kind": "local", "channels": 4, "stride": 3}, rule=name), (2, 6, 6), 0)
        for step in range(2):
            network.take_batch(list(randn(2, 7, 2, 6, 6, seed=step, dtype=torch.float32)), Step(step))
        return network.parts[0]

    together = learned()
    monkeypatch.setattr(type(together.plasticity.rule), "batched", False)
    apart = learned()
    assert len(apart.separate_positions) == 4
    assert_close(apart.weight, together.weight, atol=1e-5, rtol=1e-4)


def test_oja_finds_the_first_principal_axis_at_unit_length():
    weight = trained("oja", 2, [gaussian()], 300, 0.05).weight.flatten(1)
    assert_close((weight @ AXES.T).abs(), torch.eye(6)[[0, 0]], atol=1e-3, rtol=0)


def test_oja_with_competition_gives_each_cluster_a_unit_of_length_one():
    rule, rows = {"name": "oja", "competition": "winner"}, clusters(AXES[:3], noise=0.02)
    weight = trained(rule, 3, [rows], 300, 0.3, start=0.3 * AXES[:3] + 0.05).weight.flatten(1)
    assert_close(weight @ AXES.T, torch.eye(3, 6), atol=0.02, rtol=0)


def test_bcm_makes_each_unit_selective_for_one_pattern():
    patterns = normalize(torch.eye(3, 6) + 0.3)
    weight = trained("bcm", 3, [patterns], 600, 0.02, start=0.5 * patterns + 0.4).weight.flatten(1)
    responses = patterns @ weight.T
    assert responses.argmax(1).tolist() == [0, 1, 2]
    assert_close(responses.diagonal(), torch.full((3,), 3.0), atol=0.05, rtol=0)  # 1/p, for a pattern of probability p.


def test_foldiaks_warm_up_moves_the_thresholds_alone_to_the_wanted_rate():
    layer, start = (trained({"name": "foldiak", "warm_up": 500}, 4, [gaussian()], n, 0.1) for n in (1, 0))
    fired = gaussian() @ layer.weight.flatten(1).T > layer.state.threshold
    assert torch.equal(layer.weight, start.weight) and not layer.state.lateral.any()
    assert_close(fired.float().mean(0), torch.full((4,), 0.1), atol=0.01, rtol=0)


def test_sanger_finds_the_principal_axes_in_order():
    weight = trained("sanger", 3, [gaussian()], 500, 0.05).weight.flatten(1)
    assert_close((weight @ AXES.T).abs(), torch.eye(3, 6), atol=1e-3, rtol=0)


def test_similarity_matching_projects_on_the_principal_subspace():
    rule = {"name": "similarity-matching", "lateral_rate": 0.2, "leak": 1e-6}
    filters = trained(rule, 3, [gaussian()], 500, 0.1).kernels().flatten(1)
    assert_close(filters.T @ filters, AXES[:3].T @ AXES[:3], atol=2e-3, rtol=0)


def test_instar_finds_the_mean_of_what_each_unit_wins():
    rows = clusters(2 * AXES[:3])
    weight = trained("instar", 3, [rows], 100, 0.5, start=0.1 * AXES[:3] + 0.02).weight.flatten(1)
    assert_close(weight, rows.view(3, -1, 6).mean(1), atol=1e-4, rtol=0)


@pytest.mark.parametrize("norm", [2, 3])
def test_krotov_reaches_unit_norm_with_a_unit_for_each_cluster(norm):
    rule, centres = {"name": "krotov", "norm": norm, "delta": 0.2}, torch.eye(3, 6)
    weight = trained(rule, 3, [clusters(centres)], 400, 0.3, start=0.5 * centres + 0.1).weight.flatten(1)
    assert_close(weight.norm(p=norm, dim=1), torch.ones(3), atol=0.02, rtol=0)
    assert (normalize(weight) @ centres.T).diagonal().min() > 0.95
    assert (weight @ centres.T - torch.eye(3)).sum() < -0.1  # Each is pushed away from the others' clusters.


def test_foldiak_learns_the_bars_with_units_that_fire_apart_at_the_wanted_rate():
    bars = torch.cat([torch.eye(4).repeat_interleave(4, 1), torch.eye(4).repeat(1, 4)])
    rows = ((torch.rand(600, 8, generator=torch.Generator().manual_seed(0)) < 1 / 8).float() @ bars).clamp_max(1)
    rule = {"name": "foldiak", "firing": 1 / 8, "gain": 10, "lateral_rate": 1, "threshold_rate": 0.5, "settling": 12}
    layer = trained(rule, 12, [rows], 400, 0.3)
    fired = (layer(rows[:, :, None, None]).flatten(1) > 0.5).float()
    assert fired.mean() == pytest.approx(1 / 8, abs=0.03) and layer.state.lateral.min() < -0.1
    assert (normalize(layer.weight.flatten(1)) @ normalize(bars).T).amax(0).gt(0.85).sum() >= 7


def test_the_trace_rule_joins_two_views_that_have_nothing_in_common():
    first, second = clusters(AXES[:2]), clusters(AXES[2:4], seed=1)
    start = 0.5 * AXES[:2] + 0.05 * AXES[[3, 2]]  # At first, each second view goes to the wrong unit.

    def agreement(rule):
        layer = trained(rule, 2, [first, second], 60, 0.3, start=start)
        return (layer(first[:, :, None, None]).argmax(1) == layer(second[:, :, None, None]).argmax(1)).float().mean()

    assert agreement({"name": "trace", "delta": 0.3}) == 1 and agreement("instar") < 0.6


def test_forward_forward_gives_the_right_label_the_higher_goodness():
    rows, labels = clusters(AXES[:2], noise=0.2), torch.arange(2).repeat_interleave(40)
    layer = trained("forward-forward", 8, [rows], 200, 0.5, labels)
    drive = normalize(rows) @ layer.weight.flatten(1).T
    goodness = (drive[:, None] + layer.state.labels).relu().square().mean(2)
    assert (goodness.argmax(1) == labels).float().mean() > 0.95


def test_online_hpca_whitens_without_an_inverse():
    rule, rows = {"name": "hpca-online", "lateral_rate": 0.05, "decay": 0.1, "sparsity": 0.3}, gaussian()
    lateral = trained(rule, 4, [rows], 800, 0.01).state.lateral
    assert_close(lateral @ (rows.T @ rows / len(rows)) @ lateral + 0.1 * lateral, torch.eye(6), atol=1e-3, rtol=0)


def test_the_command_lists_every_rule_with_its_options_and_reference(hpca):
    listed = {rule["name"]: rule for rule in hpca("rules", "--json").json()["rules"]}
    assert list(listed) == list(BUILTIN) and all(listed[name]["reference"] for name in LOCAL_RULES)
    assert "delta = 0.4" in (out := hpca("rules").out) and "forward-forward (supervised)" in out
