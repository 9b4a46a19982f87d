"""What a trainer learns: reproducibly, from the training images alone, and the same after an interruption."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from hpca_mode.data.dataset import Dataset
from hpca_mode.data.split import UNLABELLED, Split
from hpca_mode.learners.layer_list import LayerList
from hpca_mode.training import checkpoint
from hpca_mode.training.checkpoint import Checkpoint
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import learn_encoder
from tests.helpers.samples import CLASSES, dataset, layered, split, tiny
from tests.helpers.trials import SAMPLE_CONDITIONS, collect_numbers, run_trial


def with_reversed_labels(images):
    return Split(images.images, images.labels[::-1].copy())


@pytest.mark.medium
@pytest.mark.parametrize("name", SAMPLE_CONDITIONS)
def test_a_seed_gives_the_same_numbers_whatever_ran_before(name):
    first = collect_numbers(run_trial(tiny(name), seed=1))
    other_seed = collect_numbers(run_trial(tiny(name), seed=0))
    again = collect_numbers(run_trial(tiny(name), seed=1))
    assert again == first
    assert other_seed != first


@pytest.mark.medium
@pytest.mark.parametrize("name", SAMPLE_CONDITIONS)
def test_a_trial_leaves_the_global_state_of_torch_unchanged(name):
    rng_state = torch.get_rng_state()
    run_trial(tiny(name))
    assert torch.equal(torch.get_rng_state(), rng_state)
    assert (torch.tensor(1e-39) * 1).item() > 0  # Denormals are not being flushed.


@pytest.mark.medium
@pytest.mark.parametrize("name", ["softhebb-hpca", "modular-hpca-common"])
def test_a_trial_learns_to_classify_stripes(name, backend):
    outcome = run_trial(tiny(name, readout__epochs=20, readout__rate=0.03), dataset(150), backend=backend)
    assert outcome.history.accuracy[-1] > 80


@pytest.mark.medium
@pytest.mark.parametrize("name", ["softhebb", "modular-bcm", "hpca-sparse", "lc-per-sample"])
@pytest.mark.parametrize("train_images", [3, 65])
def test_few_images_and_a_last_batch_of_one(name, train_images):
    settings = tiny(name, hebbian__batch_size=64, readout__batch_size=64)
    outcome = run_trial(settings, dataset(train_images, 257))
    assert min(outcome.result.weight_change) > 0
    correct_images = outcome.history.accuracy[-1] / 100 * 257
    assert correct_images == pytest.approx(round(correct_images))  # So all 257 test images were scored.


def test_unlabelled_images_train_the_network_but_not_the_readout():
    train = Split(split(3).images, np.array([0, 1, UNLABELLED]))
    outcome = run_trial(tiny("softhebb", hebbian__batch_size=1), Dataset("three", CLASSES[:2], train, split(2)))
    assert outcome.encoder.learner.layers[0].norm.num_batches_tracked == 3
    assert outcome.evaluator.train_loader.num_images == 2


@pytest.mark.medium
@pytest.mark.parametrize("name", ["modular-bcm", "hpca-sparse", "softhebb-common"])
def test_the_features_depend_on_neither_the_labels_nor_the_test_split(name):
    data = dataset()
    other_data = replace(data, train=with_reversed_labels(data.train), test=split(9, seed=5))
    features = run_trial(tiny(name), data).encoder.embed(data.test.images)
    other_features = run_trial(tiny(name), other_data).encoder.embed(data.test.images)
    assert torch.equal(features, other_features)


def test_a_learning_rate_of_zero_equals_the_untrained_control():
    """So conditions share their initial weights and their order of images."""
    frozen = run_trial(tiny("softhebb-hpca", hebbian__rate=0))
    control = run_trial(tiny("softhebb-none"))
    assert collect_numbers(frozen) == collect_numbers(control)


def test_the_untrained_control_keeps_its_weights_and_updates_its_statistics():
    encoder, result = learn_encoder(tiny("softhebb-none"), split(60), 0, Runtime())
    assert result.weight_change == [0, 0]
    assert encoder.learner.layers[1].norm.running_mean.all()


@pytest.mark.medium
@pytest.mark.parametrize("epochs", [1, 4])
def test_a_control_skips_only_the_batches_that_batchnorm_forgets(epochs, monkeypatch):
    def train_last_norm():
        settings = tiny("softhebb-none", hebbian__batch_size=1, hebbian__epochs=epochs)
        encoder, _ = learn_encoder(settings, split(260 // epochs), 0, Runtime())
        return encoder.learner.layers[1].norm

    monkeypatch.setattr("hpca_mode.learners.summary.ModelSummary.cpu_chunk_size", 8)
    with_skipping = train_last_norm()
    monkeypatch.setattr(LayerList, "statistics_batches", 10**9)
    without_skipping = train_last_norm()

    assert without_skipping.num_batches_tracked == 260
    assert with_skipping.num_batches_tracked < 260
    torch.testing.assert_close(with_skipping.running_var, without_skipping.running_var, rtol=1e-6, atol=0)


@pytest.mark.medium
def test_backprop_trains_every_type_of_layer_from_the_labels():
    settings = layered(
        {"kind": "conv", "channels": 4},
        {"kind": "local", "channels": 4, "stride": 2},
        {"kind": "dense", "channels": 16},
        {"kind": "population", "channels": 32, "kernel": 1, "grid": 1},
        rule="backprop",
    )
    _, result = learn_encoder(settings, split(60), 0, Runtime())
    _, with_other_labels = learn_encoder(settings, with_reversed_labels(split(60)), 0, Runtime())
    assert settings.supervised
    assert min(result.weight_change) > 1e-3
    assert with_other_labels.matrix_changes != result.matrix_changes


@pytest.mark.medium
@pytest.mark.parametrize("rule", ["hpca-sparse", "trace", "forward-forward"])
def test_a_local_layer_learns_from_sampled_patches(rule):
    settings = layered(
        {"kind": "local", "channels": 4, "stride": 3},
        {"channels": 4},
        rule=rule,
        hebbian__schedule="patches",
        hebbian__batch_size=16,
        patches__steps=3,
    )
    changes = run_trial(settings).result.matrix_changes
    assert min(change.angle for change in changes) > 0.1
    assert [change.length_ratio for change in changes] == pytest.approx([1, 1])


class InterruptingCheckpoint(Checkpoint):
    """A checkpoint that interrupts the trial after every save."""

    def save_if_due(self, get_tensors, metadata):
        super().save_if_due(get_tensors, metadata)
        raise KeyboardInterrupt(self.path.name, metadata)


def check_resumes_exactly(settings, folder, monkeypatch, backend="builtin"):
    """Interrupt a trial after every step, and compare its result with that of an uninterrupted one."""
    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    monkeypatch.setattr("hpca_mode.learners.summary.ModelSummary.cpu_chunk_size", 8)
    interruptions = []
    resumed = None
    while resumed is None:
        assert len(interruptions) < 200, "the trial makes no progress"
        try:
            resumed = run_trial(
                settings, backend=backend, checkpoints=lambda phase: InterruptingCheckpoint(folder / phase)
            )
        except KeyboardInterrupt as interruption:
            interruptions.append(interruption.args)

    expected = run_trial(settings, backend=backend)
    assert collect_numbers(resumed) == collect_numbers(expected)
    assert resumed.result.history.curves.keys() == expected.result.history.curves.keys()
    for name, curve in expected.result.history.curves.items():
        assert list(map(tuple, resumed.result.history.curves[name])) == curve
    assert {phase for phase, metadata in interruptions if "steps" in metadata} == {"hebbian", "readout"}


@pytest.mark.medium
@pytest.mark.parametrize(
    ("name", "backend"),
    [
        ("softhebb", "builtin"),
        ("softhebb-blind", "builtin"),
        ("modular-bcm", "builtin"),
        ("hpca-sparse", "builtin"),
        ("lc-optimizer-switch", "builtin"),
        ("softhebb", "vendor"),
        ("modular-bcm", "vendor"),
    ],
    indirect=["backend"],
)
def test_a_trial_resumes_from_every_checkpoint_exactly(name, backend, tmp_path, monkeypatch):
    sizes = {"hebbian__batch_size": 20, "readout__batch_size": 25, "readout__rate": 1e-5}
    settings = tiny(name, hebbian__epochs=2, readout__epochs=4, readout__patience=1, **sizes)
    check_resumes_exactly(settings, tmp_path, monkeypatch, backend)


@pytest.mark.medium
@pytest.mark.parametrize("rule", ["foldiak", "forward-forward", "trace", "backprop"])
def test_a_checkpoint_holds_the_state_of_the_rule_and_of_the_optimizer(rule, tmp_path, monkeypatch):
    settings = tiny("softhebb", rule=rule, hebbian__epochs=2, hebbian__batch_size=20, network__start="uniform")
    check_resumes_exactly(settings, tmp_path, monkeypatch)
