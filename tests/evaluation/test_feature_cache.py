"""The features that readouts train on: how often they are computed, and where they are stored."""

import pytest
import torch

from hpca_mode.evaluation.evaluator import Evaluator
from hpca_mode.evaluation.feature_stores import DiskStore, StoreAllocator
from hpca_mode.training.checkpoint import Checkpoint
from hpca_mode.training.encoder import Encoder
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import learn_encoder
from tests.helpers.evaluation_studies import run_study
from tests.helpers.samples import dataset, tiny
from tests.helpers.trials import collect_numbers, run_trial

pytestmark = pytest.mark.medium


def train_readout(encoder, data):
    with Evaluator(encoder, data, 0, Runtime()) as evaluator:
        evaluator.fit_head(encoder.settings.readout, Checkpoint())


def test_training_a_readout_leaves_the_network_unchanged(backend):
    data = dataset()
    encoder, _ = learn_encoder(tiny("modular-bcm"), data.train, 0, Runtime(backend))
    before = {name: tensor.clone() for name, tensor in encoder.learner.model_state().items()}
    train_readout(encoder, data)
    torch.testing.assert_close(dict(encoder.learner.model_state()), before, rtol=0, atol=0)


# The readout has three epochs, and a random augmentation needs new features in each.
@pytest.mark.parametrize(
    ("augmentation", "passes"), [("none", 1), ("flip", 2), ("fourfold", 4), ("crop-flip", 3), ("noise", 3)]
)
def test_features_are_computed_once_for_each_fixed_view(augmentation, passes, monkeypatch):
    data = dataset()
    encoder, _ = learn_encoder(tiny("softhebb", augmentation=augmentation), data.train, 0, Runtime())
    extract = encoder.make_multi_extractor([None])
    batch_sizes = []

    def extract_and_count(images):
        batch_sizes.append(len(images))
        return extract(images)

    monkeypatch.setattr(Encoder, "make_multi_extractor", lambda self, pooled_layers, compact=False: extract_and_count)
    train_readout(encoder, data)
    assert sum(batch_sizes) == passes * len(data.train) + len(data.test)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_features_on_disk_give_the_same_numbers_and_leave_no_file(precision, tmp_path):
    settings = tiny("softhebb", augmentation="flip")
    on_disk = run_trial(settings, precision=precision, feature_bytes=0, scratch=tmp_path)
    in_memory = run_trial(settings, precision=precision)

    assert isinstance(on_disk.evaluator.features.labelled(None, None).store(None), DiskStore)
    assert collect_numbers(on_disk) == collect_numbers(in_memory)
    assert list(tmp_path.iterdir()) == []


def test_all_evaluations_share_one_pass_over_the_training_images_and_one_over_the_test_images(npz, monkeypatch):
    pass_sizes = []
    compute = StoreAllocator.compute

    def record_pass(allocator, extract, loader, widths, batch_size):
        pass_sizes.append(loader.num_images)
        return compute(allocator, extract, loader, widths, batch_size)

    monkeypatch.setattr(StoreAllocator, "compute", record_pass)
    evaluate = {
        "a": {"readout": "ridge", "layer": [1, 2]},
        "b": {"readout": "knn", "layer": [1, 2]},
        "c": {"layer": 1},
    }
    run_study(npz, evaluate, only="a")
    assert pass_sizes == [60, 30]
