"""Corruptions, the attack, and the module that gradients pass through."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import hpca_mode
from hpca_mode.config.evaluations import HARMLESS, Attacks, Corruptions
from hpca_mode.evaluation.robustness import corruptions as corruption
from hpca_mode.evaluation.robustness.attack import pgd_attack as pgd
from hpca_mode.evaluation.robustness.gradients import UnusableGradient as NoGradient
from hpca_mode.evaluation.robustness.gradients import check_gradient
from hpca_mode.runs.folder import RunFolder
from hpca_mode.support.seeding import stream
from tests.helpers.samples import TINY, randn, stripes

DRAWS = stream(0, "test")


@given(st.sampled_from(list(corruption.CORRUPTIONS)), st.floats(0, 1), st.sampled_from([(3, 9, 14), (1, 1, 5)]))
def test_a_corruption_keeps_the_range_and_at_no_strength_changes_nothing(name, strength, shape):
    images, corrupt = randn(4, *shape).sigmoid().float(), corruption.CORRUPTIONS[name]
    found = corrupt(before := images.clone(), strength, DRAWS)
    assert found.shape == images.shape and found.min() >= 0 and found.max() <= 1 and before.equal(images)
    torch.testing.assert_close(corrupt(images, HARMLESS[name], DRAWS), images)


def test_each_corruption_has_the_strength_that_it_is_given():
    assert {*Corruptions.model_fields, *Attacks.model_fields} == {*corruption.CORRUPTIONS, "pgd"} == set(HARMLESS)
    grey, images = torch.full((50, 3, 20, 40), 0.5), randn(50, 3, 20, 40).sigmoid().float()
    assert corruption.noise(grey, 0.05, DRAWS).std() == pytest.approx(0.05, rel=0.02)
    torch.testing.assert_close(corruption.contrast(images, 0.3, DRAWS).std((2, 3)), 0.3 * images.std((2, 3)))
    covered = corruption.occlusion(images, 0.25, DRAWS) != images
    assert covered.flatten(1).float().mean(1).tolist() == [0.25] * 50 and len(covered.unique(dim=0)) > 40
    dot = torch.zeros(2, 2, 21, 21)
    dot[0, 0, 10, 10] = 1
    spread = corruption.blur(dot, 1.5, DRAWS)
    assert spread[0, 0].sum(0) @ torch.arange(-10.0, 11) ** 2 == pytest.approx(1.5**2, rel=0.01)
    assert not spread[1].any() and not spread[0, 1].any()


@given(st.floats(0, 0.2), st.sampled_from([1e-6, 1, 1e6]))
def test_the_attack_on_a_linear_classifier_is_the_best_there_is(radius, scale):
    images, weight = (2 * randn(200, 1, 3, 4)).sigmoid().float(), randn(12, seed=1).float()

    def scores(pixels):
        lead = scale * (pixels.flatten(1) - 0.5) @ weight
        return torch.stack([-lead, lead], 1)

    labels = scores(images).argmax(1)
    worst = (images - radius * (2 * labels - 1).view(-1, 1, 1, 1) * weight.sign().view(3, 4)).clamp(0, 1)
    found = pgd(scores, images, labels, radius, 2 * torch.rand(images.shape, generator=DRAWS) - 1)
    assert found.withstood.equal(scores(worst).argmax(1) == labels) and found.reached.all()


def without_gradient(values):
    with torch.no_grad():
        return values.relu()


def check_two_branches(activation, radius=0.01):
    """Check a network whose left half is a ReLU layer, and whose right half reads other pixels through `activation`."""
    images = randn(32, 1, 8, 8).sigmoid().float()
    first = randn(32, 40, seed=1).float()
    readout = randn(80, 3, seed=2).float()

    def scores(pixels):
        left, right = ((half.flatten(1) - 0.5) @ first for half in pixels.chunk(2, dim=3))
        return torch.cat([left.relu(), activation(right)], 1) @ readout

    check_gradient(scores, images, randn(*images.shape, seed=3).sign().float(), radius, chunk=20)


@pytest.mark.parametrize(
    "activation",
    [
        lambda x: x.detach().relu(),
        lambda x: 0.3 * x.detach().relu(),
        without_gradient,
        lambda x: (x > 0).float(),
        lambda x: x * (x > 1),
        lambda x: x.round(),
    ],
    ids=["detach", "weak detach", "no_grad", "step", "threshold", "round"],
)
def test_a_gradient_that_is_blocked_in_part_of_the_features_is_found(activation):
    with pytest.raises(NoGradient, match="gradient misses"):
        check_two_branches(activation)


@pytest.mark.parametrize("radius", [0, 0.3])
@pytest.mark.parametrize(
    "activation",
    [
        lambda x: x.abs(),
        lambda x: (x - x.mean(1, keepdim=True)).relu().pow(0.7),
        lambda x: x.relu().pow(0.3),
        lambda x: x.cummax(1).values,
        lambda x: (5 * x).tanh(),
        lambda x: x.bfloat16().relu().float(),
    ],
    ids=["abs", "triangle", "power with a pole", "maximum", "steep", "bfloat16"],
)
def test_a_true_gradient_passes_the_check(activation, radius):
    check_two_branches(activation, radius)


class Pixels(hpca_mode.Learner):
    """Its features are the pixels, through a gate that may stop a gradient."""

    gate: str = "open"

    def build(self, shape, classes):
        self.layer = nn.Conv2d(shape[0], 6, 3)

    def features(self, images):
        responses = self.layer(images - 0.5).abs().mean((2, 3))
        if self.gate == "numpy":
            responses = torch.from_numpy(responses.numpy())
        if self.gate == "half":
            responses = torch.cat([responses[:, :3], responses[:, 3:].detach()], 1)
        return [{"detach": responses.detach(), "round": (100 * responses).round()}.get(self.gate, responses)]

    def learn(self, views, labels):
        pass


def run(npz, conditions, evaluate, **options):
    study = {"conditions": conditions, "evaluate": evaluate}
    return hpca_mode.run(study, **{"data": npz, "seeds": 1, "out": "out", "backend": "builtin"} | options)


@pytest.mark.parametrize("gate", ["detach", "round", "numpy", "half"])
def test_a_model_without_a_gradient_is_refused_for_the_attack_and_keeps_its_other_results(gate, npz, capsys):
    conditions = {"shut": {"learner": {"name": Pixels, "gate": gate}}, "open": {"learner": Pixels}}
    evaluate = {"x": {"readout": "ridge", "attack": {"pgd": 0.3}, "corruption": {"noise": 0.1}}}
    table = run(npz, conditions, evaluate, only=["shut", "open"], set={"readout.epochs": 1})
    assert table.query("attack == 'pgd'").set_index("condition").accuracy.to_dict() == {"open": 0}
    assert len(table.query("corruption == 'noise'")) == 2 and "refused for shut" in capsys.readouterr().err
    assert "The attack is refused for shut" in Path("out/report/index.html").read_text()


@pytest.mark.parametrize("readout", ["protocol", "ridge", "perturbation"])
def test_curves_run_from_the_clean_accuracy_to_chance_or_below(readout, npz):
    damage = {"corruption": {"noise": 0, "contrast": [1, 0], "occlusion": 1}, "attack": {"pgd": [0, 0.5]}}
    evaluate = {"clean": {"readout": readout, "layer": 1}, "x": {"readout": readout, "layer": 1} | damage}
    table = run(npz, {"a": {"rule": "hpca"}}, evaluate, only="a", set=TINY["conv"] | {"readout.epochs": 20})
    clean, *found = table.accuracy[1:]
    assert clean > 60 and found == pytest.approx([clean, clean, 100 / 3, 100 / 3, clean, 0])
    assert {one.clean for one in RunFolder(Path("out")).record("a", 0).measurements[1:]} == {clean}


@pytest.mark.parametrize(
    ("study", "name", "tiny", "changes"),
    [
        ("softhebb", "softhebb", "conv", {"network.channels": "[64,96]"}),  # Wide enough for Winograd's kernels.
        ("modular", "modular-bcm", "conv", {}),
        ("beyond", "hpca-fast", "patches", {}),
        ("local", "lc", "local", {}),
        ("local", "fc", "local", {}),
    ],
)
def test_a_models_module_gives_its_scores_and_their_true_gradient(study, name, tiny, changes, npz):
    options = {"only": name, "seeds": 1, "out": "out", "backend": "builtin", "keep_models": True, "allow_flips": True}
    hpca_mode.run(study, data=npz, set=TINY[tiny] | changes, **options)
    model, images = hpca_mode.load_model(f"out/models/{name}.seed0.safetensors", "cpu"), stripes(4, seed=2)[0]
    pixels = (torch.from_numpy(images).permute(0, 3, 1, 2) / 255).requires_grad_()
    scores = model.module.train()(pixels)
    assert scores.softmax(1).detach().numpy() == pytest.approx(model.predict_proba(images), abs=1e-3)
    (gradient,) = torch.autograd.grad(scores[:, 0].sum(), pixels)
    with torch.no_grad():
        ahead, behind = (model.module(pixels + step * gradient / gradient.norm())[:, 0].sum() for step in (2e-3, -2e-3))
    assert float(ahead - behind) / 4e-3 == pytest.approx(float(gradient.norm()), rel=0.2)
    with pytest.raises(hpca_mode.HpcaError, match="N×3×12×12"):
        model.module(torch.from_numpy(images))


def test_embed_reads_any_layer(npz):
    run(npz, {"a": {"rule": "hpca"}}, {}, only="a", set=TINY["conv"], keep_models=True)
    model, images = hpca_mode.load_model("out/models/a.seed0.safetensors"), stripes(5)[0]
    whole = model.embed(images, layer=1, grid=99).reshape(5, 6, 6, 6)
    assert model.embed(images, layer=1, grid=1) == pytest.approx(whole.mean((1, 2)), rel=1e-5)
    assert model.embed(images, layer=1).shape == (5, 4 * 4 * 6)
    assert np.array_equal(model.embed(images, layer=np.int64(2)), model.embed(images))
    for layer in (0, 3, -1, 1.5, math.nan, "1", [1]):
        with pytest.raises(hpca_mode.HpcaError, match="numbered 1 to 2"):
            model.embed(images, layer=layer)
