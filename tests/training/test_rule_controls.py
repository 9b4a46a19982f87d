"""How the matched and the blind control of a rule are trained."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from hpca_mode.config.changes import parse_changes
from hpca_mode.config.resolve import resolve_settings
from hpca_mode.learners.weight_change import kernel_lengths, measure_change
from hpca_mode.plugins.registry import Registry
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import Trainer, learn_encoder
from tests.helpers.samples import split, tiny


def train_encoder(settings):
    encoder, _ = learn_encoder(settings, split(60), seed=0, runtime=Runtime())
    return encoder


def measure_lengths(network):
    return [kernel_lengths(matrix) for matrix in network.weight_matrices()]


def measure_first_layer_angle(a, b):
    return measure_change(a.weight_matrices()[0], b.weight_matrices()[0]).angle


@given(st.floats(0, 180), st.floats(0.01, 100))
def test_the_angle_and_the_length_ratio_of_a_kernel_are_measured(degrees, ratio):
    radians = np.radians(degrees)
    initial = torch.tensor([[2.0, 0]])
    rotated_and_scaled = 2 * ratio * torch.tensor([[np.cos(radians), np.sin(radians)]])
    change = measure_change(initial, rotated_and_scaled)
    assert change.angle == pytest.approx(degrees, abs=1e-4)
    assert change.length_ratio == pytest.approx(ratio, abs=1e-4)


@pytest.mark.medium
@pytest.mark.parametrize("name", ["softhebb", "modular-bcm", "specific-2", "lc-per-sample", "hpca-sparse"])
def test_a_matched_control_has_the_initial_directions_at_the_learned_lengths(name):
    learned = train_encoder(tiny(name)).learner
    untrained = train_encoder(tiny(f"{name}-none")).learner
    trainer = Trainer(tiny(f"{name}-matched"), split(60), seed=0, runtime=Runtime())
    trainer.run(matched_lengths=measure_lengths(learned))
    matched = trainer.encoder.learner

    assert_close(measure_lengths(matched), measure_lengths(learned))
    assert measure_first_layer_angle(untrained, matched) < 1e-3
    assert measure_first_layer_angle(untrained, learned) > 1e-3
    if name in ("softhebb", "specific-2"):  # Its BatchNorm statistics follow its own weights.
        assert not torch.allclose(matched.layers[1].norm.running_var, untrained.layers[1].norm.running_var, rtol=0.01)


@pytest.mark.medium
@pytest.mark.parametrize("schedule", ["successive", "consecutive", "patches"])
@pytest.mark.parametrize("placebo", ["shrink", "wander"])
def test_a_rule_that_ignores_the_data_has_the_same_features_as_its_blind_control(placebo, schedule):
    settings = tiny(
        "softhebb-common",
        rule=f"tests.helpers.placebos:{placebo}",
        hebbian__schedule=schedule,
        patches__steps=3,
        augmentation="crop-flip",
        network__standardise=True,
    )
    images = split(5).images
    rule_features = train_encoder(settings).embed(images)
    blind_features = train_encoder(settings.as_control("blind")).embed(images)
    assert torch.equal(rule_features, blind_features)


def test_a_blind_control_learns_from_white_noise_with_each_channels_mean_and_variance():
    seen_patches = []

    def record_patches(patches, activity, weight):
        seen_patches.append(patches)
        return weight

    registry = Registry()
    layers = [{"channels": 2, "norm": "none", "padding": "none", "rule": registry.register(record_patches)}]
    settings = resolve_settings([parse_changes({"layers": layers}, "")], registry).settings
    data = split(200)
    data.stored[:, 0] //= 4  # The first channel now has other statistics than the rest.
    learn_encoder(settings.as_control("blind"), data, seed=0, runtime=Runtime(registry=registry))

    patches = torch.cat(seen_patches)  # (patches, 3 × 3 pixels × 3 channels)
    pixels = torch.from_numpy(data.images) / 255
    assert_close(torch.std_mean(patches[:, :3], 0), torch.std_mean(pixels, (0, 2, 3)), atol=0.01, rtol=0)
    assert (patches.T.corrcoef() - torch.eye(27)).abs().max() < 0.05
