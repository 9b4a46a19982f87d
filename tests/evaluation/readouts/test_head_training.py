"""The training loop of a condition's own readout."""

import pytest
import torch
from torch.nn.functional import cross_entropy
from torch.optim.optimizer import register_optimizer_step_pre_hook

from hpca_mode.config.settings import ReadoutSettings
from hpca_mode.data.loader import ImageLoader
from hpca_mode.evaluation.readouts.head import ReadoutHead
from hpca_mode.evaluation.readouts.head_training import train_batch
from hpca_mode.fastpaths.rows import LazyRows
from hpca_mode.training.checkpoint import Checkpoint
from tests.helpers.samples import dataset, randn, tiny
from tests.helpers.trials import run_trial

NO_DROPOUT = {"readout__dropout": 0, "readout__input_dropout": 0}


def linear_readout_settings(**changes):
    return tiny("lc", readout__hidden=0, readout__batch_size=50, readout__drop_last=False, **changes)


def trained_weight(settings, **options):
    return run_trial(settings, **options).head.output.weight


def split_batches_into_parts(monkeypatch):
    """Treat every batch of over 16 images as memory-bound, so that it is processed 16 images at a time."""
    monkeypatch.setattr("hpca_mode.evaluation.readouts.head._MIN_MEMORY_BOUND_VALUES", 1)
    monkeypatch.setattr("hpca_mode.evaluation.readouts.head.CPU_CHUNK_SIZE", 16)
    monkeypatch.setattr("hpca_mode.evaluation.readouts.head_training.CPU_CHUNK_SIZE", 16)


@pytest.mark.parametrize("smoothing", [0, 0.3])
@pytest.mark.parametrize("part_size", [60, 16])
def test_the_gradient_is_that_of_the_cross_entropy(smoothing, part_size):
    features = randn(60, 20).float()
    items = torch.arange(60)
    labels = items % 3
    head = ReadoutHead(ReadoutSettings(smoothing=smoothing), num_features=20, num_classes=3, seed=0)
    loss = cross_entropy(head(features), labels, label_smoothing=smoothing)
    (expected,) = torch.autograd.grad(loss, head.output.weight)
    optimizer = torch.optim.SGD(head.parameters(), lr=0)
    train_batch(head, optimizer, lambda part: LazyRows(features[part]), items, labels, torch.empty(60, 3), part_size)
    torch.testing.assert_close(head.output.weight.grad, expected)


@pytest.mark.medium
@pytest.mark.parametrize(("schedule", "expected"), [("smooth", [6, 5, 4, 3, 2, 1]), ("linear", [6, 6, 6, 3, 3, 3])])
def test_the_learning_rate_of_each_step(schedule, expected):
    settings = tiny("softhebb", readout__schedule=schedule, readout__batch_size=20, readout__epochs=2, readout__rate=6)
    rates = []
    with register_optimizer_step_pre_hook(lambda optimizer, *_: rates.append(optimizer.param_groups[0]["lr"])):
        run_trial(settings)
    assert rates == pytest.approx(expected)


@pytest.mark.medium
def test_a_batch_in_parts_learns_the_same_as_a_whole_batch(monkeypatch):
    settings = linear_readout_settings(**NO_DROPOUT)
    expected = trained_weight(settings)
    part_sizes = set()
    apply_output_layer = ReadoutHead.apply_output_layer

    def record_size(head, rows):
        part_sizes.add(rows.shape[0])
        return apply_output_layer(head, rows)

    split_batches_into_parts(monkeypatch)
    monkeypatch.setattr(ReadoutHead, "apply_output_layer", record_size)
    torch.testing.assert_close(trained_weight(settings), expected, rtol=1e-4, atol=1e-5)
    assert {16, 2} <= part_sizes
    assert 50 not in part_sizes


@pytest.mark.medium
@pytest.mark.parametrize("key", ["readout__dropout", "readout__input_dropout"])
def test_a_batch_in_parts_still_gets_dropout(key, monkeypatch):
    split_batches_into_parts(monkeypatch)
    with_dropout = trained_weight(linear_readout_settings(**(NO_DROPOUT | {key: 0.3})))
    without_dropout = trained_weight(linear_readout_settings(**NO_DROPOUT))
    assert not torch.allclose(with_dropout, without_dropout)


@pytest.mark.medium
def test_keeping_preprocessed_images_saves_loads_and_changes_no_weight(monkeypatch):
    batch_sizes = []
    load = ImageLoader.load

    def record_load(loader, items, *arguments, **options):
        batch_sizes.append(len(items))
        return load(loader, items, *arguments, **options)

    split_batches_into_parts(monkeypatch)
    monkeypatch.setattr(ImageLoader, "load", record_load)
    settings = linear_readout_settings(readout__input_dropout=0.3, readout__epochs=3)
    weight_when_kept = trained_weight(settings)
    loads_when_kept = sum(batch_sizes)
    batch_sizes.clear()
    weight_without_memory = trained_weight(settings, feature_bytes=0)

    assert torch.equal(weight_when_kept, weight_without_memory)
    images_per_epoch = 4 * len(dataset().train)  # The augmentation has four fixed views.
    assert sum(batch_sizes) - loads_when_kept == 2 * images_per_epoch


@pytest.mark.medium
def test_a_readout_in_parts_resumes_exactly(tmp_path, monkeypatch):
    split_batches_into_parts(monkeypatch)
    monkeypatch.setattr("hpca_mode.training.checkpoint.INTERVAL", 0)
    one_epoch = linear_readout_settings(readout__input_dropout=0.3, readout__epochs=1)
    three_epochs = linear_readout_settings(readout__input_dropout=0.3, readout__epochs=3)

    def make_checkpoint(phase):
        return Checkpoint(tmp_path / phase)

    interrupted = trained_weight(one_epoch, checkpoints=make_checkpoint)
    resumed = trained_weight(three_epochs, checkpoints=make_checkpoint)
    assert not torch.equal(resumed, interrupted)
    assert torch.equal(resumed, trained_weight(three_epochs))


def test_a_readout_that_starts_from_zero_ignores_a_feature_that_training_never_showed():
    features = randn(8, 5).float() * torch.tensor([1, 1, 1, 1, 0])
    labels = torch.arange(8) % 2
    head = ReadoutHead(ReadoutSettings(start="zero", dropout=0), num_features=5, num_classes=2, seed=0)
    optimizer = torch.optim.Adam(head.parameters(), 0.1)
    train_batch(head, optimizer, lambda items: LazyRows(features), torch.arange(8), labels, torch.empty(8, 2), 8)
    assert head.output.weight[:, :4].all()
    assert not head.output.weight[:, 4].any()
