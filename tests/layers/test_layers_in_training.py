"""The layers' options work through whole networks, schedules, checkpoints and runs."""

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from hpca_mode import load_model
from hpca_mode.evaluation.checks import FirstStateCheckpoint
from hpca_mode.layers.interface import StepInfo, to_channels_last
from hpca_mode.support.seeding import make_generator
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import Trainer, learn_encoder
from tests.helpers.layers import IMAGE_SHAPE, patch_matrix, random_images
from tests.helpers.samples import (
    feature_count,
    features_of,
    layered,
    layerwise,
    relative,
    split,
    stripes,
    tiny,
    written,
)


def test_a_step_of_one_layer_computes_nothing_above_it():
    network = layerwise(tiny("softhebb"), IMAGE_SHAPE, 0)
    network.train_step([random_images(4)], StepInfo(layers=range(1)))
    assert [int(block.norm.num_batches_tracked) for block in network.layers] == [1, 0]


def test_the_features_can_come_from_several_layers():
    settings = tiny("softhebb", network__channels="[6,8]", network__taps="[2,1]")
    expected_count = 6 * 2**2 + 8 * 1**2
    assert features_of(layerwise(settings, IMAGE_SHAPE, 0))(random_images(2)).shape == (2, expected_count)
    assert feature_count(settings, IMAGE_SHAPE) == expected_count


def test_mirrored_features_are_the_mean_over_an_image_and_its_mirror_image():
    def make_extractor(mirror):
        encoder, _ = learn_encoder(tiny("softhebb", network__mirror=mirror), split(3), 0, Runtime())
        return encoder.make_extractor()

    extract_plain = make_extractor(mirror=False)
    extract_mirrored = make_extractor(mirror=True)
    images = random_images(3)
    flipped = images.flip(3)
    expected = (extract_plain(images) + extract_plain(flipped)) / 2
    assert relative(extract_plain(images), extract_plain(flipped)) > 0.1
    assert relative(extract_mirrored(images), expected) < 1e-6
    assert relative(extract_mirrored(flipped), expected) < 1e-6


def literal_sparse_hpca(patches, initial_weight, batches, layer):
    """Return the kernels WA of sparse HPCA, computed sample by sample. `batches` holds each step's patch indices."""
    patches = patches.double()
    weight = F.normalize(initial_weight.double())
    eigenvalues, eigenvectors = torch.linalg.eigh(patches.T @ patches / len(patches))
    whitening = eigenvectors @ torch.diag((eigenvalues + layer.epsilon) ** -0.5) @ eigenvectors.T
    winners = max(1, round(layer.rule.options["sparsity"] * len(weight)))
    for step, indices in enumerate(batches):
        update = torch.zeros_like(weight)
        for patch in F.normalize(patches[indices] @ whitening):
            response = weight @ patch
            activity = response.relu() * (response >= response.sort().values[-winners])
            update += torch.outer(activity, patch - activity @ weight)
        rate = layer.rate * (1 - step / len(batches))
        weight = F.normalize(weight + rate * F.normalize(update))
    return weight @ whitening


def test_sparse_hpca_on_sampled_patches_is_its_literal_form():
    settings = tiny(
        "hpca-sparse", network__channels=[8], hebbian__sparsity=0.25, patches__steps=4, hebbian__batch_size=16
    )
    train = split(5)
    initial_weight = layerwise(settings, (3, 12, 12), 0).layers[0].weight
    encoder, _ = learn_encoder(settings, train, 0, Runtime())

    # Repeat the schedule's random draws: the order of the images, the order of the patches, and the batches.
    image_order = encoder.make_loader(train, "all", 0, False).epoch_order("hebbian", 0)
    images = torch.from_numpy(train.images)[image_order] / 255
    variance, mean = torch.var_mean(images, (0, 2, 3), keepdim=True)
    padded = F.pad((images - mean) / (variance + 1e-5).sqrt(), (2,) * 4, mode="reflect")
    patches = F.unfold(padded, 5).mT.flatten(0, 1)
    generator = make_generator(0, "patches", 0)
    patches = patches[torch.randperm(len(patches), generator=generator)]
    batches = [torch.randint(len(patches), (16,), generator=generator) for _ in range(4)]

    expected = literal_sparse_hpca(patches, initial_weight.movedim(-1, 1).flatten(1), batches, settings.layers[0])
    assert relative(encoder.learner.layers[0].weight.movedim(-1, 1).flatten(1), expected) < 1e-3


