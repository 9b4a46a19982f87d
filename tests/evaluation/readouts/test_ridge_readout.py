"""The ridge readout that a verdict is based on."""

import numpy as np
import pytest
from torch import nn

import hpca_mode
from tests.helpers.evaluation_studies import faint_dataset, faint_stripes, read_record, run_study

pytestmark = pytest.mark.medium

TINY_CLASSES = np.arange(3, 7)


class RawPixels(hpca_mode.Learner):
    """Its features are the pixels, whatever the training data is."""

    def build(self, shape, classes):
        self.unused = nn.Linear(2, 2)

    def features(self, images):
        return [images.flatten(1)]

    def learn(self, views, labels):
        pass


def add_images(data, split, labels, seed):
    images, _ = faint_stripes(len(labels), seed)
    return data | {
        f"x_{split}": np.concatenate([data[f"x_{split}"], images]),
        f"y_{split}": np.concatenate([data[f"y_{split}"], labels]),
    }


def ridge_record(data, folder):
    run_study(data, {}, {"a": {"learner": RawPixels}}, only="a", out=folder, set={"readout.epochs": 1})
    return read_record("a", folder).ridge


def test_classes_without_test_images_are_left_out():
    expected = ridge_record(faint_dataset(), "usual")
    record = ridge_record(add_images(faint_dataset(), "train", TINY_CLASSES.repeat(2), seed=2), "more")
    assert record.unscored_classes == 4
    assert record.penalty == expected.penalty
    assert record.predictions == expected.predictions


def test_tiny_classes_with_test_images_are_fitted_but_do_not_choose_the_penalty():
    data = add_images(faint_dataset(), "train", TINY_CLASSES.repeat(2), seed=2)
    record = ridge_record(add_images(data, "test", TINY_CLASSES, seed=3), "more")
    assert record.unscored_classes == 0
    assert record.penalty == ridge_record(faint_dataset(), "usual").penalty
