"""What a whole run does with a learner: its verdict, its `trial`, its own classifier, and its mistakes."""

import inspect
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import hpca_mode
from hpca_mode import HpcaError, Learner, check_rule, load_model
from hpca_mode.learners.learner import Trial
from hpca_mode.runs.folder import RunFolder
from tests.helpers import zoo
from tests.helpers.samples import stripes

OUT = RunFolder(Path("out"))
#: Learners add to it as they go. A run takes their classes as they are, so it is this very list.
SEEN = []


def arrays(train=60, test=30):
    (x_train, y_train), (x_test, y_test) = stripes(train, side=8), stripes(test, seed=1, side=8)
    return {"x_train": x_train, "y_train": y_train, "x_test": x_test, "y_test": y_test}


def run(learner, data=None, seeds=1, only=(), **settings):
    SEEN.clear()
    condition = {"learner": learner, "hebbian": {"epochs": 2, "batch_size": 25}, "readout.epochs": 1} | settings
    study = {"conditions": {"a": condition}}
    return hpca_mode.run(study, data=data or arrays(), seeds=seeds, only=only, out="out", keep_models=True)


def test_the_public_surface_is_small():
    own = {name for name in dir(Learner) if not name.startswith("_")} - set(dir(nn.Module))
    assert own == {"build", "features", "learn", "supervised", "views", "stochastic", "trial"}


class Idle(zoo.BatchNorm):
    def learn(self, views, labels):
        pass


class Shrinking(zoo.BatchNorm):
    def learn(self, views, labels):
        self.features(views[0])
        for parameter in self.parameters():
            parameter.data *= 0.9999


class FrozenBackbone(zoo.BatchNorm):
    def make(self, shape, classes):
        super().make(shape, classes)
        self.blocks.requires_grad_(False)


@pytest.mark.parametrize("learner", [Idle, Shrinking, FrozenBackbone])
def test_a_learner_whose_features_learn_nothing_ties_exactly(learner):
    (verdict,) = run(learner, seeds=2).attrs["verdicts"]
    assert (verdict["verdict"], verdict["gain"]) == ("no-gain", 0)
    assert "ties in every seed" in verdict["reason"]


class Counting(zoo.Convolutional):
    def learn(self, views, labels):
        SEEN.append(self.trial)
        super().learn(views, labels)


def test_the_trial_names_the_condition_and_counts_the_steps():
    run(Counting, only=["a", "a-none", "a-matched", "a-blind"])
    names = {None: "a", "none": "a-none", "matched": "a-matched", "blind": "a-blind"}
    wanted = [Trial(name, 0, control, steps=6) for control, name in names.items()]
    assert {trial for trial in SEEN if trial.condition} == set(wanted)
    assert [SEEN.count(trial) for trial in wanted] == [6] * 4


class Blindfolded(zoo.Convolutional):
    def learn(self, views, labels):
        SEEN.append((self.trial.condition, views[0], labels))
        super().learn(views, labels)


def test_the_blind_twin_gets_shuffled_labels_and_noise_within_the_pixels_range():
    run(Blindfolded, only="a-blind")
    first = next(number for number, (condition, *_) in enumerate(SEEN) if condition)
    (_, noise, shuffled), (_, images, labels) = SEEN[first - 1 : first + 1]
    assert not torch.equal(shuffled, labels)
    assert torch.equal(shuffled.bincount(), labels.bincount())
    assert noise.min() >= 0 and noise.max() <= 1
    assert float(noise.std()) == pytest.approx(float(images.std()), rel=0.1)
    assert abs(np.corrcoef(noise[..., 1:].flatten(), noise[..., :-1].flatten())[0, 1]) < 0.1


class AlwaysOne(zoo.Convolutional):
    def predict(self, images):
        return torch.tensor([0.0, 1.0, 0.0]).expand(len(images), -1)


def test_predict_is_reported_as_the_evaluation_own():
    table = run(AlwaysOne, only="a")
    assert table[table.evaluation == "own"].accuracy.tolist() == [pytest.approx(100 / 3)]
    assert ",own," in Path("out/measurements.csv").read_text()


def test_a_stochastic_learners_model_repeats_its_recorded_score():
    run(zoo.Poisson, seeds=2, only="a")
    data = arrays()
    model = load_model(OUT.model_path("a", 1))
    accuracy = 100 * np.mean(model.predict(data["x_test"]) == data["y_test"])
    assert accuracy == pytest.approx(OUT.record("a", 1).accuracy)
    twice = model.embed(np.stack([data["x_test"][0]] * 2))
    assert not np.array_equal(twice[0], twice[1])