@pytest.mark.parametrize("rule", ["foldiak", "similarity-matching"])
def test_a_rule_with_its_own_response_later_sees_patches_like_the_sampled_ones(rule):
    layer = {"channels": 4, "norm": "none", "activation": "none"}
    settings = layered(layer, rule=rule, hebbian__schedule="patches", patches__steps=5)
    encoder, _ = learn_encoder(settings, split(30), 0, Runtime())
    block = encoder.learner.layers[0]
    assert not torch.equal(block.whitening, torch.eye(27))

    images = random_images(2, shape=(3, 12, 12))
    patches = patch_matrix(block, images) @ block.whitening
    if rule == "foldiak":  # A linear response merely scales with the patch, so its patches keep their lengths.
        patches = F.normalize(patches)
    runner = block.rule_runner
    expected = runner.rule.respond(patches, block.weight.flatten(1), runner.get_state())
    actual = to_channels_last(block.frozen_forward()(images)).flatten(0, 2)
    assert_close(actual, expected, atol=1e-5, rtol=1e-4)


@pytest.mark.medium
@pytest.mark.parametrize("control", [None, "blind"])
@pytest.mark.parametrize("rule", ["oja", "backprop"])
def test_training_with_a_bias_adam_and_whitening_resumes_exactly(rule, control):
    layer = {"channels": 4, "bias": True, "step": "adam", "whiten": rule == "oja"}
    settings = layered(layer, layer, rule=rule, hebbian__epochs=2).as_control(control)
    checkpoint = FirstStateCheckpoint()  # The first run fills it after one stage, and the second resumes from there.

    def train():
        trainer = Trainer(settings, split(30), 0, Runtime())
        trainer.run(checkpoint)
        return trainer.encoder.learner.model_state()

    uninterrupted = train()
    resumed = train()
    assert uninterrupted["layers.1.bias"].any()
    assert_close(resumed, uninterrupted, atol=0, rtol=0)


BIAS_ONLY_RULE = """
def raise_bias(patches, activity, weight):
    update = 0 * weight
    update[:, -1] = activity.mean(0)
    return update
"""


@pytest.mark.medium
def test_a_rule_that_learns_only_its_bias_counts_as_having_learned(tiny_run):
    written("rules.py", BIAS_ONLY_RULE)
    study = written("study.yaml", "conditions: {a: {rule: 'rules.py:raise_bias', network.bias: true}}")
    outcome = tiny_run(study, "--seeds=2")
    assert outcome.status == 0
    assert "did not change direction" not in outcome.out
    assert "changed nothing" not in outcome.out


@pytest.mark.medium
def test_the_saved_controls_have_the_whitening_of_the_real_images(tiny_run):
    network = "{whiten: true, bias: true, start: uniform}"
    study = written("study.yaml", f"conditions: {{a: {{rule: foldiak, network: {network}}}}}")
    names = ("a", "a-matched", "a-blind", "a-none")
    outcome = tiny_run(study, "--keep-models", *(f"--only={name}" for name in names))
    assert outcome.status == 0

    model, *controls = (load_model(f"out/models/{name}.seed0.safetensors") for name in names)
    whitening = model.encoder.learner.layers[0].whitening
    assert not torch.equal(whitening, torch.eye(75))
    for control in controls:
        assert torch.equal(control.encoder.learner.layers[0].whitening, whitening)
    images, _ = stripes(3)
    assert model.embed(images).std() > 0
