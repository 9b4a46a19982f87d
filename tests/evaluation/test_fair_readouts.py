"""What the verdict's ridge and tuning may and may not be steered by."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.functional import one_hot

import hpca_mode
from hpca_mode.runs.folder import RunFolder
from tests.helpers.samples import stripes

SEEN = []


def faint(count, seed):
    """Stripes under so much noise that ridge needs a large penalty."""
    images, labels = stripes(count, seed, side=8)
    noise = np.random.RandomState(seed).normal(0, 70, images.shape)
    return (128 + 0.3 * (images - 128.0) + noise).clip(0, 255).astype(np.uint8), labels


def arrays(train=90, test=60):
    (x_train, y_train), (x_test, y_test) = faint(train, 0), faint(test, 1)
    return {"x_train": x_train, "y_train": y_train, "x_test": x_test, "y_test": y_test}


def run(conditions, data, out="out", **more):
    small = {"readout.epochs": 1, "network.channels": [4, 6]} if "learner" not in conditions["a"] else {}
    study = {"conditions": conditions, "settings": small} | more.pop("study", {})
    hpca_mode.run(study, data=data, out=out, backend="builtin", **{"seeds": 1} | more)
    return RunFolder(Path(out))


class Memoriser(hpca_mode.Learner):
    """Beside the pixels, it gives each image that it has learned from its label, and any other image nothing."""

    supervised = True

    def build(self, shape, classes):
        self.register_buffer("images", torch.zeros(90, shape[0] * shape[1] * shape[2]))
        self.register_buffer("labels", torch.zeros(90, 7))

    def features(self, images):
        is_known = torch.cdist(images.flatten(1), self.images, p=1) < 1e-3
        return [torch.cat([images.flatten(1), is_known.float() @ self.labels], 1)]

    def learn(self, views, labels):
        SEEN.append((self.trial.condition, labels))
        self.images[: len(labels)] = views[0].flatten(1)
        self.labels[: len(labels)] = one_hot(labels, 7).float()


MEMORISER = {"learner": Memoriser, "hebbian.batch_size": 90, "readout.epochs": 1}


def test_a_supervised_learners_penalty_is_not_chosen_on_labels_that_it_has_fitted():
    folder = run({"a": MEMORISER}, arrays(), only="a", study={"evaluate": {"r": {"readout": "ridge"}}})
    record = folder.record("a", 0)
    # On the images that it learned from, the smallest penalties are all but perfect.
    assert record.ridge.penalty >= 0.3
    assert record.measurements[0].penalty >= 0.3


def test_a_supervised_learner_sees_only_the_labels_that_its_row_states():
    SEEN.clear()
    run({"a": MEMORISER | {"readout.labels_per_class": 2}}, arrays(), only="a")
    (labels,) = [labels for condition, labels in SEEN if condition]
    assert labels.bincount().tolist() == [2, 2, 2]
    assert max(len(labels) for *_, labels in SEEN) == 6


def test_supervised_conditions_with_other_label_counts_share_no_features():
    few = {"rule": "backprop", "hebbian.epochs": 1, "readout.labels_per_class": 2}
    conditions = {"a": few, "b": few | {"readout.labels_per_class": 5}}
    folder = run(conditions, arrays(), only=["a", "b"])
    assert [folder.record(name, 0).counts["images_seen"] for name in "ab"] == [6, 15]


def with_tiny_classes(data, scored):
    extra, _ = faint(8, 2)
    labels = 3 + np.arange(8) // 2
    data = data | {"x_train": np.concatenate([data["x_train"], extra]), "y_train": np.r_[data["y_train"], labels]}
    if scored:
        data |= {"x_test": np.concatenate([data["x_test"], faint(4, 3)[0]]), "y_test": np.r_[data["y_test"], 3:7]}
    return data


@pytest.mark.parametrize("scored", [False, True])
def test_tiny_classes_do_not_steer_ridge(scored):
    untrained = {"a": {"learner": Memoriser, "hebbian.batch_size": 50, "readout.epochs": 1}}
    usual = run(untrained, arrays(), only="a-none").record("a-none", 0).ridge
    found = run(untrained, with_tiny_classes(arrays(), scored), "more", only="a-none").record("a-none", 0).ridge
    assert found.penalty == usual.penalty
    assert found.unscored_classes == (0 if scored else 4)
    assert scored or found.predictions == usual.predictions


def test_tuning_maximises_the_balanced_accuracy_of_ridge():
    images, labels = stripes(300, side=8)
    data = {"x_train": images, "y_train": ((labels == 2) & (np.arange(300) < 150)).astype(int)}
    condition = {"rule": "none"}
    tune = {"trials": 2, "conditions": {"a": {"network.power": [1, 3]}}}
    folder = run({"a": condition}, data, study={"tune": tune})
    tuned = folder.manifest().tuning["a"]
    scores = {
        record.condition[-1]: record.ridge.balanced_accuracy for record in RunFolder(Path("out/tuning")).records()
    }
    assert tuned.objective == "ridge"
    assert [trial.accuracy for trial in tuned.trials] == [scores["0"], scores["1"]]
    assert all(trial.accuracy != trial.protocol_accuracy for trial in tuned.trials)
    assert tuned.best.accuracy == max(scores.values())


@pytest.mark.parametrize("whitening", [{"network.whiten": True}, {"preprocessing": "zca"}, {"rule": "hpca-sparse"}])
def test_a_rule_that_whitens_also_meets_the_network_without_whitening(whitening):
    conditions = run({"a": {"rule": "oja"} | whitening}, arrays()).manifest().conditions
    assert list(conditions) == ["a", "a-matched", "a-plain"]
    assert conditions["a-matched"].settings.whitens
    assert not conditions["a-plain"].settings.whitens
    assert not conditions["a-plain"].settings.plastic


def test_a_tuned_rule_gets_a_plain_control_only_if_it_chose_to_whiten():
    spaces = {"a": {"network.whiten": [False]}, "b": {"network.whiten": [True]}}
    rules = {"a": {"rule": "oja"}, "b": {"rule": "oja"}}
    conditions = run(rules, arrays(), study={"tune": {"trials": 1, "conditions": spaces}}).manifest().conditions
    assert [name for name in conditions if name.endswith("-plain")] == ["b-plain"]
