"""Pair pooling in a trained network: its whitening under every control and schedule, and its place among the layers."""

import pytest
import torch
from torch.testing import assert_close

from hpca_mode import HpcaError
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import Trainer, learn_encoder
from tests.helpers.samples import features_of, layered, split

pytestmark = pytest.mark.medium

FIRST = {"channels": 5, "pool": "max2"}
PAIRS = {"channels": 4, "pool": "pairs", "pair_epsilon": 1e-9}
TRAIN = split(40)


def whitened_positions(encoder):
    """Return the map u at every position of the training images, as positions×channels."""
    images = encoder.preprocess(torch.from_numpy(TRAIN.images))
    *_, maps = encoder.learner.frozen_features_before_pairs()(images)
    return maps.movedim(1, 3).flatten(0, 2)


@pytest.mark.parametrize("control", [None, "none", "matched", "blind"])
@pytest.mark.parametrize(
    "changes",
    [
        {"hebbian__epochs": 2},
        {"hebbian__schedule": "together"},
        {"hebbian__schedule": "patches", "patches__steps": 5},
        {"rule": "hpca-online", "hebbian__step": "plain"},
        {"rule": "foldiak"},
    ],
)
def test_the_map_is_white_for_the_final_weights(control, changes):
    settings = layered(FIRST, PAIRS | {"activation": "abs"}, **changes)
    lengths = None
    if control == "matched":
        trained, _ = learn_encoder(settings, TRAIN, 0, Runtime())
        lengths = [3 * length for length in trained.learner.unit_lengths()]
    trainer = Trainer(settings.as_control(control), TRAIN, 0, Runtime())
    trainer.run(matched_lengths=lengths)
    positions = whitened_positions(trainer.encoder)
    assert_close(positions.T @ positions / len(positions), torch.eye(4), atol=0.01, rtol=0)
    assert_close(positions.mean(0), torch.zeros(4), atol=0.01, rtol=0)


def test_the_whitening_is_fitted_even_if_nothing_else_needs_the_images():
    settings = layered(PAIRS | {"norm": "none", "activation": "none"}, rule="none")
    encoder, _ = learn_encoder(settings, TRAIN, 0, Runtime())
    assert_close(whitened_positions(encoder).var(0), torch.ones(4), atol=0.01, rtol=0)


def test_the_plain_control_has_no_whitening():
    settings = layered(FIRST, PAIRS)
    encoder, _ = learn_encoder(settings.as_control("plain"), TRAIN, 0, Runtime())
    assert settings.whitens
    assert_close(encoder.learner.layers[1].pairs.matrix, torch.eye(4))


def test_backpropagation_reaches_the_layers_below_the_pairs():
    _, result = learn_encoder(layered(FIRST, PAIRS, rule="backprop"), TRAIN, 0, Runtime())
    assert min(result.weight_change) > 1e-3


def test_a_layer_above_the_pairs_learns_from_them():
    settings = layered(PAIRS | {"pair_windows": 3}, {"channels": 6, "kernel": 1})
    encoder, result = learn_encoder(settings, TRAIN, 0, Runtime())
    assert encoder.learner.layers[1].weight.shape == (6, 1, 1, 10)
    assert encoder.embed(TRAIN.images).shape == (40, 6 * 3 * 3)
    assert min(result.weight_change) > 1e-3


def test_layers_above_whitened_pairs_cannot_learn_at_the_same_time():
    with pytest.raises(HpcaError, match="too late for the layers above it"):
        layered(PAIRS, {"channels": 6, "kernel": 1}, hebbian__schedule="together")


@pytest.mark.parametrize("taps", [(0, 0), (2, 0), (2, 2), (2, 1)])
def test_the_features_are_the_mean_of_the_layers_outputs_for_an_image_and_its_mirror_image(taps):
    layers = FIRST | {"tap": taps[0]}, PAIRS | {"pair_epsilon": 1, "tap": taps[1]}
    settings = layered(*layers, network__mirror=True)
    encoder, _ = learn_encoder(settings, TRAIN, 0, Runtime())
    images = encoder.preprocess(torch.from_numpy(TRAIN.images))
    extract = features_of(encoder.learner)
    assert_close(encoder.embed(TRAIN.images), (extract(images) + extract(images.flip(3))) / 2)