def test_the_verdict_reads_the_layer_below_the_class_scores():
    (verdict,) = run(zoo.Settling, seeds=2).attrs["verdicts"]
    assert verdict["layer"] == 1
    assert OUT.record("a-matched", 0).ridge.layer == 1


class Uncountable(zoo.Convolutional):
    def features(self, images):
        assert not torch.utils._python_dispatch.is_in_torch_dispatch_mode()
        return super().features(images)


def test_if_counting_fails_only_the_counts_are_missing():
    run(Uncountable, only="a")
    counts = OUT.record("a", 0).counts
    assert counts["images_seen"] == 120
    assert not {"image_operations", "learning_operations"} & counts.keys()


def test_the_operations_of_a_step_are_counted_on_a_copy():
    run(zoo.Oja, only="a")
    counts = OUT.record("a", 0).counts
    assert counts["image_operations"] == 2 * 6 * 192
    assert counts["learning_operations"] == 120 * 3 * counts["image_operations"]


class HasSynapsesOfItsOwn(zoo.Convolutional):
    def make(self, shape, classes):
        super().make(shape, classes)
        self.synapses = self.blocks

    def features(self, images):
        return [self.synapses[0](images)]


def test_an_attribute_may_be_called_synapses():
    check_rule(HasSynapsesOfItsOwn)


class Broken(zoo.Convolutional):
    def step(self, images, labels):
        self.head(images)


def test_an_error_names_its_file_and_line():
    line = inspect.getsourcelines(Broken.step)[1] + 1
    with pytest.raises(HpcaError, match=rf"in `learn`.*\(test_learner_runs.py, line {line}\)"):
        run(Broken, only="a")


class ChannelsLast(zoo.Convolutional):
    def features(self, images):
        first, second = super().features(images)
        return [first.permute(0, 2, 3, 1), second]


class OverwrittenByRelu(zoo.Convolutional):
    def features(self, images):
        first = self.blocks[0](images)
        return [first, self.blocks[1](nn.ReLU(inplace=True)(first))]


class OverwrittenByResidual(zoo.Convolutional):
    def features(self, images):
        first = second = self.blocks[0][0](images)
        second += self.blocks[1](first.clone())
        return [first, second]


class ListsACopy(zoo.Convolutional):
    def synapses(self):
        return {"first": self.blocks[0][0].weight.clone()}


class PredictsLabels(zoo.Convolutional):
    def predict(self, images):
        return torch.zeros(len(images), dtype=torch.long)


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        (ChannelsLast, "layer 1 .* channels last"),
        (OverwrittenByRelu, "layer 1 .* overwritten by a later in-place"),
        (OverwrittenByResidual, "layer 1 .* overwritten by a later in-place"),
        (ListsACopy, "first .* is a copy"),
        (PredictsLabels, "class scores"),
    ],
)
def test_what_would_be_misread_is_named_before_the_run(learner, message):
    with pytest.raises(HpcaError, match=message):
        run(learner)
    assert not OUT.begun


@pytest.mark.parametrize("frozen", [False, True])
def test_a_global_model_may_be_wrapped_only_if_it_does_not_learn(frozen):
    model = nn.Conv2d(3, zoo.WIDTH, 3, padding=1).requires_grad_(not frozen)
    weight = model.weight.detach().clone()

    class Wrapping(zoo.Convolutional):
        def convolution(self, inputs):
            return model if inputs == 3 else super().convolution(inputs)

    with nullcontext() if frozen else pytest.raises(HpcaError, match=r"shares the tensor blocks\.0\.0\.weight"):
        run(Wrapping)
    assert torch.equal(model.weight, weight)


class FailsWhenReset(zoo.Convolutional):
    def learn(self, views, labels):
        assert self.trial.control != "matched"
        super().learn(views, labels)


def test_the_check_runs_the_controls_too():
    with pytest.raises(HpcaError, match=r"in its matched control, .* raised AssertionError"):
        check_rule(FailsWhenReset)


@pytest.mark.parametrize("name", ["LazyHead", "Compiled", "SpikingState", "Settling", "Poisson", "Scaled"])
def test_the_check_passes_awkward_modules(name):
    check_rule(zoo.ZOO[name])
