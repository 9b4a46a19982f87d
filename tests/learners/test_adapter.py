"""How a run calls a learner's methods, counts their cost, and reports their errors."""

import inspect
import json
from pathlib import Path

import numpy as np
import pytest
import torch

from hpca_mode import HpcaError, check_rule, load_model
from tests.helpers import zoo
from tests.helpers.learner_runs import RUN_FOLDER, make_settings, run_learner, small_arrays, train_network


@pytest.mark.medium
@pytest.mark.usefixtures("mine_py")
def test_learn_gets_the_batch_and_then_independent_views_of_it():
    settings = make_settings({"learner": "mine.py:ThreeViews", "hebbian.views": "noise", "noise_sd": 0.5})
    images, second_view, third_view = train_network(settings).module.seen
    assert images.min() >= 0
    assert images.max() <= 1
    noises = [(view - images).flatten() for view in (second_view, third_view)]
    assert [float(noise.std()) for noise in noises] == pytest.approx([0.5, 0.5], rel=0.05)
    assert abs(np.corrcoef(noises)[0, 1]) < 0.05


class PredictsClassOne(zoo.Convolutional):
    def predict(self, images):
        return torch.tensor([0.0, 1.0, 0.0]).expand(len(images), -1)


@pytest.mark.medium
def test_predict_is_reported_as_the_evaluation_own():
    table = run_learner(PredictsClassOne, only="a")
    assert table[table.evaluation == "own"].accuracy.tolist() == [pytest.approx(100 / 3)]
    assert ",own," in Path("out/measurements.csv").read_text()


class PredictsLabels(zoo.Convolutional):
    def predict(self, images):
        return torch.zeros(len(images), dtype=torch.long)


def test_predict_must_return_class_scores():
    with pytest.raises(HpcaError, match="class scores"):
        run_learner(PredictsLabels)
    assert not RUN_FOLDER.exists


@pytest.mark.medium
def test_a_stochastic_learners_model_repeats_its_recorded_accuracy():
    run_learner(zoo.Poisson, seeds=2, only="a")
    data = small_arrays()
    model = load_model(RUN_FOLDER.model_path("a", 1))
    accuracy = 100 * np.mean(model.predict(data["x_test"]) == data["y_test"])
    assert accuracy == pytest.approx(RUN_FOLDER.read_record("a", 1).accuracy)


@pytest.mark.medium
def test_a_stochastic_learner_draws_anew_for_each_image():
    run_learner(zoo.Poisson, only="a")
    image = small_arrays()["x_test"][0]
    first, second = load_model(RUN_FOLDER.model_path("a", 0)).embed(np.stack([image, image]))
    assert not np.array_equal(first, second)


@pytest.mark.medium
def test_the_verdict_reads_the_layer_below_the_class_scores():
    (verdict,) = run_learner(zoo.Settling, seeds=2).attrs["verdicts"]
    assert verdict["layer"] == 1
    assert RUN_FOLDER.read_record("a-matched", 0).ridge.layer == 1


@pytest.mark.medium
def test_the_operations_of_a_step_are_counted():
    run_learner(zoo.Oja, only="a")
    counts = RUN_FOLDER.read_record("a", 0).counts
    assert counts["image_operations"] == 2 * 6 * 192  # There are 6 units with 192 inputs.
    assert counts["learning_operations"] == 120 * 3 * counts["image_operations"]  # A step has three such products.


class Uncountable(zoo.Convolutional):
    def features(self, images):
        assert not torch.utils._python_dispatch.is_in_torch_dispatch_mode()
        return super().features(images)


@pytest.mark.medium
def test_if_counting_fails_only_the_counts_are_missing():
    run_learner(Uncountable, only="a")
    counts = RUN_FOLDER.read_record("a", 0).counts
    assert counts["images_seen"] == 120
    assert "image_operations" not in counts
    assert "learning_operations" not in counts


class HasAttributeCalledSynapses(zoo.Convolutional):
    def make_modules(self, shape, classes):
        super().make_modules(shape, classes)
        self.synapses = self.blocks

    def features(self, images):
        return [self.synapses[0](images)]


@pytest.mark.medium
def test_an_attribute_may_be_called_synapses():
    check_rule(HasAttributeCalledSynapses)


class FailsInLearn(zoo.Convolutional):
    def step(self, images, labels):
        self.head(images)


@pytest.mark.medium
def test_an_error_names_its_file_and_line():
    _, definition_line = inspect.getsourcelines(FailsInLearn.step)
    with pytest.raises(HpcaError, match=rf"in `learn`.*\(test_adapter.py, line {definition_line + 1}\)"):
        run_learner(FailsInLearn, only="a")


@pytest.mark.medium
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("RandomFeatures", "random in eval mode"),
        ("BatchDependentFeatures", "depend on the other images in its batch"),
        ("UnsavedAttribute", "parameter or buffer"),
        ("Exploding", "the weights weight are not finite after step 2"),
        ("Broken", "raised KeyError in `learn`"),
    ],
)
def test_a_failed_trial_records_the_cause(name, message, run_mine):
    assert run_mine(name, "--only=a", "--seeds=1").status == 1
    assert message in json.loads(RUN_FOLDER.record_path("a", 0).read_text())["error"]
