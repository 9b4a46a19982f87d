"""Ridge's penalty for a supervised condition, and the labels that such a condition may see."""

import math

import pytest
import torch
from torch.nn.functional import one_hot

import hpca_mode
from tests.helpers.evaluation_studies import faint_dataset, read_record, run_study

pytestmark = pytest.mark.medium

#: The condition's name and the labels, for each step of a Memoriser. The copy that chooses the penalty has no name.
SEEN_LABELS = []


class Memoriser(hpca_mode.Learner):
    """Its features are the pixels, followed by the one-hot label if it was trained on that very image."""

    supervised = True

    def build(self, shape, classes):
        self.register_buffer("images", torch.zeros(90, math.prod(shape)))
        self.register_buffer("labels", torch.zeros(90, 7))

    def features(self, images):
        is_known = torch.cdist(images.flatten(1), self.images, p=1) < 1e-3
        return [torch.cat([images.flatten(1), is_known.float() @ self.labels], 1)]

    def learn(self, views, labels):
        SEEN_LABELS.append((self.trial.condition, labels))
        self.images[: len(labels)] = views[0].flatten(1)
        self.labels[: len(labels)] = one_hot(labels, 7).float()


MEMORISER = {"learner": Memoriser, "hebbian.batch_size": 90, "readout.epochs": 1}


def test_the_penalty_is_not_chosen_on_labels_that_the_learner_has_fitted():
    run_study(faint_dataset(), {"x": {"readout": "ridge"}}, {"a": MEMORISER}, only="a", set={})
    record = read_record("a")
    # On the images that it was trained on, the smallest penalties would be almost perfect.
    assert record.ridge.penalty >= 0.3
    assert record.measurements[0].penalty >= 0.3


def test_neither_the_learner_nor_its_copy_sees_more_labels_than_the_readout_gets():
    SEEN_LABELS.clear()
    run_study(faint_dataset(), {}, {"a": MEMORISER | {"readout.labels_per_class": 2}}, only="a", set={})
    (own_labels,) = [labels for condition, labels in SEEN_LABELS if condition == "a"]
    assert own_labels.bincount().tolist() == [2, 2, 2]
    assert max(len(labels) for _, labels in SEEN_LABELS) == 6


def test_supervised_conditions_with_different_label_counts_are_trained_separately():
    backprop = {"rule": "backprop", "hebbian.epochs": 1}
    conditions = {"a": backprop | {"readout.labels_per_class": 2}, "b": backprop | {"readout.labels_per_class": 5}}
    run_study(faint_dataset(), {}, conditions, only=["a", "b"])
    assert read_record("a").counts["images_seen"] == 6
    assert read_record("b").counts["images_seen"] == 15
