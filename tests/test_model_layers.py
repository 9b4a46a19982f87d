"""A saved model as a differentiable module, and the features of its layers."""

import math

import numpy as np
import pytest
import torch

import hpca_mode
from tests.helpers.evaluation_studies import run_study
from tests.helpers.samples import TINY, stripes

pytestmark = pytest.mark.medium

IMAGES, _ = stripes(5, seed=2)


@pytest.fixture
def model(npz):
    run_study(npz, {}, only="a", keep_models=True)
    return hpca_mode.load_model("out/models/a.seed0.safetensors", "cpu")


@pytest.mark.parametrize(
    ("study", "name", "settings"),
    [
        ("softhebb", "softhebb", TINY["conv"] | {"network.channels": "[64,96]"}),  # Wide enough for Winograd.
        ("modular", "modular-bcm", TINY["conv"]),
        ("beyond", "hpca-fast", TINY["patches"]),
        ("local", "lc", TINY["local"]),
        ("local", "fc", TINY["local"]),
    ],
)
def test_the_module_gives_the_models_scores_and_their_true_gradient(study, name, settings, npz):
    options = {"seeds": 1, "out": "out", "backend": "builtin", "keep_models": True, "allow_flips": True}
    hpca_mode.run(study, data=npz, only=name, set=settings, **options)
    model = hpca_mode.load_model(f"out/models/{name}.seed0.safetensors", "cpu")
    images, _ = stripes(4, seed=2)
    pixels = (torch.from_numpy(images).permute(0, 3, 1, 2) / 255).requires_grad_()
    scores = model.module.train()(pixels)
    assert scores.softmax(1).detach().numpy() == pytest.approx(model.predict_proba(images), abs=1e-3)

    (gradient,) = torch.autograd.grad(scores[:, 0].sum(), pixels)
    step_size = 2e-3
    step = step_size * gradient / gradient.norm()
    with torch.no_grad():
        difference = model.module(pixels + step)[:, 0].sum() - model.module(pixels - step)[:, 0].sum()
    assert float(difference) / (2 * step_size) == pytest.approx(float(gradient.norm()), rel=0.2)

    model.module(pixels).square().sum().backward()
    weights = [weight for key, weight in model.module.named_parameters() if key.startswith("network.")]
    assert len(weights) == model.encoder.summary.depth
    assert all(weight.grad.any() for weight in weights)


def test_an_ordinary_loop_trains_every_layer_of_the_module_and_leaves_the_model_as_it_was(model):
    pixels = torch.from_numpy(IMAGES).permute(0, 3, 1, 2) / 255
    wrong_labels = torch.from_numpy(model.predict_proba(IMAGES).argmin(1))
    before = model.predict_proba(IMAGES)
    module = model.module.requires_grad_(True)
    module.readout.requires_grad_(False)
    optimizer = torch.optim.Adam(module.parameters(), lr=0.05)
    for _ in range(60):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(module(pixels), wrong_labels).backward()
        optimizer.step()
    with torch.no_grad():
        assert torch.equal(module(pixels).argmax(1), wrong_labels)
    assert np.array_equal(model.predict_proba(IMAGES), before)


def test_the_module_rejects_images_with_their_channels_last(model):
    with pytest.raises(hpca_mode.HpcaError, match="N×3×12×12"):
        model.module(torch.from_numpy(IMAGES))


def test_embed_averages_a_lower_layer_to_a_grid(model):
    unpooled = model.embed(IMAGES, layer=1, grid=99).reshape(5, 6, 6, 6)
    assert model.embed(IMAGES, layer=1, grid=1) == pytest.approx(unpooled.mean((1, 2)), rel=1e-5)
    assert model.embed(IMAGES, layer=1).shape == (5, 4 * 4 * 6)


def test_embed_reads_the_last_layer_by_default(model):
    assert np.array_equal(model.embed(IMAGES, layer=np.int64(2)), model.embed(IMAGES))


def test_embed_rejects_a_layer_that_does_not_exist(model):
    for layer in (0, 3, -1, 1.5, math.nan, "1", [1]):
        with pytest.raises(hpca_mode.HpcaError, match="1 to 2"):
            model.embed(IMAGES, layer=layer)
