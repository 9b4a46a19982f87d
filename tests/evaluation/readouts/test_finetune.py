"""The readout `finetune`."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import hpca_mode
from hpca_mode.config.evaluations import EvalSpec
from hpca_mode.data.split import Split
from hpca_mode.evaluation.evaluator import Evaluator
from hpca_mode.evaluation.readouts import finetune
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import learn_encoder
from tests.helpers.evaluation_studies import read_record, run_study
from tests.helpers.samples import dataset, tiny

pytestmark = pytest.mark.medium


class OneUnit(hpca_mode.Learner):
    """Its only unit starts blind to the first pixel, and never learns."""

    def build(self, shape, classes):
        self.register_buffer("weight", torch.tensor([[0.0, 1.0, 0.0, 0.0]]))

    def features(self, images):
        return [images.flatten(1) @ self.weight.T]

    def learn(self, views, labels):
        pass


class Detached(OneUnit):
    def build(self, shape, classes):
        self.lower = nn.Linear(4, 4)
        self.upper = nn.Linear(4, 4)

    def features(self, images):
        hidden = self.lower(images.flatten(1))
        return [hidden, self.upper(hidden.detach())]


def class_in_first_pixel():
    """Return images of 2×2 random pixels, except that the first pixel gives the class."""
    images = np.random.default_rng(0).integers(256, size=(400, 2, 2), dtype=np.uint8)
    labels = np.arange(400) % 2
    images[:, 0, 0] = 255 * labels
    return {"x_train": images[:200], "y_train": labels[:200], "x_test": images[200:], "y_test": labels[200:]}


def run_learner(learner):
    evaluate = {"tuned": {"readout": "finetune", "epochs": 15}, "frozen": {"readout": "ridge"}}
    return run_study(class_in_first_pixel(), evaluate, {"a": {"learner": learner}}, only="a", set={"readout.epochs": 1})


def test_it_finds_a_feature_that_the_frozen_network_lacks():
    table = run_learner(OneUnit).set_index("evaluation")
    assert table.accuracy["frozen"] < 62
    assert table.accuracy["tuned"] == 100
    assert table.rate["tuned"] in finetune.RATES


def test_a_learner_that_detaches_between_its_layers_is_skipped_with_the_reason(capsys):
    table = run_learner(Detached)
    assert set(table.evaluation) == {"protocol", "frozen"}
    assert "fine-tuning was skipped for a, seed 0: no gradient passes" in capsys.readouterr().err


def fine_tune(encoder, data, labels_per_class=5):
    spec = EvalSpec(evaluation="tuned", readout="finetune", epochs=2, labels_per_class=labels_per_class)
    with Evaluator(encoder, data, 0, Runtime()) as evaluator:
        return finetune.fit(evaluator, spec, encoder.settings.readout), evaluator


@pytest.mark.parametrize("name", ["softhebb", "modular-bcm", "hpca-sparse", "lc"])
def test_every_layer_of_the_copy_changes_and_the_trials_own_network_does_not(name):
    data = dataset()
    encoder, _ = learn_encoder(tiny(name), data.train, 0, Runtime())
    before = {key: tensor.clone() for key, tensor in encoder.learner.state_dict().items()}
    classifier, _ = fine_tune(encoder, data)

    torch.testing.assert_close(dict(encoder.learner.state_dict()), before, rtol=0, atol=0)
    tuned = classifier.encoder.learner.state_dict()
    weight_keys = [key for key in before if key.endswith(".weight")]
    assert len(weight_keys) == encoder.summary.depth
    assert not any(torch.equal(tuned[key], before[key]) for key in weight_keys)


def test_neither_the_other_training_images_nor_the_test_images_affect_the_result():
    data = dataset()
    encoder, _ = learn_encoder(tiny("softhebb"), data.train, 0, Runtime())
    classifier, evaluator = fine_tune(encoder, data)

    given_rows = evaluator.train_loader.limit_per_class(5).rows.numpy()
    images = np.random.default_rng(0).integers(256, size=data.train.images.shape, dtype=np.uint8)
    images[given_rows] = data.train.take(given_rows)
    other_data = replace(data, train=Split(images, data.train.labels), test=data.train)
    other, _ = fine_tune(encoder, other_data)
    assert other.rate == classifier.rate
    torch.testing.assert_close(other.encoder.learner.state_dict(), classifier.encoder.learner.state_dict())


def test_a_rule_and_its_control_try_the_same_rates_on_the_same_images(npz, monkeypatch):
    calls = []
    train = finetune.FineTuner.train

    def recorded_train(tuner, labelled, rate):
        calls.append((labelled.digest, len(labelled), rate))
        return train(tuner, labelled, rate)

    monkeypatch.setattr(finetune.FineTuner, "train", recorded_train)
    run_study(npz, {"tuned": {"readout": "finetune", "labels_per_class": 5, "epochs": 1}})
    assert [count for _, count, _ in calls] == [12, 12, 12, 12, 15] * 2
    assert calls[:4] == calls[5:9]
    assert [rate for _, _, rate in calls[:4]] == list(finetune.RATES)


def test_one_label_per_class_leaves_nothing_to_hold_out_and_takes_the_default_rate():
    data = dataset()
    encoder, _ = learn_encoder(tiny("softhebb"), data.train, 0, Runtime())
    classifier, _ = fine_tune(encoder, data, labels_per_class=1)
    assert classifier.rate == 0.01


def test_a_corruption_is_scored_through_the_fine_tuned_network():
    evaluate = {"tuned": {"readout": "finetune", "epochs": 15, "corruption": {"noise": 0}}}
    run_study(class_in_first_pixel(), evaluate, {"a": {"learner": OneUnit}}, only="a", set={"readout.epochs": 1})
    (measurement,) = read_record("a").measurements
    assert measurement.accuracy == measurement.clean == 100


def test_it_fine_tunes_what_either_backend_trained(npz, backend):
    table = run_study(npz, {"tuned": {"readout": "finetune", "epochs": 5}}, backend=backend, only="a")
    assert table.query("evaluation == 'tuned'").accuracy.item() > 80


def test_epochs_without_fine_tuning_are_an_error(npz):
    with pytest.raises(hpca_mode.HpcaError, match="epochs belongs to the readout finetune"):
        run_study(npz, {"tuned": {"readout": "ridge", "epochs": 5}})
