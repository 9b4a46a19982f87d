"""Accuracy and recall."""

import torch

from hpca_mode.evaluation.accuracy import per_class_recall


def test_recall_is_a_rounded_percentage_and_is_none_for_a_class_without_images():
    labels = torch.tensor([0, 0, 0, 2])
    is_correct = torch.tensor([True, False, True, False])
    assert per_class_recall(is_correct, labels, num_classes=4) == [66.67, None, 0, None]
