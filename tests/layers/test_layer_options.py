"""The bias, zero padding, per-sample normalisation, whitening and Adam's step, against torch or a literal form."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F
from torch.testing import assert_close

from hpca_mode import HpcaError, Rule, check_rule, load_model
from hpca_mode.checks import _FirstStage
from hpca_mode.config.changes import changes
from hpca_mode.config.tree import resolve
from hpca_mode.layers.interface import Step
from hpca_mode.layers.patches import ImagePatches, PatchesWithBiasInput, WhitenedPatches
from hpca_mode.plugins.registry import Registry
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import Trainer, learn_encoder
from tests.helpers.samples import layered, layerwise, randn, split, stripes, written

IMAGES = randn(5, 2, 6, 8, dtype=torch.float32)
PLAIN = {"channels": 4, "norm": "none", "activation": "none"}


def with_rule(rule, **layer):
    library = Registry()
    values = {"layers": [PLAIN | layer | {"rule": library.enter(rule)}]}
    return layerwise(resolve([changes(values, "test")], library=library).settings, (2, 6, 8), 0, library=library)


class Towards1(Rule):
    def loss(self, views, weight, state):
        return (views[0].response - 1).square().mean()


def test_a_layer_with_a_bias_zero_padding_and_adam_learns_as_torchs_convolution_does():
    network = with_rule(Towards1, bias=True, padding="zeros", step="adam", rate=0.05, norm="sample")
    block, convolution = network.parts[0], torch.nn.Conv2d(2, 4, 3, padding=1)
    convolution.load_state_dict({"weight": block.weight.movedim(-1, 1), "bias": torch.zeros(4)})
    optimiser, inputs = torch.optim.Adam(convolution.parameters(), 0.05), F.layer_norm(3 * IMAGES + 1, (2, 6, 8))
    for step in range(5):
        network.take_batch([3 * IMAGES + 1], Step(step))
        optimiser.zero_grad()
        with torch.enable_grad():
            (loss := (convolution(inputs) - 1).square().mean()).backward()
        optimiser.step()
    assert_close(block.plasticity.last_loss, loss.detach())
    assert_close(block.bias.flatten(), convolution.bias.detach())
    assert_close(block.frozen()(3 * IMAGES + 1), convolution(inputs).detach(), atol=1e-4, rtol=0)


@given(st.booleans(), st.integers(1, 3), st.integers(0, 9))
def test_whitened_patches_with_a_one_give_the_products_of_their_matrix(shared, side, seed):
    patches = ImagePatches(randn(3, 4, 5, 2, seed=seed), (side, side), shared=shared)
    *groups, count, size = patches.matrix.shape
    matrix, weight, activity = randn(*groups, size, size), randn(*groups, 4, size + 1), randn(*groups, count, 4)
    shown, literal = (
        PatchesWithBiasInput(WhitenedPatches(patches, matrix)),
        F.pad(patches.matrix @ matrix, (0, 1), value=1),
    )
    assert_close(shown.matrix, literal)
    assert_close(shown.project(weight), literal @ weight.mT)
    assert_close(shown.correlate(activity), activity.mT @ literal)


@pytest.mark.parametrize("rule", ["instar", "bcm", "similarity-matching", "foldiak"])
@pytest.mark.parametrize("kind", ["conv", "local", "dense"])
def test_learning_and_frozen_passes_agree_under_a_bias_and_whitening(rule, kind):
    settings = layered({"kind": kind, "channels": 4, "bias": True, "whiten": True, "rate": 0.1}, rule=rule)
    block = learn_encoder(settings, split(30, side=4), 0, Runtime())[0].learner.parts[0]
    images, block.norm = randn(5, 3, 4, 4, dtype=torch.float32), None
    (while_learning,) = block.learn([images], Step(plastic=False), pass_on=True)
    assert block.bias.any() and not torch.equal(block.whitening, block.whitening.round())
    assert_close(block.frozen()(images), while_learning, atol=1e-4, rtol=1e-4)
    assert_close(block(images), while_learning, atol=1e-4, rtol=1e-4)


def test_whitened_patches_are_uncorrelated_and_as_long_as_raw_ones():
    settings = layered({"channels": 4, "whiten": True, "epsilon": 1e-6}, rule="none")
    train = split(60)
    encoder, _ = learn_encoder(settings, train, 0, Runtime())
    block = encoder.learner.parts[0]
    raw = block.patches(block.padded(torch.from_numpy(train.stored) / 255, training=True)).matrix
    rows = raw @ block.whitening
    assert_close(rows.T @ rows / len(rows), raw.square().mean() * torch.eye(27), atol=0.05, rtol=0)


@pytest.mark.parametrize("rule", ["foldiak", "similarity-matching"])
def test_a_rule_with_its_own_response_is_frozen_as_it_learned_from_sampled_patches(rule):
    settings = layered(PLAIN, rule=rule, hebbian__schedule="patches", patches__steps=5)
    block = learn_encoder(settings, split(30), 0, Runtime())[0].learner.parts[0]
    images = randn(2, 3, 12, 12, dtype=torch.float32)
    rows = block.patches(block.padded(images)).matrix @ block.whitening
    rows = F.normalize(rows) if rule == "foldiak" else rows  # A linear response only scales with the patch.
    wanted = block.plasticity.rule.respond(rows, block.weight.flatten(1), block.plasticity.of())
    assert not torch.equal(block.whitening, torch.eye(27))
    assert_close(block.frozen()(images).permute(0, 2, 3, 1).flatten(0, 2), wanted, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("control", [None, "blind"])
@pytest.mark.parametrize("rule", ["oja", "backprop"])
def test_a_run_with_every_option_resumes_exactly(rule, control):
    layer = {"channels": 4, "bias": True, "step": "adam", "whiten": rule == "oja"}
    settings, checkpoint = layered(layer, layer, rule=rule, hebbian__epochs=2).as_control(control), _FirstStage()
    whole, resumed = (Trainer(settings, split(30), 0, Runtime()) for _ in range(2))
    whole.run(checkpoint), resumed.run(checkpoint)
    wanted, found = (one.encoder.learner.model_state() for one in (whole, resumed))
    assert wanted["layers.1.bias"].any() and not any("stepper" in name for name in wanted)
    assert_close(found, wanted, atol=0, rtol=0)


def test_a_rule_that_learns_only_its_bias_is_not_taken_for_its_control(tiny_run):
    written("r.py", "def up(p, z, w):\n    w[:, :-1], w[:, -1] = 0, z.mean(0)\n    return w")
    outcome = tiny_run(written("s.yaml", "conditions: {a: {rule: 'r.py:up', network.bias: true}}"), "--seeds=2")
    assert outcome.status == 0 and "did not turn" not in outcome.out and "changed nothing" not in outcome.out


def test_the_controls_keep_the_real_images_whitening_and_a_model_keeps_it_too(tiny_run):
    study = written("s.yaml", "conditions: {a: {rule: foldiak, network: {whiten: true, bias: true, start: uniform}}}")
    names = "a", "a-matched", "a-blind", "a-none"
    assert tiny_run(study, "--keep-models", *(f"--only={name}" for name in names)).status == 0
    models = [load_model(f"out/models/{name}.seed0.safetensors") for name in names]
    first, *others = (model.encoder.learner.parts[0].whitening for model in models)
    assert all(torch.equal(first, other) for other in others) and not torch.equal(first, torch.eye(75))
    assert models[0].embed(stripes(3)[0]).std() > 0


@pytest.mark.parametrize(
    ("layer", "more", "message"),
    [
        ({"bias": True, "response": "cosine"}, {}, "need response: dot"),
        ({"bias": True}, {"hebbian__schedule": "patches"}, "no bias"),
        ({"whiten": True}, {"hebbian__schedule": "together"}, "stopped changing"),
        ({"kernel": 2, "padding": "zeros"}, {}, "should be odd"),
    ],
)
def test_what_cannot_work_is_refused(layer, more, message):
    with pytest.raises(HpcaError, match=message):
        layered({"channels": 4} | layer, **more)


class ThreeMaps(Rule):
    views = 3

    def update(self, views, weight, state):
        *_, last = views
        assert len(views) == 3 and len(last.response) == last.images * last.height * last.width
        return last.correlate(last.response) * (last.width - last.height + 1), state


def test_a_rule_takes_any_number_of_views_and_knows_their_maps():
    check_rule(ThreeMaps)
    network = with_rule(ThreeMaps, stride=2, step="plain", rate=1)
    block = network.parts[0]
    start, rows = block.weight.flatten(1).clone(), block.patches(block.padded(3 * IMAGES)).matrix
    network.take_batch([IMAGES, IMAGES, 3 * IMAGES], Step())
    assert_close(block.weight.flatten(1) - start, (4 - 3 + 1) * start @ rows.T @ rows, atol=1e-2, rtol=1e-4)
