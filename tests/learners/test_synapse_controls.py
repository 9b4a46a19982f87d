"""The three controls of a learner. test_learner_invariants.py checks their exact ties over many more modules."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from hpca_mode import HpcaError, check_rule
from hpca_mode.learners.weight_change import kernel_lengths, measure_change
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import Trainer
from tests.helpers import zoo
from tests.helpers.learner_runs import EXACTLY, make_settings, run_learner, train_network
from tests.helpers.samples import split

pytestmark = pytest.mark.usefixtures("mine_py")


def has_running_means(network):
    means = [tensor for name, tensor in network.model_state().items() if name.endswith("running_mean")]
    return bool(means) and all(mean.any() for mean in means)


@pytest.mark.medium
@pytest.mark.parametrize("name", ["Greedy", "Hebbian"])
def test_the_untrained_control_keeps_the_initial_weights_and_takes_real_statistics(name):
    settings = make_settings({"learner": f"mine.py:{name}"})
    initial = Runtime().build(settings, (3, 12, 12), 0, classes=3)
    untrained = train_network(settings.as_control("none"))
    assert_close(untrained.weight_matrices(), initial.weight_matrices(), **EXACTLY)
    assert has_running_means(untrained)


@pytest.mark.medium
@pytest.mark.parametrize("name", ["Greedy", "Hebbian"])
def test_the_matched_control_has_the_initial_directions_and_the_learned_lengths(name):
    settings = make_settings({"learner": f"mine.py:{name}"})
    initial = Runtime().build(settings, (3, 12, 12), 0, classes=3)
    trained = train_network(settings)
    trainer = Trainer(settings.as_control("matched"), split(60), 0, Runtime())
    trainer.run(matched_lengths=trained.unit_lengths())
    matched = trainer.encoder.learner

    layers = zip(initial.weight_matrices(), trained.weight_matrices(), matched.weight_matrices(), strict=True)
    for initial_weight, trained_weight, matched_weight in layers:
        assert measure_change(initial_weight, trained_weight).angle > 1e-3
        assert measure_change(initial_weight, matched_weight).angle < 1e-3
        assert_close(kernel_lengths(matched_weight), kernel_lengths(trained_weight))
    assert has_running_means(matched)


@pytest.mark.medium
def test_a_learner_that_ignores_its_images_equals_its_blind_control():
    settings = make_settings({"learner": "mine.py:IgnoresImages"})
    blind = train_network(settings.as_control("blind"))
    assert_close(blind.model_state(), train_network(settings).model_state(), **EXACTLY)


@pytest.mark.medium
def test_a_learner_that_reads_its_images_differs_from_its_blind_control():
    settings = make_settings({"learner": "mine.py:Hebbian"})
    trained_weight = train_network(settings).model_state()["layer.weight"]
    blind_weight = train_network(settings.as_control("blind")).model_state()["layer.weight"]
    assert not torch.allclose(trained_weight, blind_weight, atol=1e-3)


@pytest.mark.medium
def test_the_blind_twin_gets_shuffled_labels_and_noise_within_the_pixels_range():
    calls = []

    class RecordsBatches(zoo.Convolutional):
        def learn(self, views, labels):
            calls.append((self.trial.condition, views[0], labels))
            super().learn(views, labels)

    run_learner(RecordsBatches, only="a-blind")
    # The twin has no condition, and takes each step just before the control does.
    first_step = [condition for condition, _, _ in calls].index("a-blind")
    _, noise, shuffled_labels = calls[first_step - 1]
    _, images, labels = calls[first_step]

    assert not torch.equal(shuffled_labels, labels)
    assert torch.equal(shuffled_labels.bincount(), labels.bincount())
    assert noise.min() >= 0
    assert noise.max() <= 1
    assert float(noise.std()) == pytest.approx(float(images.std()), rel=0.1)
    neighbour_correlation = np.corrcoef(noise[..., 1:].flatten(), noise[..., :-1].flatten())[0, 1]
    assert abs(neighbour_correlation) < 0.1


class Idle(zoo.BatchNorm):
    def learn(self, views, labels):
        pass


class Shrinking(zoo.BatchNorm):
    def learn(self, views, labels):
        self.features(views[0])
        for parameter in self.parameters():
            parameter.data *= 0.9999


class FrozenBackbone(zoo.BatchNorm):
    def make_modules(self, shape, classes):
        super().make_modules(shape, classes)
        self.blocks.requires_grad_(False)


@pytest.mark.medium
@pytest.mark.parametrize("learner_class", [Idle, Shrinking, FrozenBackbone])
def test_a_learner_whose_features_learn_nothing_gets_a_gain_of_exactly_zero(learner_class):
    (verdict,) = run_learner(learner_class, seeds=2).attrs["verdicts"]
    assert verdict["verdict"] == "no-gain"
    assert verdict["gain"] == 0
    assert "in every seed" in verdict["reason"]


class FailsInMatchedControl(zoo.Convolutional):
    def learn(self, views, labels):
        assert self.trial.control != "matched"
        super().learn(views, labels)


@pytest.mark.medium
def test_the_check_runs_the_controls_too():
    with pytest.raises(HpcaError, match=r"in its matched control, .* raised AssertionError"):
        check_rule(FailsInMatchedControl)
